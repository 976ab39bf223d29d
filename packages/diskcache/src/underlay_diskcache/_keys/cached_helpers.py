"""Helpers under `functools.cache`, which can answer from before what they read was changed.

A key covers what a helper reads now, so a result built on such an answer must not be stored. What
a helper remembers cannot be in the key: it differs from process to process.
"""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from .definitions import name_of
from .dependencies import Dependencies, Planner
from .ignore import Paths
from .walker import Walker


@dataclass
class _Memory:
    """What is known of one helper's cache since it was last empty."""

    basis: bytes | None  # A digest of what the helper read; `None` if its answers are mixed.
    answers: int  # How many it had computed when `basis` last held.
    counts: tuple[int, int]  # Its hits and misses when last seen. Only `cache_clear` lowers them.


_memories: WeakKeyDictionary[Any, dict[object, _Memory]] = WeakKeyDictionary()


def watch_helpers(dependencies: Dependencies) -> None:
    """Note what each helper reads, the first time that it is seen to remember anything."""
    for plan in dependencies.plans:
        for helper, scope in plan.remembering:
            _memory(helper, scope, dependencies.planner)


def outdated_helper(dependencies: Dependencies) -> str | None:
    """Return the name of a helper whose remembered answers may not be those it would give now."""
    outdated = None
    for plan in dependencies.plans:
        for helper, scope in plan.remembering:
            if memory := _memory(helper, scope, dependencies.planner):
                if memory.basis == _basis(helper, scope, dependencies.planner):
                    memory.answers = memory.counts[1]
                    continue
                if memory.answers != memory.counts[1]:
                    memory.basis = None
                outdated = name_of(helper)[1]
    return outdated


def _memory(helper: Any, scope: Paths, planner: Planner) -> _Memory | None:
    hits, misses, _, size = helper.cache_info()
    if not size:
        _memories.pop(helper, None)
        return None
    by_view, view = _memories.setdefault(helper, {}), (scope, planner.home)
    memory = by_view.get(view)
    if memory is None or hits < memory.counts[0] or misses < memory.counts[1]:
        memory = by_view[view] = _Memory(_basis(helper, scope, planner), misses, (hits, misses))
    memory.counts = (hits, misses)
    return memory


def _basis(helper: Any, scope: Paths, planner: Planner) -> bytes:
    dependencies = Dependencies(
        planner if planner.scope == scope else Planner(scope, planner.home), Walker()
    )
    dependencies.walker.token(helper, "")
    try:
        # Without torch's modes, or a loader first used under `no_grad` is outdated outside it.
        return dependencies.complete(ambient=False)
    except TypeError:  # A default with no key, which a `memoize` around the helper ignores.
        return b""
