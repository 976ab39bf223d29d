"""One call of a memoized function: the steps that whole calls and calls with `each` share."""

import functools
import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .. import _inputs as inputs
from .._keys import Binder, Key, Keyer, signature_of
from .._libraries.registry import loaded
from .._runtime import threads
from .._runtime.errors import AutogradError, StoreError
from .._runtime.forks import forks_held_off
from .._runtime.mode import Mode
from .._runtime.warnings import warn_caller
from .._tiers.statistics import split_name
from .._tiers.store import Store
from .explain import CacheMissError
from .manifest import differences, manifest_of, nearest
from .options import Options
from .summary import summarize_call

T = TypeVar("T")
Step = TypeVar("Step", bound=Callable[..., Any])

PROFILER = "underlay_profiling"
_MANIFESTS = 16
_SUMMARY_LENGTH = 1000
_NOTHING = nullcontext()


@dataclass
class Function:
    """What all the calls of one memoized function share, whatever `with_options` has changed."""

    memoized: Any  # As `memoize` returned it, and so pickled as the user's name for it is.
    name: str  # Under which its entries are counted.
    qualname: str
    keyer: Keyer
    is_async: bool
    warned: set[str] = field(default_factory=set)
    settled: set[object] = field(default_factory=set)  # The steps that have been taken before.
    binder: tuple[object, Any] = (None, None)  # For summaries, after the plan that it is good for.


def settling(step: Step) -> Step:
    """Keep other threads from forking while a function first takes this step, which imports."""

    @functools.wraps(step)
    def wrapper(self: Any, *args: Any) -> Any:
        if step in self.function.settled:
            return step(self, *args)
        with forks_held_off():
            result = step(self, *args)
        self.function.settled.add(step)
        return result

    return wrapper  # type: ignore[return-value]


