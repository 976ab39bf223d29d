"""What type checkers make of memoized functions and methods."""

import re
import sys

import pytest

from tests.support import run_python, write

PROGRAM = """
from collections.abc import Iterator
from typing import assert_type

from underlay_diskcache import Cache, CacheExplanation, memoize

@memoize
def plain(x: int) -> str: return ""

@memoize(ttl=1)
def items(x: int) -> Iterator[int]: yield x

class Base:
    @memoize
    def method(self, x: int) -> str: return ""
    @classmethod
    @memoize
    def make(cls, x: int) -> str: return ""
    @classmethod
    @Cache().memoize(ttl=1)
    def other(cls, x: int) -> str: return ""
    @staticmethod
    @memoize
    def static(x: int) -> str: return ""
    @property
    @memoize
    def size(self) -> int: return 0

class Memoizing(Base):
    @memoize(version=2)
    def method(self, x: int) -> str: return super().method(x)
    @classmethod
    @memoize
    def make(cls, x: int) -> str: return super().make(x)

class Plain(Base):
    def method(self, x: int) -> str: return super().method(x)
    @classmethod
    def make(cls, x: int) -> str: return ""

assert_type(plain(1), str)
assert_type(plain.explain(1), CacheExplanation)
assert_type(items(1), Iterator[int])
assert_type(Base().method(1), str)
assert_type(Base.method(Base(), 1), str)
assert_type(Base.make(1), str)
assert_type(Base().other(1), str)
assert_type(Base.static(1), str)
assert_type(Base().static(1), str)
assert_type(Base().size, int)
print(Base().method.explain(1).hit, Base.make.clear())
plain("wrong")
Base().method("wrong")
Base.make("wrong")
memoize(ttl=["wrong"])
"""


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_checkers_accept_methods_and_overrides_and_still_find_wrong_calls(checker, tmp_path):
    pytest.importorskip(checker)
    options = {
        "mypy": ["--strict", "--follow-imports=silent"],
        "pyright": ["--pythonpath", sys.executable],
    }
    write(tmp_path / "use.py", PROGRAM)
    quiet = {"PYRIGHT_PYTHON_IGNORE_WARNINGS": 1}  # Or it asks the index for a newer release.
    done = run_python(
        "-m", checker, *options[checker], "use.py", cwd=tmp_path, env=quiet, check=False
    )
    found = {int(line) for line in re.findall(r"use\.py:(\d+)[\d: -]*error", done.stdout)}
    wrong = {at for at, line in enumerate(PROGRAM.splitlines(), 1) if "wrong" in line}
    assert found == wrong, done.stdout + done.stderr
