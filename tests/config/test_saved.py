import json
import math
import pickle
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from underlay_config._values.printing import canonical

FIXTURE = Path(__file__).parent / "fixtures" / "saved-v1.json"
FIXTURE_MODULE = """
Mode = enum.Enum("Mode", "FAST EXACT", module=__name__)
Parts = enum.Flag("Parts", "A B", module=__name__)
plain = special = containers = None
mode = Mode.FAST
parts = Parts.A
class inner:
    size = 1
"""

leaves = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.text(st.characters()), st.binary()),
    st.floats(allow_nan=False),
    st.sampled_from([Path("a/b"), Path("/"), 2**70, -(2**1030)]),
)
keys = leaves | st.tuples(leaves) | st.frozensets(leaves, max_size=2)
values = st.recursive(
    leaves | st.sets(keys, max_size=3) | st.just(math.nan),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(keys, inner),
    max_leaves=8,
)


def fixture_values(config):
    return {
        "plain": [None, True, 1, 1.0, "é"],
        "special": [math.inf, -math.inf, math.nan, 2**70, b"\x00\xff", Path("a/b")],
        "containers": {"tuple": (1, [2]), 3: {4}, (5,): frozenset({6})},
        "mode": config.Mode.EXACT,
        "parts": config.Parts.A | config.Parts.B,
        "inner.size": 2,
    }


def test_a_config_saved_in_version_1_loads(make):
    config = make(FIXTURE_MODULE, name="saved_fixture")
    config.load_config(FIXTURE.read_bytes())
    assert repr(config.get_config_copy()) == repr(fixture_values(config))


@given(value=values)
def test_any_value_survives_saving_and_generated_code(config, value):
    config.anything = value
    saved, code, before = config.save_config(), config.codegen_config(), config.get_hash()
    json.loads(saved, parse_constant=pytest.fail)
    for restore in (lambda: config.load_config(saved), lambda: exec(code, {"sample": config})):
        config.reset()
        restore()
        assert canonical(config.anything) == canonical(value) and config.get_hash() == before


def test_loading_restores_defaults_too_but_not_ignored_names(make):
    config = make("a = b = 1\n_save_config_ignore = {'b', 'inner'}\nclass inner:\n  c = 1")
    saved = config.save_config()
    config.a = config.b = config.inner.c = 2
    config.load_config(saved)
    assert (config.a, config.b, config.inner.c) == (1, 2, 2)


def test_a_deprecated_option_that_nobody_set_loads_quietly(make, recwarn):
    config = make("old = Option(1, deprecated=True)")
    config.load_config(config.save_config())
    assert not recwarn


def test_a_pickle_is_refused_unrun(config, tmp_path):
    class Planted:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(ValueError, match="it is a pickle"):
        config.load_config(pickle.dumps({"unroll": Planted()}))
    assert not (tmp_path / "ran").exists()


def document(value, version=1):
    options = {"unroll": 8, "anything": value}
    return json.dumps(
        {"format": "underlay-config", "version": version, "options": options}
    ).encode()


def test_loading_an_enum_imports_nothing(config):
    with pytest.raises(ValueError, match="import its module first"):
        config.load_config(document({"enum": ["this:Anything", "A"]}))
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (b"", "not a config from save_config"),
        (b"\xff\xfe\xfd", "not a config from save_config"),
        (b"[" * 100_000, "nested"),
        (b'{"unroll": 8}', "lacks"),
        (document(1)[:-5], "not valid JSON"),
        (document(1, version=2), "version 2.*upgrade"),
        (document({"eval": "1"}), r"sample\.anything is unreadable"),
        (document({"set": [[1]]}), "unreadable"),
        (document({"dict": [1]}), "unreadable"),
        (document({"enum": ["sample:Mode", "GONE"]}), "no member 'GONE'"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_damaged_or_newer_config_changes_nothing(config, saved, message):
    with pytest.raises(ValueError, match=message):
        config.load_config(saved)
    assert config.unroll == 4


def test_a_path_is_pointed_to_load_file(config):
    with pytest.raises(TypeError, match="load_file"):
        config.load_config("settings.toml")
