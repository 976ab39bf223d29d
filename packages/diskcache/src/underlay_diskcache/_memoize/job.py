"""One call that was not a quick hit: keying it, computing it once, and storing what came of it.

The work is a generator, so that functions and coroutines share it. It yields a `Wait` when it needs
a lock, and `(args, kwargs)` when it needs the function called.
"""

import sys
import time
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from .._keys import Key, Keyer, outdated_helper
from .._runtime.errors import MISSING, AutogradError, StoreError
from .._runtime.warnings import warn_caller
from .autograd import autograd_error
from .explain import CacheExplanation, CacheMissError, differences, nearest
from .manifest import encode, manifest_of
from .options import Options

if TYPE_CHECKING:
    from .._tiers.claim import Claim
    from .._tiers.store import Store

_MANIFESTS = 16


@dataclass(frozen=True)
class Wait:
    """A request to take a claim. Whoever yields it releases the claim."""

    digest: bytes
    claim: "Claim"


Steps: TypeAlias = Generator[Wait | tuple[tuple[Any, ...], dict[str, Any]], Any, Any]


@dataclass
class Subject:
    """What all the calls of one memoized function share."""

    name: str  # `module.qualname`, under which its entries are counted.
    qualname: str
    options: Options
    keyer: Keyer
    warned: set[str] = field(default_factory=set)
    ignore_checked: bool = False

    def warn(self, topic: str, message: str) -> None:
        """Warn once for each topic, from the caller's line."""
        if topic not in self.warned:
            self.warned.add(topic)
            warn_caller(message)


@dataclass
class Job:
    """One call."""

    subject: Subject
    store: "Store"
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    required: bool

    def key(self) -> Key:
        """Return the call's key as things stand now."""
        subject = self.subject
        key = subject.keyer.key(self.args, self.kwargs)
        if not subject.ignore_checked:
            self._check_ignore(key)
            subject.ignore_checked = True
        return key

    def _check_ignore(self, key: Key) -> None:
        parameters = self.subject.keyer.signature().parameters.values()
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
        if takes_any or not self.subject.options.ignore.variables:
            return
        import difflib

        known = key.names()
        for name in sorted({path[0] for path in self.subject.options.ignore.variables}):
            if name not in known:
                guess = "".join(
                    f" Did you mean `{n}`?" for n in difflib.get_close_matches(name, known, 1)
                )
                self.subject.warn(
                    f"ignore {name}",
                    f"ignore= names `{name}`, which is not a parameter of "
                    f"`{self.subject.qualname}` nor a variable in the code that it reaches.{guess}",
                )

    def span(self, event: str, **args: object) -> AbstractContextManager[object]:
        """Return a span for the profile, if one is being recorded."""
        profiling: Any = sys.modules.get("underlay_profiling")
        if not getattr(profiling, "is_recording", bool)():
            return nullcontext()
        return profiling.span(f"cache.{event} {self.subject.qualname}", **args)  # type: ignore[no-any-return]

    def changes(self, key: Key) -> list[str] | None:
        """Tell how `key` differs from the nearest stored one; `None` if there is none."""
        return nearest(manifest_of(key), self.store.manifests(self.subject.name, _MANIFESTS))

    def explain_miss(self, key: Key) -> CacheExplanation:
        """Say why there is no entry for `key`."""
        if key.blind_spot:
            return CacheExplanation(False, [key.blind_spot])
        reasons = self.changes(key)
        if reasons is None:
            reasons = [f"no call of `{self.subject.qualname}` is in the cache"]
        return CacheExplanation(False, reasons or ["its entry expired, or was evicted or deleted"])

    def refuse(self, explanation: CacheExplanation) -> CacheMissError:
        """Return the error for a miss under `UNDERLAY_CACHE=require`."""
        return CacheMissError(self.subject.qualname, explanation.reasons)

    def run_blind(self, reason: str) -> Steps:
        """Call the function with no cache, as no key covers it."""
        if self.required:
            raise self.refuse(CacheExplanation(False, [reason]))
        self.subject.warn("blind", f"`{self.subject.qualname}` is not cached: {reason}.")
        return (yield self.args, self.kwargs)

    def still_holds(self, key: Key) -> bool:
        """Tell whether the key still stands for what the function did, and warn if it does not."""
        keyer = self.subject.keyer
        try:
            after = keyer.key(self.args, self.kwargs)
            if after.digest == key.digest or keyer.only_filled(key, after, self.args, self.kwargs):
                if helper := outdated_helper(after.reach):
                    self._warn_outdated(helper)
                return not helper
        except TypeError as error:
            reasons = [str(error).partition(". To cache")[0]]
        else:
            reasons = differences(manifest_of(after), manifest_of(key))
        self.warn_changed(reasons)
        return False

    def _warn_outdated(self, helper: str) -> None:
        self.subject.warn(
            "outdated",
            f"the result of `{self.subject.qualname}` is not cached, and may be out of date: "
            f"`{helper}` is under functools.cache, and remembers answers from before a change to "
            "something that it reads. Make that its argument, or call "
            f"`{helper}.cache_clear()` just before `{self.subject.qualname}`.",
        )

    def warn_changed(self, reasons: list[str]) -> None:
        """Warn that a call changed its own key."""
        self.subject.warn(
            "changed",
            f"`{self.subject.qualname}` changed its own key as it ran: {'; '.join(reasons)}. A hit "
            "would skip that change, so the result was not stored. If it is a counter, or is only "
            "loaded on first use, name it in ignore=; otherwise change it outside the function, or "
            "on a copy.",
        )

    def save(
        self, digests: Sequence[bytes], values: Sequence[Any], seconds: float, manifest: bytes
    ) -> None:
        """Store results, or warn that they cannot be. `seconds` is the time that one took."""
        name, ttl = self.subject.name, self.subject.options.ttl
        try:
            self.store.save_many(
                digests, values, function=name, seconds=seconds, ttl=ttl, manifest=manifest
            )
        except StoreError as error:
            self.warn_unstored(error)

    def forget(self, digest: bytes) -> None:
        """Take back an entry that should not have been stored."""
        with suppress(StoreError):  # Then it was not stored either.
            self.store.delete(digest)

    def warn_unstored(self, error: StoreError) -> None:
        """Warn that a result is returned uncached."""
        topic = "autograd" if isinstance(error, AutogradError) else "store"
        self.subject.warn(topic, f"the result of `{self.subject.qualname}` is not cached: {error}")


def run_whole(job: Job) -> Steps:
    """Return the stored result of a call, or compute and store it."""
    with job.span("lookup"):
        key = job.key()
        result = MISSING if key.blind_spot else job.store.load(key.digest)
    if key.blind_spot:
        return (yield from job.run_blind(key.blind_spot))
    if result is MISSING:
        if job.required:
            raise job.refuse(job.explain_miss(key))
        claim = job.store.lock(key.digest)
        try:
            yield Wait(key.digest, claim)
            result = job.store.load(key.digest)  # Whoever held the lock may have stored it.
            if result is MISSING:
                return (yield from _compute(job, key))
        finally:
            claim.release()
    with job.span("hit"):
        return result


def _compute(job: Job, key: Key) -> Steps:
    with job.span("miss"):
        key.let_go()
        started = time.perf_counter()
        with job.span("compute"):
            result = yield job.args, job.kwargs
        seconds = time.perf_counter() - started
        if job.still_holds(key):
            if error := autograd_error(result):
                job.warn_unstored(error)
            else:
                job.save([key.digest], [result], seconds, encode(manifest_of(key)))
        return result
