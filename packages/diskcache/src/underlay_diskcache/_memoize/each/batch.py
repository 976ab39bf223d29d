"""One batch: claiming it, computing the rows that are still missing, and storing them."""

import reprlib
import time
from collections.abc import Callable, Sequence
from typing import Any

from ..._runtime.errors import StoreError
from ..._tiers.claim import Claim
from ..check import compare
from ..claims import holding, is_held
from . import rows
from .items import Items
from .part import Part
from .workers import Outcome, Workers


class Batch:
    """The items at some positions of a part. `attempt` may run in any thread, but one at a time."""

    def __init__(self, part: Part, positions: list[int], workers: Workers) -> None:
        self.part, self.positions = part, positions
        self.due = 0.0
        """When to try again, if another process had the claim."""
        self._workers = workers
        self._claim: Claim | None = None

    def is_needed(self) -> bool:
        return bool(self.part.absent(self.positions))

    async def attempt(self, recheck: Callable[[], bool] | None) -> bool:
        """Get the rows and return True, or return False if someone else has claimed them.

        A stream passes `recheck`, which tells whether its key is due for another check.
        """
        part, off_loop = self.part, self._workers.off_loop
        if part.scope.blind_spot:
            await self._compute(self.positions, None, recheck)
            return True
        name = part.scope.packs.name_of(part.digests_at(self.positions))
        claim = self._claim = self._claim or part.scope.call.store.lock(name)
        try:
            if not is_held(name) and not await off_loop(claim.poll):
                self.due = time.monotonic() + claim.pause()
                return False
            with holding(name):
                positions, listing = await off_loop(part.refresh, self.positions)
                if positions:
                    await self._compute(positions, listing, recheck)
            return True
        finally:
            await off_loop(claim.release)

    async def _run(self, items: Items, positions: Sequence[int]) -> Outcome:
        scope = self.part.scope
        try:
            key = None if scope.blind_spot else scope.key
            outcome = await self._workers.compute(items.call(), key)
            rows.check(outcome.result, len(positions), scope.call.function.qualname)
        except Exception as error:
            error.add_note(self._describe(positions))
            raise
        return outcome

    def _describe(self, positions: Sequence[int]) -> str:
        part = self.part
        runs: list[list[int]] = []
        for position in (part.start + at for at in positions):
            if runs and runs[-1][1] == position - 1:
                runs[-1][1] = position
            else:
                runs.append([position, position])
        spans = [str(first) if first == last else f"{first} to {last}" for first, last in runs]
        brief = reprlib.Repr()
        brief.maxlist, brief.maxstring, brief.maxother = 8, 60, 60
        values = brief.repr(list(part.items.pick(positions[:9]).values))
        return (
            f"`{part.scope.call.function.qualname}` was computing the items of "
            f"`{part.items.argument.name}` at {', '.join(spans[:8])}{', ...' * (len(spans) > 8)}: "
            f"{values}"
        )

    async def _compute(
        self, positions: list[int], listing: bytes | None, recheck: Callable[[], bool] | None
    ) -> None:
        part = self.part
        items, scope = part.items.pick(positions), part.scope
        outcome = await self._run(items, positions)
        result = rows.unlabelled(outcome.result, items.values)
        may_store = self._may_store(items, part.digests_at(positions), outcome, recheck)
        kept = self._wanted(outcome.result, len(positions)) if may_store else []

        def finish() -> None:
            saved = []
            if not scope.blind_spot:
                scope.packs.count_misses(len(positions))
            if kept:
                some = result if len(kept) == len(positions) else rows.take(result, kept)
                seconds = outcome.seconds / len(positions)
                digests = part.digests_at([positions[at] for at in kept])
                saved = scope.save(digests, some, seconds, outcome.record, listing)
            # Not in a stream, where the function may use its buffer again for the next result.
            if len(positions) == len(part.items) and not recheck:
                part.adopt(outcome.result)
            else:
                part.put(positions, result, saved)

        await self._workers.off_loop(finish)

    def _may_store(
        self, items: Items, digests: bytes, outcome: Outcome, recheck: Callable[[], bool] | None
    ) -> bool:
        """Tell whether a hit could stand for what the function did, and warn if it could not."""
        scope = self.part.scope
        call, key = scope.call, scope.key
        if key is None or key.blind_spot:
            return False
        is_due = bool(call.unpatched or (recheck and recheck()))
        if not (outcome.elsewhere or scope.confirm(again=is_due)):
            return False
        refusal = outcome.doubt(key) or outcome.record.refusal
        if error := StoreError(refusal) if refusal else call.unfaithful(outcome.result):
            call.warn_unstored(error)
            return False
        if items.digests(key) != digests:
            call.warn_changed([f"an item of `{items.argument.name}` changed"])
            return False
        return True

    def _wanted(self, result: Any, count: int) -> Sequence[int]:
        """Return the positions of the rows that are no exceptions, and that `cache_if` accepts."""
        failed, wanted = dict(rows.failures(result)), self.part.scope.call.options.cache_if
        if not (failed or wanted):
            return range(count)
        sound = (at for at in range(count) if at not in failed)
        return [at for at in sound if not wanted or wanted(rows.row(result, at))]


class Audit(Batch):
    """Rows that were hits, which `UNDERLAY_CACHE=check` has computed again."""

    def is_needed(self) -> bool:
        return True

    async def attempt(self, recheck: Callable[[], bool] | None) -> bool:
        part, positions = self.part, self.positions
        items = part.items.pick(positions)
        fresh = rows.unlabelled((await self._run(items, positions)).result, items.values)
        # What would not have been stored says nothing against what was.
        if kept := self._wanted(fresh, len(positions)):
            stored = rows.take(part.joined(), [positions[at] for at in kept])
            try:
                with part.scope.objects():
                    compare(part.scope.call, stored, rows.take(fresh, kept))
            except Exception as error:
                error.add_note(self._describe([positions[at] for at in kept]))
                raise
        return True
