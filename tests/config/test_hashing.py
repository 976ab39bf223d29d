import enum
from pathlib import Path

from tests.support import run_code
from underlay_config import Context, snapshot
from underlay_config._state.cell import Cell


def test_values_that_a_program_can_tell_apart_hash_apart(config):
    Number = enum.IntEnum("Number", "ONE")
    values = [None, 1, 1.0, True, Number.ONE, "1", b"1", Path("1"), 0.0, -0.0, "None", 10**5000]
    values += [[1], (1,), {1}, frozenset({1}), [[1]], ["1"], [], (), set(), frozenset(), {}]
    values += [["a", "b"], ["a', 'b"], {"a": 1, "b": 2}, {"b": 2, "a": 1}, "\ud800", "x\nrate=1"]
    hashes = set()
    for value in values:
        with config.patch(anything=value):
            patched = config.get_hash()
        config.anything = value
        assert config.get_hash() == patched
        hashes.add(patched)
    assert len(hashes) == len(values)


def test_only_hashed_options_count(config):
    before = config.get_hash()
    config.verbose = True
    with config.patch({"triton.trace": True, "unroll": 4}):
        assert config.get_hash() == before


def test_the_hash_is_equal_in_every_process(config, tmp_path):
    code = """
        import random, sample
        changes = [("tags", set("abcdefgh")), ("mode", sample.Mode.EXACT), ("rate", float("nan"))]
        random.shuffle(changes)
        for name, value in changes:
            setattr(sample, name, value)
        print(sample.get_hash().hex(), sample.save_config())
    """
    config.load_config({"tags": set("hgfedcba"), "mode": config.Mode.EXACT, "rate": float("nan")})
    printed = {run_code(code, cwd=tmp_path, env={"PYTHONHASHSEED": n}).stdout for n in (1, 2, 3)}
    assert printed == {f"{config.get_hash().hex()} {config.save_config()}\n"}


def test_an_unchanged_hash_looks_at_no_option_that_cannot_be_edited(config, level, monkeypatch):
    with config.patch(unroll=8):
        patched = config.get_hash()
    plain, asked, canonical = config.get_hash(), [], Cell.canonical
    monkeypatch.setattr(Cell, "canonical", lambda c, v: asked.append(c.name) or canonical(c, v))
    level.value = 1
    assert (config.get_hash(), asked) == (plain, [])
    with config.patch(unroll=8):
        assert config.get_hash() == patched
    assert sorted(asked) == ["names", "tags", "unroll", "weights"]


def test_the_cache_key_of_a_section_covers_what_is_under_it(config):
    key = type(config.triton).__cache_key__
    assert key(config.triton) == "cudagraphs=False\ntuning.rounds=1\n"
    assert key(config.triton) is key(config.triton)
    whole = config.__cache_key__()
    with config.patch({"triton.tuning.rounds": 2}):
        assert key(config.triton) == "cudagraphs=False\ntuning.rounds=2\n"
        assert config.__cache_key__() != whole


def test_the_cache_key_of_a_patch_is_its_hashed_changes(config, level):
    assert config.patch(verbose=True, unroll=8).__cache_key__() == (("sample.unroll", "8"),)
    before = set(snapshot().__cache_key__())  # other tests' modules are still loaded
    with Context(LEVEL=2) as _, config.patch(verbose=True):
        assert level.__cache_key__() == ("LEVEL", "2")
        assert Context(LEVEL=2).__cache_key__() == (("LEVEL", "2"),)
        assert set(snapshot().__cache_key__()) - before == {("LEVEL", "2")}
