"""Where an absolute path may lie today, if the code built it from a folder that has since moved.

`open("/srv/a/data.csv")` may have come from a constant, from `abspath("data.csv")`, from
`__file__` or from `~`, and nothing tells which. So a record keeps its *anchors*: the working
folder, the home folder, and the folders of the user's modules. If one is elsewhere today, the file
is looked for both where it was and where it would be.
"""

import os
import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from .exclusions import is_below, upwards

WORKING, HOME = ".", "~"
_RESOLVED = " resolved"

Anchors = tuple[tuple[str, str], ...]
"""Pairs of a name, which is `WORKING`, `HOME` or a module's, and a folder."""


def locate(name: str) -> str | None:
    """Return where an anchor is now."""
    if name == WORKING:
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


def anchors_now(working: str, modules: Iterable[str]) -> Anchors:
    """Return the anchors of a call that started in `working`, and whose code is in `modules`."""
    found = {WORKING: working}
    for name in [HOME, *sorted({"__main__", *modules})]:
        if folder := locate(name):
            found[name] = folder
            if (real := locate(name + _RESOLVED)) and real != folder:
                found[name + _RESOLVED] = real
    return tuple(found.items())


class Place(NamedTuple):
    """A path to check. One that is not `required` is passed over if its folder is not there."""

    path: str
    required: bool


def places(path: str, then: Anchors, now: tuple[str | None, ...]) -> list[Place]:
    """Return the paths that the code which once made `path` could make today."""
    # The deepest folder that holds both the path and an anchor. If that is an anchor itself, the
    # path was most likely built from it.
    above = (each for each in upwards(path) if any(is_below(old, each) for _, old in then))
    nearest = next(above, None)
    found = {path: False}
    for (_, old), new in zip(then, now, strict=True):
        if new is not None:
            try:
                moved = os.path.normpath(os.path.join(new, os.path.relpath(path, old)))
            except ValueError:  # On another drive.
                continue
            moved = path if new == old else moved
            found[moved] = found.get(moved, False) or old == nearest
    return [Place(*each) for each in found.items()]
