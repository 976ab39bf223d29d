"""Asking CPython's collector what refers to an object. Tested on 3.11 to 3.14."""

import gc
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, repeat
from operator import is_, is_not, setitem
from typing import Any

_CHUNK = 128
_FEW = 64  # beyond this, `gc.get_referrers`, which tests every reference against each, is slower
_FROZEN = 1000  # Python 3.12 freezes a few hundred objects of its own
_YOUNG = 5000


def young() -> list[Any]:
    """The objects made since the collector last ran, unless it is off and they are many."""
    return _objects(0) if gc.get_count()[0] < _YOUNG else []


def referrers(values: list[Any], among: Sequence[Any] | None = None) -> list[Any]:
    """The objects that refer to one of `values`, in the whole heap unless `among` is given."""
    if not values:
        return []
    if among is None:
        is_frozen = gc.get_freeze_count() > _FROZEN
        if len(values) <= _FEW and not is_frozen:
            # This is `gc.get_referrers(*values)`, with no tuple of ours among the results.
            call = map(gc.get_referrers, *[iter(values)] * len(values))
            found, had_tuples = _without_tuples(call)
            if not had_tuples:
                return [holder for holder in found if holder is not values]
            found.clear()
        among = _reachable() if is_frozen else _objects()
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


def _without_tuples(call: Iterator[list[Any]]) -> tuple[list[Any], bool]:
    """Make a call to `gc`, given as a `map`. Returns its result less any tuples, and if it had any.

    Another thread may be filling one of those, as in `tuple(generator)`. Reading it could crash,
    and merely holding it gives that thread a `SystemError`. So the steps are chained iterators,
    which run no Python code between them, and thus let no other thread in.
    """
    found: list[Any] = []
    others = compress(found, map(is_not, map(type, found), repeat(tuple)))
    fill, count = map(found.extend, call), map(len, [found])
    _, listed, _ = chain(fill, count, map(setitem, [found], [slice(None)], [others]))
    result = found.copy()
    found.clear()  # it may have listed itself
    return result, listed != len(result)


def _objects(generation: int | None = None) -> list[Any]:
    """What `gc.get_objects` lists, with only those tuples that some object holds: finished ones."""
    found = level = _without_tuples(map(gc.get_objects, [generation]))[0]
    seen: set[int] = set()
    while level:
        held = gc.get_referents(*level)
        tuples = filter(gc.is_tracked, compress(held, map(is_, map(type, held), repeat(tuple))))
        fresh = {key: each for each in tuples if (key := id(each)) not in seen}
        seen.update(fresh)
        found += (level := list(fresh.values()))
    return found


def _reachable() -> list[Any]:
    """The heap after `gc.freeze`, which hides what it has frozen from the collector's lists."""
    level = _objects()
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
