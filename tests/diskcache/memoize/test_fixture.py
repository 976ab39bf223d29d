"""Results of memoized calls in entries of version 2, which every later release must serve.

Never regenerate the fixture. `write(folder)` makes one with the installed release.
"""

import contextlib
import dataclasses
import io
import os
import shutil
from pathlib import Path

import pytest

from underlay_diskcache import Cache

FIXTURE = Path(__file__).parent.parent / "fixtures" / "calls-v2"
SECRET = "the fixture's secret, which guards nothing"

# The code is not in these keys, so they hold on every version of Python.
SOURCE = """
import dataclasses, os

@memoize
def plain(x, ran):
    return ran() or [x, 2.5]

@memoize
def read(name, ran):
    with open(name + ".txt") as file:
        return ran() or file.read() + os.environ["FIXTURE_SUFFIX"]

@memoize
def items(stop, ran):
    yield from ran() or range(stop)

@memoize
def line(stream, ran):
    return ran() or stream.readline()

@memoize
def markers(given, ran):
    return ran() or (given, dataclasses.MISSING)
"""


def call_all(cache, ran):
    memoize = cache.memoize(code=False, ignore="ran")
    exec(SOURCE, mine := {"__name__": "fixture", "memoize": memoize})
    stream, given = io.BytesIO(b"a\nb"), object()
    assert mine["plain"]("x", ran) == ["x", 2.5]
    assert mine["read"]("data", ran) == "text!"
    assert list(mine["items"](2, ran)) == [0, 1]
    assert (mine["line"](stream, ran), stream.tell()) == (b"a\n", 2)
    assert mine["markers"](given, ran) == (given, dataclasses.MISSING)
    return mine


def test_its_calls_hit_and_follow_their_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURE, tmp_path / "old"))
    monkeypatch.setenv("UNDERLAY_CACHE_SECRET", SECRET)
    monkeypatch.setenv("FIXTURE_SUFFIX", "!")
    with Cache("cache") as cache:
        mine = call_all(cache, lambda: pytest.fail("a call missed"))
        assert (cache.verify(), len(cache)) == ([], 5)
        assert [entry.arguments for entry in mine["plain"].entries()] == ["x='x'"]
        assert mine["items"].explain(3, None).reasons == ["argument `stop` changed from 2 to 3"]
        Path("data.txt").write_text("other")
        assert mine["read"].explain("data", None).reasons == ["file `data.txt` changed"]


def write(folder):
    os.environ |= {"UNDERLAY_CACHE_SECRET": SECRET, "FIXTURE_SUFFIX": "!"}
    os.mkdir(folder)
    with contextlib.chdir(folder), Cache("cache") as cache:
        Path("data.txt").write_text("text")
        call_all(cache, lambda: None)
