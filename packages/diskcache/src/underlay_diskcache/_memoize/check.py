"""`UNDERLAY_CACHE=check`: where a stored result first differs from the one that was just computed.

Two values are the same if they would have the same key. So NaN equals NaN, strides do not count,
and an object needs no `__eq__`.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from .._entry.format import snapshot
from .._entry.pickling import dump
from .._keys import digest_of
from .._libraries.protocol import attributes
from .._runtime.errors import StoreError
from .explain import CacheCheckError
from .summary import summarize

_MOST_STEPS = 50  # A value may lead back to itself.


def compare(function: str, stored: Any, fresh: Any) -> None:
    """Raise `CacheCheckError` unless the two are the same."""
    with suppress(StoreError):
        fresh = snapshot(fresh)[0]  # What storing changes, such as a memmap's class, is no fault.
    if _is_same(stored, fresh):
        return
    name = "result"
    for _ in range(_MOST_STEPS):
        part = next((p for p in _parts(stored, fresh) if not _is_same(p[1], p[2])), None)
        if part is None:
            break
        name, stored, fresh = name + part[0], part[1], part[2]
    raise CacheCheckError(function, f"`{name}` {_contrast(stored, fresh)}")


def _is_same(first: Any, second: Any) -> bool:
    try:
        return first is second or digest_of(first) == digest_of(second)
    except TypeError:  # It can be stored, but has no key.
        (body, arrays, _), (other, others, _) = dump(first), dump(second)
        return body == other and _is_same([a.owner for a in arrays], [a.owner for a in others])


def _parts(old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yield the pairs of parts that may differ, each with its step in a path."""
    if type(old) is not type(new) or isinstance(old, str | bytes):
        return
    if isinstance(old, Mapping):
        yield from ((f"[{key!r}]", old[key], new[key]) for key in old if key in new)
    elif hasattr(old, "columns") and hasattr(old, "shape"):
        names = getattr(old, "column_names", old.columns)
        with suppress(KeyError):
            yield from ((f"[{name!r}]", old[name], new[name]) for name in names)
    elif isinstance(old, list | tuple) or hasattr(old, "dtype") or hasattr(old, "to_pylist"):
        with suppress(TypeError, RuntimeError):  # It has no dimension, or cannot be sliced.
            yield from _first_row(old, new)
    else:
        with suppress(TypeError):
            before, now = attributes(old), attributes(new)
            yield from ((f".{name}", before[name], now[name]) for name in before if name in now)


def _first_row(old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    low, high = 0, min(len(old), len(new))
    old, new = getattr(old, "iloc", old), getattr(new, "iloc", new)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if _is_same(old[low:middle], new[low:middle]) else (low, middle)
    if low < high:
        yield f"[{low}]", old[low], new[low]


def _contrast(old: Any, new: Any) -> str:
    where = ""
    if type(old) is type(new):
        if isinstance(old, str | bytes):
            pairs = enumerate(zip(old, new, strict=False))
            at = next((at for at, (a, b) in pairs if a != b), min(len(old), len(new)))
            if at > 20:
                old, new, where = old[at - 10 :], new[at - 10 :], f"from character {at - 10:,} "
        elif isinstance(old, Mapping) and (keys := old.keys() ^ new.keys()):
            key = min(keys, key=repr)
            return f"has the key {key!r} only {'in the cache' if key in old else 'when computed'}"
        elif isinstance(old, list | tuple) and len(old) != len(new):
            return f"has {len(old):,} items in the cache, and {len(new):,} when computed"
    before, now = summarize(old), summarize(new)
    if before == now:
        return f"differs from the {before} in the cache"
    return f"{where}is {before} in the cache, and {now} when computed"