def run_now(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run, with no event loop, a coroutine of a plain function's call. Those never suspend."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    raise RuntimeError("a plain function's call tried to await")


def is_profiled() -> bool:
    """Tell whether a profile is being recorded. The profiler may still be being imported."""
    return getattr(sys.modules.get(PROFILER), "is_recording", bool)()


@dataclass
class Call:
    """One call. With `each`, each batch has a copy of it, with that batch's items."""

    function: Function
    options: Options
    store: Store
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    mode: Mode
    unpatched: set[str] = field(default_factory=set)  # Options that its threads saw unpatched.
    seconds: float = 0.0  # For which the function has run.
    recording: "inputs.Recording | None" = None
    _summaries: dict[str, str] | None = None

    def is_traced(self) -> bool:
        """Tell whether a library is following operations, and warn that nothing is then cached."""
        for tracing in loaded("tracing", "torch", "jax"):
            if name := tracing([*self.args, *self.kwargs.values()]):
                self.warn_blind(f"it is called under {name}, which must see it run")
                return True
        return False

    @settling
    def make_key(self) -> Key:
        """Return the call's key as things stand now."""
        key = self.function.keyer.key(self.args, self.kwargs)
        if self.options.ignore.variables and "ignore" not in self.function.settled:
            self._check_ignore(key)
            self.function.settled.add("ignore")
        for blind_spot in loaded("graph_blind_spot", "torch"):
            key.blind_spot = key.blind_spot or blind_spot(key.objects(), key.names)
        return key

    def _check_ignore(self, key: Key) -> None:
        parameters = signature_of(self.function.memoized).parameters.values()
        if any(each.kind is each.VAR_KEYWORD for each in parameters):
            return
        from difflib import get_close_matches

        known = key.names()
        for name in sorted({path[0] for path in self.options.ignore.variables} - known):
            guess = "".join(f" Did you mean `{n}`?" for n in get_close_matches(name, known, 1))
            self._warn(
                f"ignore {name}",
                f"ignore= names `{name}`, which is not a parameter of `{self.function.qualname}` "
                f"nor a variable in the code that it reaches.{guess}",
            )

    def changes(self, key: Key) -> list[str] | None:
        """Tell how `key` differs from the nearest stored one; `None` if there is none."""
        name, stored = self.function.name, self.store.manifests
        # Version 0.1 kept the functions of all scripts together.
        manifests = stored(name, _MANIFESTS) or stored(split_name(name)[0], _MANIFESTS)
        return nearest(manifest_of(key), manifests)

    def record(self, key: Key) -> None:
        """Have `running` record the inputs that `key` does not cover."""
        self.recording = inputs.Recording(self.options.policy, key, self.args, self.kwargs)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Surround the function, or one step of a generator, to time it and see what it uses."""
        config: Any = sys.modules.get("underlay_config")
        watch = config._watch_patches(self.unpatched) if hasattr(config, "_watch_patches") else None
        outer, started = threads.around.get(), time.perf_counter()
        if watch:
            threads.follow_threads()
            threads.around.set((*(outer or ()), watch))
        try:
            with self.span("compute"), self.recording or _NOTHING:
                yield
        finally:
            threads.around.set(outer)
        self.seconds += time.perf_counter() - started

    async def invoke(self) -> Any:
        """Run the plain function."""
        result = self.function.memoized.__wrapped__(*self.args, **self.kwargs)
        return await result if self.function.is_async else result

    async def off_loop(self, work: Callable[..., T], *args: Any, may_abandon: bool = False) -> T:
        """Do `work`, in a thread if an event loop would otherwise wait for a shared tier.

        A thread goes on when its task is cancelled, and must not outlast a claim. So the task waits
        for it, unless it `may_abandon` the work.
        """
        if not (self.function.is_async and self.store.shared):
            return work(*args)
        import asyncio

        job = functools.partial(copy_context().run, work, *args)
        thread = asyncio.get_running_loop().run_in_executor(None, job)
        try:
            return await (thread if may_abandon else asyncio.shield(thread))
        except asyncio.CancelledError:
            while not thread.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([thread])
            raise

    @settling
    def still_holds(self, key: Key) -> bool:
        """Tell whether the key still stands for what the function did, and warn if it does not."""
        if self.unpatched:
            self.warn_unstored(
                f"one of its threads read `{min(self.unpatched)}` without the caller's patch, as "
                "new threads start with none. Give the thread "
                "`underlay_config.snapshot().wrap(task)`, or read the option first and pass its "
                "value.",
                topic="unpatched",
            )
            return False
        keyer = self.function.keyer
        # Only a whole key tells whether a cached or a jitted helper is out of date.
        is_plain = not (key.cached_helpers() or key.dependencies.versions())
        try:
            if is_plain and keyer.shortcut(self.args, self.kwargs) == key.digest:
                return True
            after = keyer.key(self.args, self.kwargs)
            if after.digest == key.digest or keyer.only_filled(key, after, self.args, self.kwargs):
                if helper := after.outdated_helper():
                    self._warn(
                        "outdated",
                        f"the result of `{self.function.qualname}` is not cached, and may be out "
                        f"of date: {helper}.",
                    )
                return not helper
        except TypeError as error:
            reasons = [str(error).partition(". To cache")[0]]
        else:
            reasons = differences(manifest_of(after), manifest_of(key))
        self.warn_changed(reasons)
        return False

    def summary(self, key: Key, rows: int = 0) -> str:
        """Describe the arguments in a line. With `each`, the items count as `rows` of them."""
        if self._summaries is None:
            function, plan = self.function, key.dependencies.plans[0]
            if function.binder[0] is not plan:  # Its defaults may have changed.
                function.binder = plan, Binder(function.memoized, self.options.ignore, None)
            self._summaries = summarize_call(function.binder[1], self.args, self.kwargs)
        named = self._summaries
        if self.options.each in named:
            named[self.options.each] = f"<{rows:,} {'item' if rows == 1 else 'items'}>"
        line = ", ".join(f"{name}={text}" for name, text in named.items())
        return line[:_SUMMARY_LENGTH].encode(errors="backslashreplace").decode()

    def span(self, event: str, **args: object) -> AbstractContextManager[object]:
        """Return a span for the profile, if one is being recorded."""
        if PROFILER in sys.modules and is_profiled():
            return sys.modules[PROFILER].span(f"cache.{event} {self.function.qualname}", **args)  # type: ignore[no-any-return]
        return _NOTHING

    def mark(self, event: str, **args: object) -> None:
        """Put an empty span in the profile."""
        if PROFILER in sys.modules:
            with self.span(event, **args):
                pass

    def warn_blind(self, reason: str) -> None:
        """Warn that the function runs with no cache, as no key covers it."""
        if self.mode == "require":
            raise CacheMissError(self.function.qualname, [reason])
        self._warn("blind", f"`{self.function.qualname}` is not cached: {reason}.")

    def warn_changed(self, reasons: list[str]) -> None:
        """Warn that a call changed its own key."""
        self._warn(
            "changed",
            f"`{self.function.qualname}` changed its own key as it ran: {'; '.join(reasons)}. "
            "A hit would skip that change, so the result was not stored. If it is a counter, or is "
            "only loaded on first use, name it in ignore=; otherwise change it outside the "
            "function, or on a copy.",
        )

    def warn_unstored(self, cause: StoreError | str, topic: str = "store") -> None:
        """Warn that a result is returned uncached."""
        topic = "autograd" if isinstance(cause, AutogradError) else topic
        self._warn(topic, f"the result of `{self.function.qualname}` is not cached: {cause}")

    def _warn(self, topic: str, message: str) -> None:
        """Warn once for each function and topic, from the caller's line."""
        if topic not in self.function.warned:
            self.function.warned.add(topic)
            warn_caller(message)
