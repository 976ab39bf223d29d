import enum
import math
import re
from http import HTTPStatus
from pathlib import Path

import pytest

from tests.support import run_code


def test_the_portable_dict_is_sorted_and_public(make):
    config = make("""
        z = a = debug_dir = _private = 1
        _cache_config_ignore_prefix = ["debug", "inner.skip"]
        class inner:
            kept = skipped = _private = 1
    """)
    assert list(config.save_config_portable().items()) == [("a", 1), ("inner.kept", 1), ("z", 1)]


def test_generated_code_runs_as_written_in_a_new_process(config, tmp_path):
    assert config.codegen_config() == ""
    config.load_config({"rate": math.inf, "folder": Path("a'b"), "mode": config.Mode.EXACT})
    config.anything = [HTTPStatus.OK, re.IGNORECASE | re.DOTALL, set(), "\n"]
    with config.patch({"triton.cudagraphs": True}):
        code, expected = config.codegen_config(), config.get_hash().hex()
    assert len(code.splitlines()) == 5 and code.endswith("\nsample.triton.cudagraphs = True")
    program = f"import sample\n{code}\nprint(sample.get_hash().hex())"
    assert run_code(program, cwd=tmp_path).stdout.strip() == expected


def test_generated_code_warns_about_what_it_leaves_out(make):
    class Local(enum.Enum):
        A = 1

    config = make("a = b = c = unchanged = None\n_save_config_ignore = ['b', 'unchanged']")
    config.load_config({"a": 1, "b": 2, "c": Local.A})
    with pytest.warns(UserWarning, match="left out: b, c$") as caught:
        assert config.codegen_config() == f"{config.__name__}.a = 1"
    assert caught[0].filename == __file__


def test_dict_copies_are_flat_and_detached(config):
    deep = config.get_config_copy()
    with pytest.warns(FutureWarning, match="get_config_copy"):
        assert config.to_dict() == config.shallow_copy_dict() == deep
    assert deep["triton.tuning.rounds"] == 1
    deep["names"].append("b")
    config.explain("names").default.append("b")
    config.shallow_copy_dict()["unroll"] = 0
    assert (config.names, config.unroll) == (["a"], 4)
