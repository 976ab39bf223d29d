"""What a type checker sees of a config module."""

import ast
import re
from pathlib import Path

import pytest

import underlay_config
from tests.support import run_python, write

CONFIG = """
import sys
from underlay_config import Option, install_config_module
from underlay_config.methods import *

unroll = 4
precision = Option("fp32", choices=("fp32", "bf16"))
limit: int | None = Option(None)

class triton:
    cudagraphs = False

install_config_module(sys.modules[__name__])
"""

USE = """
from typing import assert_type
import config
from underlay_config import Context, ContextVar, assert_same_config, getenv, snapshot

DEBUG = ContextVar("DEBUG", 0)

@config.patch(unroll=8)
@Context(DEBUG=1)
def run(size: int) -> str:
    return config.precision

with config.patch("limit", None), config.patch({"triton.cudagraphs": True}), snapshot():
    config.limit = 3
config.load_config(config.save_config())
config.save_file("a.yaml", changed=True)
config.parse_args().wrap(run)(1)
for point in config.sweep({"unroll": range(2)}):
    with point:
        assert_type(point.name, str)
config._make_closure_patcher(unroll=1)()()
assert_same_config(config, DEBUG)
assert_type(config.precision, str)
assert_type(config.triton.cudagraphs, bool)
assert_type(config.get_hash(), bytes)
assert_type(config.explain("unroll").where, str | None)
assert_type(snapshot().wrap(run)(1), str)
assert_type(DEBUG.value, int)
assert_type(DEBUG >= 1, bool)
assert_type(getenv("A", 0.5), float)
assert_type(getenv("A", None), str | None)

config.unrol  # attr-defined
config.unrol = 1  # attr-defined
config.triton.cudagraph  # attr-defined
config.pach(unroll=1)  # attr-defined
config.unroll = "8"  # assignment
config.load_file(3)  # arg-type
DEBUG.value = "1"  # assignment
run("1")  # arg-type
"""


def test_mypy_catches_misspelt_options_and_accepts_the_methods(tmp_path):
    pytest.importorskip("mypy")
    write(tmp_path / "config.py", CONFIG)
    write(tmp_path / "use.py", USE)
    result = run_python("-m", "mypy", "--strict", "use.py", cwd=tmp_path, check=False)
    found = re.findall(r"^(\S+):(\d+): error: .*\[(.+)\]$", result.stdout, re.MULTILINE)
    lines = enumerate(USE.splitlines(), 1)
    expected = [("use.py", str(n), line.split("# ")[1]) for n, line in lines if "# " in line]
    assert found == expected, result.stdout + result.stderr


def test_the_stub_lists_every_method_and_imports_nothing_at_run_time():
    stub = ast.parse(Path(underlay_config.__file__).with_name("methods.pyi").read_text())
    methods = {name for name in dir(underlay_config.ConfigModule) if not name.startswith("__")}
    assert set(ast.literal_eval(stub.body[1].value)) == methods
    namespace = {}
    exec("from underlay_config.methods import *", namespace)
    assert list(namespace) == ["__builtins__"]
