"""Walking the items of a call with `each`, so that what they share costs no more than once.

Each item has a walker of its own, because its key must not depend on the other items.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from .._libraries.protocol import Fields
from .tokens import Token, flat_token
from .walker import Summary, Visit, Walker

_MAX_SHARED = 4096
_COSTLY = 20e-6  # In seconds.
_LARGE = 32  # In values.


@dataclass
class Shared:
    """What the walkers of a call's items have learnt. Each table is by id, and holds the value."""

    parts: dict[int, tuple[Any, Any]] = field(default_factory=dict)  # Of values slow to read.
    large: dict[int, Any] = field(default_factory=dict)  # Values with many in them, met once.
    summaries: dict[int, tuple[Any, Summary | None]] = field(default_factory=dict)  # Met again.


def _remember(table: dict[int, Any], value: Any, note: Any) -> None:
    table[id(value)] = note
    if len(table) > _MAX_SHARED:
        del table[next(iter(table))]


class ItemWalker(Walker):
    """Gives the tokens that a `Walker` would, and reuses the work of the items before."""

    def __init__(self, base: Walker, shared: Shared) -> None:
        super().__init__(base)
        self._shared = shared
        self._sizes: list[int] = []  # How many values had been seen as each visit was entered.

    def _open(self, visit: Visit) -> bool:
        value, shared = visit.value, self._shared
        if not visit.skip:
            if id(value) in shared.large:
                _remember(
                    shared.summaries, value, (shared.large.pop(id(value)), self._alone(value))
                )
            _, summary = shared.summaries.get(id(value), (None, None))
            if summary and self._adopt(summary) == summary.names:
                visit.token = summary.token
                return True
        if super()._open(visit):
            return True
        self._sizes.append(len(self._seen))
        return False

    def _finish(self, visit: Visit, parent: Visit, unfinished: list[Visit]) -> None:
        super()._finish(visit, parent, unfinished)
        size = len(self._seen) - self._sizes.pop() + len(visit.parts)
        if size > _LARGE and id(visit.value) not in self._shared.summaries:
            _remember(self._shared.large, visit.value, visit.value)

    def _alone(self, value: Any) -> Summary | None:
        """Walk a value alone. Return `None` if its token can depend on what else an item holds."""
        assert self._base
        alone = ItemWalker(self._base, Shared(self._shared.parts))
        summary = alone.summarize(value)  # It has been walked before, so this cannot fail.
        if alone.is_contextual or alone.compiled:
            self._shared.large.clear()  # Or each link of a long chain would be tried in turn.
            return None
        return summary

    def _flat(self, value: Any) -> Token:
        return self._once(flat_token, value)

    def _describe(self, value: Any) -> Fields:
        return self._once(super()._describe, value)  # type: ignore[no-any-return]

    def _once(self, work: Callable[[Any], Any], value: Any) -> Any:
        table = self._shared.parts
        if known := table.pop(id(value), None):
            table[id(value)] = known
            return known[1]
        started = perf_counter()
        result = work(value)
        if result and perf_counter() - started > _COSTLY:
            _remember(table, value, (value, result))
        return result
