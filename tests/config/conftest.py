import importlib
import itertools
import sys
import textwrap

import pytest

from underlay_config import ContextVar
from underlay_config._state import registry

HEADER = """\
import enum, sys
from pathlib import Path
from typing import *
from underlay_config import Option, install_config_module
"""

SAMPLE = """
class Mode(enum.Enum):
    FAST = "quick"
    EXACT = 2

unroll = 4
rate = 0.5
# @compile_ignored
verbose = False
precision: str = Option("fp32", env="MYLIB_PRECISION", choices=("fp32", "bf16"), doc="The type.")
anything = None
limit: int | None = None
names = ["a"]
shape: tuple[int, int] = (1, 2)
tags: set[str] = set()
weights: dict[str, float] = {}
folder = Path("out")
mode = Mode.FAST

class triton:
    cudagraphs = False
    trace = False  # @compile_ignored

    class tuning:
        rounds = 1
"""

_numbers = itertools.count()


def source_of(body, arguments=""):
    body = textwrap.dedent(body)
    return f"{HEADER}{body}\ninstall_config_module(sys.modules[__name__], {arguments})\n"


@pytest.fixture(autouse=True)
def _forget_declarations():
    """Keep each test's modules and knobs out of the snapshots of later tests."""
    tables = [registry.modules, registry.knobs]
    before = [dict(table) for table in tables]
    declared = len(registry._declarations)
    yield
    for table, contents in zip(tables, before, strict=True):
        table.clear()
        table.update(contents)
    del registry._declarations[declared:]
    registry._listing = (0, ())


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Write a config module with this body, and import it."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    names = []

    def make(body, arguments="", *, name=None, first=""):
        names.append(name or f"settings{next(_numbers)}")
        path = tmp_path / f"{names[-1]}.py"
        path.write_text(first + source_of(body, arguments), encoding="utf-8")
        importlib.invalidate_caches()
        return importlib.import_module(names[-1])

    yield make
    for name in names:
        sys.modules.pop(name, None)


@pytest.fixture
def config(make):
    return make(SAMPLE, name="sample")


@pytest.fixture
def level():
    return ContextVar("LEVEL", 0)
