"""A call of a function with `each`."""

from collections.abc import AsyncIterator, Iterator
from contextlib import nullcontext
from typing import Any

from ..._keys import digest
from ..._runtime.errors import MISSING
from ..._tiers.local.catalog import split_digests
from ..call import Call, run_now
from ..explain import CacheExplanation
from . import legacy
from .items import Argument, Items
from .part import Part
from .schedule import Schedule, Stream
from .stored import StoredRows


class EachCall(Call):
    """Its methods cover all of its items."""

    async def run(self) -> Any:
        """Return a row for each item, computing those that are not stored."""
        with self.span("lookup"):
            part = self._part()
            if is_cached := part.items and not part.stored.blind_spot:
                await self.off_loop(part.look_up)
        if not is_cached:  # With no items, only the function knows the type of its empty result.
            if part.stored.blind_spot:
                self.warn_blind(part.stored.blind_spot)
            return await part.items.call().invoke()
        schedule = Schedule(self, part.distinct)
        schedule.add(part)
        with self.span("miss", items=part.missing) if part.missing else nullcontext():
            try:
                return await schedule.next_result()
            finally:
                await schedule.close()

    def stream(self) -> Iterator[Any] | AsyncIterator[Any]:
        """Yield the result of each batch of items in turn."""
        schedule = Stream(self, Argument(self, may_be_async=self.function.is_async))

        def results() -> Iterator[Any]:
            try:
                while (result := run_now(schedule.next_result())) is not MISSING:
                    yield result
            finally:
                run_now(schedule.close())

        async def results_async() -> AsyncIterator[Any]:
            try:
                while (result := await schedule.next_result()) is not MISSING:
                    yield result
            finally:
                await schedule.close()

        return results_async() if self.function.is_async else results()

    def peek(self) -> Any:
        part = self._part()
        if not part.items:
            raise KeyError(f"`{self.function.qualname}` stores nothing for no items")
        part.look_up()
        if part.missing:
            raise KeyError(f"`{self.function.qualname}` would {part.explain()}")
        return part.result()

    def explain(self) -> CacheExplanation:
        part = self._part(builds=False)
        part.look_up()
        return part.explain()

    def digest(self) -> bytes:
        items, key = self._items(), self.make_key()
        return digest((key.digest, split_digests(items.digests(key))))

    def forget(self) -> bool:
        items, key = self._items(), self.make_key()
        digests = items.digests(key)
        existed = StoredRows(self, key).forget(digests)
        old = legacy.digests_of(items, key, range(len(items)), digests)
        return legacy.forget(self.store, old) or existed

    def _items(self) -> Items:
        argument = Argument(self)
        return Items(argument, argument.given)

    def _part(self, builds: bool = True) -> Part:
        return Part(self._items(), StoredRows(self, self.make_key()), builds)
