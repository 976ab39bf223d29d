import json
import math
import os
import tomllib
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.config.test_saved import FIXTURE_MODULE, fixture_values, values
from tests.support import write
from underlay_config import diff_config_files

yaml = pytest.importorskip("yaml")
FORMATS = ["toml", "json", "yaml"]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("format", FORMATS)
def test_ordinary_values_are_written_plainly_for_any_reader(config, format):
    config.load_config({"mode": config.Mode.EXACT, "tags": {"no", "é"}, "rate": 1e-5})
    config.save_file(path := Path(f"runs/7/config.{format}"))
    read = {"toml": tomllib.loads, "json": json.loads, "yaml": yaml.safe_load}[format]
    found = read(path.read_text(encoding="utf-8"))
    assert found["triton"] == {"cudagraphs": False, "trace": False, "tuning": {"rounds": 1}}
    names = "mode", "tags", "rate", "shape", "folder", "limit"
    none = "none" if format == "toml" else None
    assert [found[name] for name in names] == ["EXACT", ["é", "no"], 1e-5, [1, 2], "out", none]
    assert os.listdir(path.parent) == [path.name]


TRICKY = ["no", "1e-4", "010", "null", "none", "", " ", "~", "<<", "a\x85b", "\x7f", "a: b", "0o7"]
TRICKY += ["None", "???", "${a}", "it's ${a} ", "${a}\n"]


@pytest.mark.parametrize("format", FORMATS)
@given(value=values | st.sampled_from(TRICKY))
@example(value=dict.fromkeys(TRICKY, TRICKY))
@example(value={"!tuple": [1]})
@example(value=[Path("~/a"), None, -0.0, 1e22])
def test_any_value_comes_back_to_the_same_hash(make, format, value):
    config = make("a = None\nclass inner:\n  b = [0.5]\n  c: str | None = ''", name="any_value")
    config.a, config.inner.b = value, [value, 1]
    config.inner.c = value if isinstance(value, str) else None
    before = config.get_hash()
    try:
        config.save_file(f"a.{format}")
    except ValueError as error:
        assert "surrogates" in str(error)
        return
    config.load_config({"a": 7, "inner.b": [], "inner.c": "other"})
    config.load_file(f"a.{format}")
    assert config.get_hash() == before


@pytest.mark.parametrize("name", ["v1.toml", "v1.json", "v1.yaml", "v1-mark.toml", "v1-mark.yaml"])
def test_a_file_with_every_kind_of_tag_loads(make, name):
    config = make(FIXTURE_MODULE, name="saved_fixture")
    config.load_file(Path(__file__).parent / "fixtures" / f"file-{name}")
    assert repr(config.get_config_copy()) == repr(fixture_values(config))


@pytest.mark.parametrize("format", ["toml", "yaml"])
def test_a_file_from_a_later_release_is_refused(config, format):
    config.save_file(path := Path(f"a.{format}"))
    path.write_bytes(path.read_bytes().replace(b"format version 1\n", b"format version 12\r\n"))
    with pytest.raises(ValueError, match=r"version 12, .*upgrade underlay-config"):
        config.load_file(path)


def test_a_diff_shows_hydras_placeholders_as_they_are():
    write(Path("a.yaml"), "out: ${name}/a\nresume: None")
    write(Path("b.yaml"), "out: ???\nresume: None")
    assert diff_config_files("a.yaml", "b.yaml") == {"out": ("${name}/a", "???")}


def test_as_dict_comes_back_from_json(config):
    config.load_config({"shape": (3, 4), "folder": Path("a"), "weights": {"a": 1}})
    text, before = json.dumps(config.as_dict() | {"tags": []}, default=str), config.get_hash()
    config.reset()
    config.load_config(json.loads(text))
    assert config.get_hash() == before


def test_changed_writes_only_what_a_new_process_would_not_have(make, monkeypatch):
    monkeypatch.setenv("LIB_B", "2")
    config = make("a = b = c = token = 1\n_save_config_ignore = ['token']", "env_prefix='LIB'")
    config.b, config.token = 1, 2
    with config.patch(a=5):
        config.save_file("a.toml", changed=True)
    assert Path("a.toml").read_text() == "# underlay-config, format version 1\na = 5\nb = 1\n"


@pytest.mark.parametrize("name", ["saved.json", "saved.bin"])
def test_load_file_takes_what_save_config_wrote(config, name):
    with config.patch(rate=math.inf, anything=(1, {2: None}), mode=config.Mode.EXACT):
        Path(name).write_bytes(config.save_config())
        expected = config.get_hash()
    config.load_file(name)
    assert (config.get_hash(), config.explain("rate").where) == (expected, name)


def test_a_save_that_could_not_be_loaded_leaves_the_old_file(config):
    config.save_file("a.json")
    before = Path("a.json").read_bytes()
    config.anything = "x" * 2**20
    with pytest.raises(ValueError, match=r"a\.json: .*at most 1 MiB"):
        config.save_file("a.json")
    with pytest.raises(ValueError, match=r"ends in \.yaml"):
        config.save_file("a.txt")
    assert Path("a.json").read_bytes() == before and not Path("a.txt").exists()


def test_one_config_in_any_two_formats_has_no_differences(config):
    config.load_config({"anything": [(1, None), math.inf], "tags": {"no"}, "weights": {"a": 1}})
    Path("a.saved").write_bytes(config.save_config())
    for format in FORMATS:
        config.save_file(f"a.{format}")
    with config.patch({"triton.tuning.rounds": 2, "weights": {"a": 2}}):
        config.save_file("b.yaml")
    for format in (*FORMATS, "saved"):
        assert diff_config_files(f"a.{format}", "a.yaml") == {}
        found = diff_config_files(f"a.{format}", "b.yaml")
        assert found == {"triton.tuning.rounds": (1, 2), "weights.a": (1.0, 2.0)}


def test_a_diff_with_the_module_uses_its_types_and_defaults(config):
    write(Path("a.yaml"), "mode: quick\nverbose: true\nunroll: 4\nanything: 1")
    write(Path("b.toml"), "mode = 'FAST'\nanything = true")
    untyped = diff_config_files("a.yaml", "b.toml")
    assert list(untyped) == ["anything", "mode", "unroll", "verbose"]
    assert untyped["unroll"] == (4, ...)
    typed = diff_config_files("a.yaml", "b.toml", config=config)
    assert typed == {"anything": (1, True), "verbose": (True, False)}
