"""Where an absolute path may lie today, if the code built it from a folder that has since moved.

`open("/srv/a/data.csv")` may have come from a constant, from `abspath("data.csv")`, from
`__file__` or from `~`, and nothing tells which. So a record keeps its *anchors*: the working
folder, the home folder, and the folders of the user's modules. If one is elsewhere today, the file
is looked for both where it was and where it would be.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from enum import IntEnum
from functools import lru_cache

from .exclusions import is_below, upwards

WORKING, HOME = ".", "~"
UNASKED = ". unasked"  # The working folder, for a call that never asked where that is.
_RESOLVED = " resolved"

Anchors = tuple[tuple[str, str], ...]
"""Pairs of a name, which is `WORKING`, `HOME` or a module's, and a folder."""


def locate(name: str) -> str | None:
    """Return where an anchor is now."""
    if name in (WORKING, UNASKED):
        try:
            return os.getcwd()
        except OSError:
            return None
    plain = name.removesuffix(_RESOLVED)
    if plain == HOME:
        return _spelled(os.path.expanduser("~"), plain != name, False)
    file = getattr(sys.modules.get(plain), "__file__", None)
    return _spelled(file, plain != name, True) if isinstance(file, str) else None


@lru_cache(maxsize=256)
def _spelled(path: str, resolved: bool, parent: bool) -> str:
    path = os.path.realpath(path) if resolved else os.path.abspath(path)
    return os.path.dirname(path) if parent else path


def anchors_now(working: str, modules: Iterable[str], asked: bool) -> Anchors:
    """Return the anchors of a call that started in `working`, and whose code is in `modules`."""
    found = {WORKING if asked else UNASKED: working}
    for name in [HOME, *sorted({"__main__", *modules})]:
        if folder := locate(name):
            found[name] = folder
            if (real := locate(name + _RESOLVED)) and real != folder:
                found[name + _RESOLVED] = real
    return tuple(found.items())


class Odds(IntEnum):
    """How likely it is that code makes a path today, and so when that path is checked."""

    UNLIKELY = 0  # If something is there.
    POSSIBLE = 1  # If its folder is there.
    LIKELY = 2  # Always.


def places(path: str, then: Anchors, now: tuple[str | None, ...]) -> dict[str, Odds]:
    """Return the paths that the code which once made `path` could make today."""
    # The deepest folder that holds both the path and an anchor. If that is an anchor itself, the
    # path was most likely built from it.
    folders = [old for name, old in then if name != UNASKED]
    nearest = next(
        (each for each in upwards(path) if any(is_below(f, each) for f in folders)), None
    )
    found = {path: Odds.POSSIBLE}
    for (name, old), new in zip(then, now, strict=True):
        odds = (
            Odds.UNLIKELY if name == UNASKED else Odds.LIKELY if old == nearest else Odds.POSSIBLE
        )
        with suppress(ValueError):  # It is on another drive.
            if new is not None:
                moved = os.path.normpath(os.path.join(new, os.path.relpath(path, old)))
                moved = path if new == old else moved
                found[moved] = max(odds, found.get(moved, odds))
    return found


def to_check(found: dict[str, Odds]) -> list[str]:
    """Return those of a path's places that count as things stand; the first, if none does."""
    tests = {Odds.UNLIKELY: os.path.exists, Odds.POSSIBLE: _has_folder, Odds.LIKELY: bool}
    return [path for path, odds in found.items() if tests[odds](path)] or [next(iter(found))]


def _has_folder(path: str) -> bool:
    return os.path.isdir(os.path.dirname(path))
