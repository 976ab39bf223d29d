"""Where an absolute path may lie today, if the code built it from a folder that has since moved.

`open("/srv/a/data.csv")` may have come from a constant, from `abspath("data.csv")`, from
`__file__` or from `~`, and nothing tells which. So a record keeps its *anchors*: the working
folder, the home folder, and the folders of the user's modules. If one is elsewhere today, the file
is looked for both where it was and where it would be. A result that spells out an anchor would be
wrong after a move, so that anchor becomes an input itself.
"""

import os
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from .events import FILES, Input
from .exclusions import is_below, upwards
from .files import text_state
from .texts import texts_in

WORKING, HOME = ".", "~"
UNASKED = ". unasked"  # The working folder, for a call that never asked where that is.
AS_GIVEN = "as given"  # The detail of a file whose absolute path is in the call's key.
_RESOLVED = " resolved"
_MOST_BYTES = 1 << 24
_MOST_TEXTS = 16

Anchors = tuple[tuple[str, str], ...]
"""Pairs of a name, which is `WORKING`, `HOME` or a module's, and a folder."""

Places = list[tuple[str, str]]
"""Paths, each with the path that must exist for it to count, or "" if it always does."""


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


def places(path: str, then: Anchors, now: tuple[str | None, ...]) -> Places:
    """Return the paths that the code which once made `path` could make today, itself first.

    The likeliest is always checked, and the others if their folder is there. One in a working
    folder that the call never asked for is checked only if something is at that very path.
    """
    # The deepest folder that holds both the path and an anchor. If that is an anchor itself, the
    # path was most likely built from it.
    folders = [old for name, old in then if name != UNASKED]
    nearest = next((up for up in upwards(path) if any(is_below(f, up) for f in folders)), None)
    found = [(path, os.path.dirname(path))]
    for (name, old), new in zip(then, now, strict=True):
        with suppress(ValueError):  # It is on another drive.
            if new is not None:
                moved = os.path.normpath(os.path.join(new, os.path.relpath(path, old)))
                moved = path if new == old else moved
                needed = "" if old == nearest else os.path.dirname(moved)
                found.append((moved, moved if name == UNASKED else needed))
    return list(dict.fromkeys(found))


def to_check(found: Places) -> list[str]:
    """Return those of a path's places that count as things stand; the first, if none does."""
    paths = [path for path, needed in found if not needed or os.path.exists(needed)]
    return list(dict.fromkeys(paths)) or [found[0][0]]


def mark_as_given(
    inputs: set[Input], anchors: Anchors, texts: Callable[[], set[str]]
) -> set[Input]:
    """Mark the files whose absolute path is among the key's texts, and so follows no anchor."""
    files = [i for i in inputs if i.kind in FILES and not i.detail and os.path.isabs(i.name)]
    if not files:
        return inputs
    # An anchor's own name may be in the key, and have been used as an anchor too.
    given = {path for path in _absolute(texts()) if not any(is_below(a, path) for _, a in anchors)}
    marked = {each for each in files if given and not given.isdisjoint(upwards(each.name))}
    return inputs - marked | {each._replace(detail=AS_GIVEN) for each in marked}


def _absolute(texts: set[str]) -> set[str]:
    return {os.path.normpath(text) for text in texts if os.path.isabs(text)}


def names_a_path(result: Any) -> bool:
    """Tell, at a glance, whether a result holds an absolute path."""
    return not isinstance(result, int | float) and any(map(os.path.isabs, _first_texts(result)))


def named_anchors(result: Any, anchors: Anchors, texts: set[str], thorough: bool) -> list[Input]:
    """Return the anchors that the result's own paths start from, unless the key holds them."""
    given = _absolute(texts)
    free = {a for _, a in anchors if a != os.sep and not any(is_below(g, a) for g in given)}
    named = folders_named_by(result, free, thorough)
    deepest = {a for a in named if not any(b != a and is_below(b, a) for b in named)}
    return [Input("anchor", name, text_state(a)) for name, a in anchors if a in deepest]


def _first_texts(result: Any) -> Iterator[str]:
    return islice(texts_in(result, width=_MOST_TEXTS), _MOST_TEXTS)


def folders_named_by(result: Any, folders: Iterable[str], thorough: bool = True) -> set[str]:
    """Return those of `folders` that occur in the result's first texts, or in its pickle."""
    text = _Sink("\0".join(_first_texts(result)).encode(errors="replace"))
    if thorough:
        with suppress(Exception):  # It is full, or the store will say what cannot be pickled.
            _Pickler(text, protocol=5).dump(result)
    return {folder for folder in folders if text.find(os.fsencode(folder)) >= 0}


class _Sink(bytearray):
    def write(self, data: Any) -> None:
        self.extend(memoryview(data).cast("B")[:_MOST_BYTES])
        if len(self) > _MOST_BYTES:
            raise OverflowError


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, os.PathLike) and not isinstance(value, type):
            return str, (os.fspath(value),)
        if hasattr(type(value), "__dlpack__") and str(getattr(value, "dtype", "")) != "object":
            return tuple, ()  # Numbers, which may be many and may be on a GPU.
        return NotImplemented
