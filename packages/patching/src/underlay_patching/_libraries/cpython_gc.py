"""Asking CPython's collector what refers to an object. Tested on 3.11 to 3.14."""

import gc
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, repeat, starmap
from operator import is_, is_not, setitem
from typing import Any, cast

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
        if len(values) <= _FEW and not is_frozen and (found := _ask_collector(values)) is not None:
            return found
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


def _ask_collector(values: list[Any]) -> list[Any] | None:
    """What `gc.get_referrers` finds, or `None` if another thread may be filling part of it."""

    def call() -> Iterator[list[Any]]:  # It puts the values in no tuple of its own.
        return map(gc.get_referrers, *[iter(values)] * len(values))

    found, tuples = _without_tuples(call())
    total = len(found) + tuples
    if tuples and total <= _FEW:
        owners = _without_tuples(starmap(gc.get_referrers, map(tuple, call())))[0]
        found += referrers(values, _tuples_in(owners))
    return [holder for holder in found if holder is not values] if len(found) >= total else None


def _objects(generation: int | None = None) -> list[Any]:
    """What `gc.get_objects` lists, less the tuples that another thread may be filling."""
    found, tuples = _without_tuples(map(gc.get_objects, [generation]))
    return found + _tuples_in(found) if tuples else found


def _without_tuples(call: Iterator[list[Any]]) -> tuple[list[Any], int]:
    """Make a call to `gc`, given as a `map`. Returns its result, and how many tuples it left out.

    It leaves them out if there is another thread. That may be filling one, as `tuple(generator)`
    does, and gets a `SystemError` if anything else holds it. So the steps are chained iterators,
    which run no Python code between them, and thus let no other thread in.
    """
    if len(sys._current_frames()) == 1:
        return next(call), 0
    found: list[Any] = []
    others = compress(found, map(is_not, map(type, found), repeat(tuple)))
    fill, count = map(found.extend, call), map(len, [found])
    _, listed, _ = chain(fill, count, map(setitem, [found], [slice(None)], [others]))
    result = found.copy()
    found.clear()  # it may have listed itself
    return result, cast(int, listed) - len(result)


def _tuples_in(owners: list[Any]) -> list[Any]:
    """The tuples that these objects hold, and those inside them. All of those are finished."""
    found: dict[int, Any] = {}
    while owners:
        held = gc.get_referents(*owners)
        tuples = filter(gc.is_tracked, compress(held, map(is_, map(type, held), repeat(tuple))))
        fresh = {key: each for each in tuples if (key := id(each)) not in found}
        found |= fresh
        owners = list(fresh.values())
    return list(found.values())


def is_unfinished(value: object) -> bool:
    """Whether this is a tuple that our caller is still filling. To read it would crash."""
    return type(value) is tuple and len(gc.get_referents(value)) < len(value)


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
