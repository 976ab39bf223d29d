"""`each=`: one entry for each item of an argument."""

import time
from collections.abc import Callable, Generator, Iterable, Mapping, Set
from contextlib import AbstractContextManager, AsyncExitStack, ExitStack, closing, nullcontext
from dataclasses import replace
from typing import Any

from .._keys import below, digest_of
from .._keys import digest as digest_tokens
from .._runtime.errors import MISSING
from . import rows
from .autograd import autograd_error
from .call import Call as Job
from .claims import claimed, claimed_async
from .explain import CacheExplanation
from .manifest import encode, manifest_of

# The libraries whose arrays a function gets as arrays, by how some of their items are picked.
_INDEXED = frozenset({"numpy", "torch"})
_TAKEN = frozenset({"pandas", "pyarrow"})

# Yields a digest to claim, None to release it, or the arguments to call the function with.
Steps = Generator[Any, Any, Any]


class Items:
    """The items of one call, and their keys."""

    def __init__(self, job: Job) -> None:
        self.job, self.name = job, job.options.each or ""
        self._bound = job.function.keyer.signature().bind(*job.args, **job.kwargs)
        given = self._bound.signature.parameters[self.name].default
        given = self._bound.arguments.get(self.name, given)
        is_table = hasattr(given, "columns")  # It would yield its columns, not its rows.
        if (
            isinstance(given, str | bytes | Mapping | Set)
            or is_table
            or not isinstance(given, Iterable)
        ):
            raise TypeError(
                f"`{job.function.qualname}` caches each item of `{self.name}`, which must be a "
                f"list or an array of them, not a {type(given).__name__}"
            )
        library = type(given).__module__.partition(".")[0]
        dtype: Any = getattr(given, "dtype", None)  # A `DataLoader` is torch's, and no array.
        self._library = library if dtype is not None or library == "pyarrow" else ""
        # A Series yields Python's own numbers, which do not tell int8 from int64.
        is_typed = self._library == "pandas" and (dtype.kind != "O" or dtype.name == "category")
        self._kind = digest_of(dtype) if is_typed else None
        is_kept = type(given) is tuple or self._library in _INDEXED | _TAKEN
        self.items: Any = given if is_kept else list(given)
        self.key = job.key()
        self._skip = below(job.options.ignore.arguments, self.name)
        self.digests = self.digests_of(self.items)

    def digests_of(self, items: Any) -> list[bytes]:
        """Return the keys of the entries for these items."""
        return self.key.of_items(items, self.name, self._skip, self._kind)

    def digest(self) -> bytes:
        """Return one digest for the whole call."""
        return digest_tokens((self.key.digest, self.digests))

    def pick(self, positions: list[int]) -> Any:
        """Return some of the items, in the kind of container that they came in."""
        if self._library in _INDEXED:
            return self.items[positions]
        if self._library in _TAKEN:
            return self.items.take(positions)
        return type(self.items)(self.items[position] for position in positions)

    def call_with(self, items: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Return the arguments of the call, with other items."""
        job, parameters = self.job, self._bound.signature.parameters
        position = list(parameters).index(self.name)
        parameter = parameters[self.name]
        if parameter.kind is not parameter.KEYWORD_ONLY and position < len(job.args):
            return (*job.args[:position], items, *job.args[position + 1 :]), job.kwargs
        return job.args, {**job.kwargs, self.name: items}

    def explain(self, absent: list[bytes]) -> CacheExplanation:
        """Say why the items with these digests have no entries."""
        if self.key.blind_spot:
            return CacheExplanation(False, [self.key.blind_spot])
        if not absent:
            return CacheExplanation(True, [])
        total = len(set(self.digests))
        changes = self.job.changes(self.key) if len(absent) == total else None
        count = f"no entry for {len(absent):,} of {total:,} items in `{self.name}`"
        return CacheExplanation(False, changes or [count])


def run_each(job: Job) -> Steps:
    """Return a row for each item, computing those that are not stored."""
    with job.span("lookup"):
        items = Items(job)
        distinct = list(dict.fromkeys(items.digests))
        found = job.store.load_many(distinct)
    job.args, job.kwargs = items.call_with(items.items)  # They may have come from an iterator.
    if items.key.blind_spot:
        job.warn_blind(items.key.blind_spot)
        return (yield job.args, job.kwargs)
    if not items.digests:  # Only the function knows what kind of nothing it returns.
        return (yield job.args, job.kwargs)
    absent = [each for each, row in zip(distinct, found, strict=True) if row is MISSING]
    if absent and job.mode == "require":
        raise job.refuse(items.explain(absent))
    if len(absent) < len(distinct):
        with job.span("hit", items=len(distinct) - len(absent)):
            pass
    if absent or len(distinct) < len(items.digests):
        by_digest = dict(zip(distinct, found, strict=True))
        if absent:
            with job.span("miss", items=len(absent)):
                yield from _Batches(items, by_digest).compute(absent, may_rekey=True)
        found = rows.spread(by_digest, items.digests)
    return rows.join(found, job.function.qualname)


class _Batches:
    """Computes the missing rows, and stores each batch as it finishes."""

    def __init__(self, items: Items, by_digest: dict[bytes, Any]) -> None:
        self.items, self.job, self.by_digest = items, items.job, by_digest
        self.positions = dict(
            zip(reversed(items.digests), reversed(range(len(items.digests))), strict=True)
        )
        self.manifest = encode(manifest_of(items.key))
        self.stored: list[bytes] = []
        self.calls = 0
        self.key_holds = True

    def compute(self, absent: list[bytes], may_rekey: bool) -> Steps:
        rest = None
        size = self.job.options.batch_size or len(absent)
        try:
            with self._bar(len(absent)) as advance:
                for start in range(0, len(absent), size):
                    batch = absent[start : start + size]
                    yield from self._claim(batch)
                    advance(len(batch))
                    if may_rekey and not self.key_holds:
                        may_rekey = False
                        if rest := self._rekeyed(absent[start + size :]):
                            break
        finally:
            # The key is checked after the first batch and the last, as hashing a model after each
            # one could take longer than running it.
            if self.calls > 1 and self.key_holds and not self.job.still_holds(self.items.key):
                for each in self.stored:
                    self.job.forget(each)
        if rest:
            found = dict(zip(rest.digests, self.job.store.load_many(rest.digests), strict=True))
            if missing := [each for each, row in found.items() if row is MISSING]:
                yield from _Batches(rest, found).compute(missing, may_rekey=False)
            later = absent[-len(rest.digests) :]
            self.by_digest.update(zip(later, map(found.get, rest.digests), strict=True))

    def _rekeyed(self, later: list[bytes]) -> Items | None:
        """Return the later items as a call of their own, now that a batch has changed the key.

        A function that loads its model on first use, or calls `eval()` on it, does so only once.
        """
        if not later:
            return None
        args, kwargs = self.items.call_with(self.items.pick([self.positions[n] for n in later]))
        try:
            rest = Items(replace(self.job, args=args, kwargs=kwargs))
        except TypeError:  # What it loaded has no key, as the warning has said.
            return None
        return None if rest.key.blind_spot else rest

    def _claim(self, batch: list[bytes]) -> Steps:
        """Take the batch's lock, so that ranks that run the same call share the work."""
        yield digest_tokens(batch)
        self.by_digest.update(zip(batch, self.job.store.load_many(batch), strict=True))
        if batch := [each for each in batch if self.by_digest[each] is MISSING]:
            yield from self._call(batch)
        yield None

    def _call(self, batch: list[bytes]) -> Steps:
        items, job = self.items, self.job
        positions = [self.positions[each] for each in batch]
        started = time.perf_counter()
        with job.span("compute", items=len(batch)):
            result = yield items.call_with(items.pick(positions))
        seconds = (time.perf_counter() - started) / len(batch)
        self.calls += 1
        if self.calls == 1:
            self.key_holds = job.still_holds(items.key)
        error = autograd_error(result)
        new = rows.split(result, len(batch), job.function.qualname, keep_graph=error is not None)
        self.by_digest.update(zip(batch, new, strict=True))
        if error:
            job.warn_unstored(error)
        elif items.digests_of(items.pick(positions)) != batch:
            job.warn_changed([f"an item of `{items.name}` changed"])
        elif self.key_holds:
            job.save(batch, new, seconds, self.manifest)
            self.stored += batch

    def _bar(self, missing: int) -> AbstractContextManager[Callable[[int], object]]:
        options = self.job.options
        if not options.progress or missing <= (options.batch_size or 0):  # It would never move.
            return nullcontext(int)
        from .progress import progress  # tqdm is slow to import.

        total = len(self.by_digest)
        return progress(self.job.function.qualname, total - missing, total)


def run(job: Job) -> Any:
    with ExitStack() as held, closing(run_each(job)) as steps:
        reply = None
        while True:
            try:
                request, reply = steps.send(reply), None
            except StopIteration as finished:
                return finished.value
            if isinstance(request, tuple):
                reply = job.function.plain(*request[0], **request[1])
            elif request:
                held.enter_context(claimed(job.store, request))
            else:
                held.close()


async def run_async(job: Job) -> Any:
    async with AsyncExitStack() as held:
        steps, reply = held.enter_context(closing(run_each(job))), None
        claim = await held.enter_async_context(AsyncExitStack())
        while True:
            try:
                request, reply = steps.send(reply), None
            except StopIteration as finished:
                return finished.value
            if isinstance(request, tuple):
                reply = await job.function.plain(*request[0], **request[1])
            elif request:
                await claim.enter_async_context(claimed_async(job.store, request))
            else:
                await claim.aclose()


def explain(job: Job) -> CacheExplanation:
    items = Items(job)
    return items.explain([each for each in set(items.digests) if not job.store.contains(each)])


def digest(job: Job) -> bytes:
    return Items(job).digest()


def forget(job: Job) -> bool:
    return sum(map(job.store.delete, set(Items(job).digests))) > 0
