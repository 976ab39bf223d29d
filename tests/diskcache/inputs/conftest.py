"""Each test has a folder, a cache, and a way to tell a hit from a miss."""

import os
import warnings

import pytest

from tests.diskcache.keys.conftest import cache, load
from underlay_diskcache._inputs import hooks

__all__ = ["cache", "load"]

# `test_without_native.py` runs most of this folder again, as if nothing had been compiled.
WITHOUT_NATIVE = "INPUTS_TESTS_WITHOUT_NATIVE"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    if WITHOUT_NATIVE in os.environ:
        monkeypatch.setenv(hooks.SWITCH, "0")
    assert hooks.recorder() == ("python" if WITHOUT_NATIVE in os.environ else "native")
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "the result of|.*changed its own key", RuntimeWarning)
        yield tmp_path


def computes(function, *args):
    """Call a memoized function, check that it is right, and tell whether it had to run."""
    told, misses = function.explain(*args), function.cache_info().misses
    function(*args)
    ran = function.cache_info().misses > misses
    assert ran != told.hit, told
    return ran


def follows(function, *args, edit):
    """The call hits until `edit`, then gives the plain function's new answer, and hits again."""
    before = function(*args)
    assert not computes(function, *args), function.explain(*args)
    edit()
    assert function(*args) == function.__wrapped__(*args) != before
    assert not computes(function, *args), function.explain(*args)


def put(name, text="x"):
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    with open(name, "w") as file:
        file.write(text)


def get(stem):
    """Read a file whose name is no text in the key."""
    with open(f"{stem}.txt") as file:
        return file.read()
