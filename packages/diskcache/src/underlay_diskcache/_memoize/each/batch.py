"""One batch: claiming it, computing the rows that are still missing, and storing them."""

import reprlib
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..._libraries.registry import loaded
from ..._tiers.claim import Claim
from ..check import compare
from ..claims import holding, is_held
from . import rows
from .items import Items
from .part import Part
from .workers import Outcome, compute


class Batch:
    """The items at some positions of a part. `attempt` may run in any thread, but one at a time."""

    due = 0.0  # When to try again, if another process had the claim.
    _claim: Claim | None = None

    def __init__(self, part: Part, positions: list[int]) -> None:
        self.part, self.positions, self._call = part, positions, part.stored.call

    def __lt__(self, other: "Batch") -> bool:
        return self.due < other.due

    def is_needed(self) -> bool:
        return bool(self.part.absent(self.positions))

    async def attempt(self) -> bool:
        """Get the rows and return True, or return False if someone else has claimed them."""
        part, off_loop = self.part, self._call.off_loop
        if part.stored.blind_spot:
            await self._compute(self.positions, None)
            return True
        name = part.stored.packs.name_of(part.digests_at(self.positions))
        claim = self._claim = self._claim or self._call.store.lock(name)
        try:
            if not (is_held(name) or await off_loop(claim.poll)):
                self.due = time.monotonic() + claim.pause()
                return False
            with holding(name):
                positions, listing = await off_loop(part.refresh, self.positions)
                if positions:
                    await self._compute(positions, listing)
            return True
        finally:
            await off_loop(claim.release)

    async def _run(self, items: Items, positions: Sequence[int]) -> Outcome:
        stored = self.part.stored
        with self._naming(positions):
            outcome = await compute(items.call(), None if stored.blind_spot else stored.key)
            rows.check(outcome.result, len(positions), self._call.function.qualname)
        return outcome

    @contextmanager
    def _naming(self, positions: Sequence[int]) -> Iterator[None]:
        """Add a note to an error, which names these items."""
        try:
            yield
        except Exception as error:
            brief = reprlib.Repr()
            brief.maxlist, brief.maxstring, brief.maxother = 8, 60, 60
            values = brief.repr(list(self.part.items.pick(positions[:9]).values))
            error.add_note(
                f"`{self._call.function.qualname}` was computing the items of "
                f"`{self._call.options.each}` at {_ranges(positions, self.part.start)}: {values}"
            )
            raise

    async def _compute(self, positions: list[int], listing: bytes | None) -> None:
        part = self.part
        items, stored = part.items.pick(positions), part.stored
        outcome = await self._run(items, positions)
        result = rows.unlabelled(outcome.result, items.values)
        digests = part.digests_at(positions)
        may_store = self._may_store(items, digests, outcome)
        kept = self._wanted(outcome.result, len(positions)) if may_store else []

        def finish() -> None:
            saved = []
            if not stored.blind_spot:
                stored.packs.count_misses(len(positions))
            if kept:
                some = digests, result
                if len(kept) < len(positions):
                    some = part.digests_at([positions[at] for at in kept]), rows.take(result, kept)
                seconds = outcome.seconds / len(positions)
                saved = stored.save(*some, seconds, outcome.record, listing)
            # Not in a stream, where the function may use its buffer again for the next result.
            if len(positions) == len(part.items) and not stored.is_due:
                part.adopt(outcome.result)
            else:
                part.put(positions, result, saved)

        await self._call.off_loop(finish)

    def _may_store(self, items: Items, digests: bytes, outcome: Outcome) -> bool:
        """Tell whether a hit could stand for what the function did, and warn if it could not."""
        stored, key = self.part.stored, self.part.stored.key
        if key is None or key.blind_spot or not (outcome.is_elsewhere or stored.confirm()):
            return False
        errors = (check(outcome.result) for check in loaded("autograd_error", "torch"))
        if cause := outcome.refusal or next(errors, None):
            self._call.warn_unstored(cause)
            return False
        if items.digests(key) != digests:
            self._call.warn_changed([f"an item of `{self._call.options.each}` changed"])
            return False
        return True

    def _wanted(self, result: Any, count: int) -> Sequence[int]:
        """Return the positions of the rows that are no exceptions, and that `cache_if` accepts."""
        failed, wanted = dict(rows.failures(result)), self._call.options.cache_if
        if not (failed or wanted):
            return range(count)
        sound = (at for at in range(count) if at not in failed)
        return [at for at in sound if not wanted or wanted(rows.row(result, at))]


class Audit(Batch):
    """Rows that were hits, which `UNDERLAY_CACHE=check` has computed again."""

    def is_needed(self) -> bool:
        return True

    async def attempt(self) -> bool:
        part, items = self.part, self.part.items.pick(self.positions)
        fresh = rows.unlabelled((await self._run(items, self.positions)).result, items.values)
        # What would not have been stored says nothing against what was.
        if kept := self._wanted(fresh, len(items)):
            positions = [self.positions[at] for at in kept]
            hits = rows.take(part.joined(), positions)
            with self._naming(positions), part.stored.scope:
                compare(self._call.function.qualname, hits, rows.take(fresh, kept))
        return True


def _ranges(positions: Sequence[int], start: int) -> str:
    runs: list[list[int]] = []
    for position in (start + at for at in positions):
        if runs and runs[-1][1] == position - 1:
            runs[-1][1] = position
        else:
            runs.append([position, position])
    texts = [str(first) if first == last else f"{first} to {last}" for first, last in runs]
    return ", ".join(texts[:8]) + ", ..." * (len(texts) > 8)
