"""What depends on the interpreter: its heap, its annotations and its import locks.

Tested on CPython 3.11 and 3.14.
"""

import functools
import gc
import inspect
import os
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from types import FunctionType
from typing import Any

_CHUNK = 128
_FEW = 64  # beyond this, `gc.get_referrers`, which tests every reference against each, is slower
_FROZEN = 1000  # Python 3.12 freezes a few hundred objects of its own
_YOUNG = 5000
_STANDARD = os.path.dirname(os.__file__) + os.sep


def namespace(value: object) -> dict[str, Any]:
    """An object's own `__dict__`, or an empty one. It runs no code of a lazy module or proxy."""
    try:
        found = object.__getattribute__(value, "__dict__")
    except Exception:
        return {}
    if issubclass(type(value), type):
        found = gc.get_referents(found)[0]  # the dict behind the read-only proxy
    return found if isinstance(found, dict) else {}


def is_installed(module: object) -> bool:
    """Whether the module of this name is in the standard library or in site-packages."""
    top = str(module).partition(".")[0]
    space = namespace(sys.modules.get(top))
    file = str(space.get("__file__") or next(iter(space.get("__path__") or ()), ""))
    if not file or top == "__main__":
        return top in sys.stdlib_module_names and top != "__main__"
    return file.startswith(_STANDARD) or "site-packages" in file or "dist-packages" in file


def young() -> list[Any]:
    """The objects made since the collector last ran, unless it is off and they are many."""
    return gc.get_objects(0) if gc.get_count()[0] < _YOUNG else []


def referrers(values: list[Any], among: Sequence[Any] | None = None) -> list[Any]:
    """The objects that refer to one of `values`, in the whole heap unless `among` is given."""
    if not values:
        return []
    if among is None:
        is_frozen = gc.get_freeze_count() > _FROZEN
        if len(values) <= _FEW and not is_frozen:
            found = [holder for holder in gc.get_referrers(*values) if holder is not values]
            return held_elsewhere(found, ())  # the rest are left over from this call
        among = _reachable() if is_frozen else gc.get_objects()
    wanted, found = set(map(id, values)), []
    for start in range(0, len(among), _CHUNK):
        chunk = among[start : start + _CHUNK]
        if not wanted.isdisjoint(map(id, gc.get_referents(*chunk))):
            found += [
                holder
                for holder in chunk
                if holder is not values and not wanted.isdisjoint(map(id, gc.get_referents(holder)))
            ]
    return found


def _reachable() -> list[Any]:
    """The heap after `gc.freeze`, which hides what it has frozen from the collector's lists."""
    level = gc.get_objects()
    level.append(sys.modules)
    frames = list(sys._current_frames().values())
    while frames:  # which ends empty, or this frame would keep itself and the whole heap alive
        if not frames[-1].f_globals.get("__name__", "").startswith("underlay_patching"):
            level += frames[-1].f_locals.values()
        frames[-1:] = filter(None, [frames[-1].f_back])
    seen: dict[int, Any] = {}
    while level:
        fresh = []
        for value in filter(gc.is_tracked, level):
            if id(value) not in seen:
                seen[id(value)] = value
                fresh.append(value)
        level = gc.get_referents(*fresh)
    return list(seen.values())


def held_elsewhere(values: list[Any], holders: Iterable[Any], ids: Iterable[int] = ()) -> list[Any]:
    """The values with more references than those from `holders`, plus one for each of `ids`.

    A count can only be too high, which costs a search that finds nothing. Without counts, as on
    another interpreter, every value is searched for.
    """
    if not hasattr(sys, "getrefcount"):
        return values
    distinct = {id(holder): holder for holder in holders}.values()
    explained = Counter([*map(id, gc.get_referents(*distinct)), *ids])
    values.append(object())  # held by nothing else: what it counts is the cost of counting
    *counts, overhead = map(sys.getrefcount, values)
    values.pop()
    pairs = zip(values, counts, strict=True)
    return [value for value, count in pairs if count - overhead != explained[id(value)]]


def signature(function: Any) -> inspect.Signature:
    """From 3.14, annotations are evaluated when asked for. Those that fail to are left as text."""
    try:
        return inspect.signature(function)
    except Exception:
        if sys.version_info < (3, 14):
            raise
        return inspect.signature(function, annotation_format=_text_format())  # type: ignore[call-arg, unused-ignore]


def duplicate(function: FunctionType) -> FunctionType:
    """A function like this one, to which no name leads."""
    parts = function.__code__, function.__globals__, None, function.__defaults__
    twin = FunctionType(*parts, function.__closure__)
    twin.__kwdefaults__ = function.__kwdefaults__
    try:
        twin.__annotations__ = dict(function.__annotations__)
    except Exception:  # as in `signature`
        twin.__annotations__ = inspect.get_annotations(function, format=_text_format())  # type: ignore[call-arg, unused-ignore]
    vars(twin).update(vars(function))
    return twin


def _text_format() -> Any:
    return sys.modules["annotationlib"].Format.STRING


def binds(value: object) -> bool:
    """Whether a value that is stored in a class is given the instance when it is called."""
    if isinstance(value, functools.partial):
        return sys.version_info >= (3, 14)
    return hasattr(type(value), "__get__") and not inspect.ismethod(value)


def wait_for_import(name: str) -> bool:
    """Wait while another thread imports a module, as `import` does, without importing it.

    Nothing public does this. False if the private function is missing.
    """
    wait = getattr(sys.modules.get("_frozen_importlib"), "_lock_unlock_module", None)
    if wait:
        wait(name)
    return wait is not None
