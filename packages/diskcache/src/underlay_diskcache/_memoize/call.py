"""One call of a memoized function: what whole calls and calls with `each` both need."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from inspect import Signature, unwrap
from operator import is_
from typing import Any, TypeVar

from .._keys import Key, Keyer
from .._libraries.registry import loaded
from .._runtime import threads
from .._runtime.errors import AutogradError, StoreError
from .._runtime.forks import forks_held_off
from .._runtime.mode import Mode
from .._runtime.warnings import warn_caller
from .._tiers.statistics import split_name
from .._tiers.store import Store
from .claims import off_loop
from .explain import CacheExplanation, CacheMissError, differences, nearest
from .manifest import manifest_of
from .options import Options
from .scope import CallScope
from .summary import summarize_call

T = TypeVar("T")
Step = TypeVar("Step", bound=Callable[..., Any])

_MANIFESTS = 16
_SUMMARY_LENGTH = 1000
_SIGNATURE_PARTS = ("__code__", "__defaults__", "__kwdefaults__")
_NO_SPAN = nullcontext()


@dataclass
class Function:
    """What all the calls of one memoized function share."""

    memoized: Any  # As `memoize` returned it, and so pickled as the user's name for it is.
    name: str  # Under which its entries are counted.
    qualname: str
    keyer: Keyer
    warned: set[str] = field(default_factory=set)
    settled: set[object] = field(default_factory=set)  # The steps that have been taken before.
    _signature: tuple[object, Any] = (None, None)

    @property
    def plain(self) -> Any:
        """The function that was decorated."""
        return self.memoized.__wrapped__

    def signature(self) -> Signature:
        """Return the signature. It is read again only if the code or the defaults are replaced."""
        inner = unwrap(self.plain)
        parts = [getattr(inner, name, None) for name in _SIGNATURE_PARTS]
        before, signature = self._signature
        if not (parts[0] and isinstance(before, list) and all(map(is_, parts, before))):
            self._signature = (parts, signature := self.keyer.signature())
        return signature  # type: ignore[no-any-return]

    def warn(self, topic: str, message: str) -> None:
        """Warn once for each topic, from the caller's line."""
        if topic not in self.warned:
            self.warned.add(topic)
            warn_caller(message)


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


@dataclass
class Call:
    """One call."""

    function: Function
    options: Options
    store: Store
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    mode: Mode
    unpatched: set[str] = field(default_factory=set)  # Options that its threads saw unpatched.
    _summaries: dict[str, str] | None = field(default=None, init=False)

    async def off_loop(self, work: Callable[..., T], *args: Any) -> T:
        """Do something with the store, without making the event loop wait for a remote tier."""
        return await off_loop(self.store, work, *args)

    def is_traced(self) -> bool:
        """Tell whether a library is following operations, and warn that nothing is then cached."""
        for tracing in loaded("tracing", "torch", "jax"):
            if name := tracing([*self.args, *self.kwargs.values()]):
                self.warn_blind(f"it is called under {name}, which must see it run")
                return True
        return False

    @settling
    def key(self) -> Key:
        """Return the call's key as things stand now."""
        function = self.function
        key = function.keyer.key(self.args, self.kwargs)
        if "ignore" not in function.settled:
            self._check_ignore(key)
            function.settled.add("ignore")
        for blind_spot in loaded("graph_blind_spot", "torch"):
            key.blind_spot = key.blind_spot or blind_spot(key.objects(), key.names)
        return key

    def scope(self, key: Key) -> CallScope:
        """Return the context in which to load and store results. Ask before `key.let_go()`."""
        return CallScope(key, [*self.args, *self.kwargs.values()])

    @contextmanager
    def running(self, **args: object) -> Iterator[None]:
        """Surround the function, to time it and to see whether its threads lack a config patch."""
        config: Any = sys.modules.get("underlay_config")
        watch = config._watch_patches(self.unpatched) if hasattr(config, "_watch_patches") else None
        outer = threads.around.get()
        if watch:
            threads.follow_threads()
            threads.around.set((*(outer or ()), watch))
        try:
            with self.span("compute", **args):
                yield
        finally:
            threads.around.set(outer)

    def wanted(self, result: Any) -> bool:
        """Tell whether `cache_if` lets a result or a row be stored."""
        return self.options.cache_if is None or bool(self.options.cache_if(result))

    def unfaithful(self, result: Any) -> StoreError | None:
        """Return the error for rows whose gradient a hit would cut."""
        return next((check(result) for check in loaded("autograd_error", "torch")), None)

    def _check_ignore(self, key: Key) -> None:
        parameters = self.function.keyer.signature().parameters.values()
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
        if takes_any or not self.options.ignore.variables:
            return
        import difflib

        known = key.names()
        for name in sorted({path[0] for path in self.options.ignore.variables}):
            if name not in known:
                guess = "".join(
                    f" Did you mean `{n}`?" for n in difflib.get_close_matches(name, known, 1)
                )
                self.function.warn(
                    f"ignore {name}",
                    f"ignore= names `{name}`, which is not a parameter of "
                    f"`{self.function.qualname}` nor a variable in the code that it reaches."
                    + guess,
                )

    def span(self, event: str, **args: object) -> AbstractContextManager[object]:
        """Return a span for the profile, if one is being recorded."""
        profiling: Any = sys.modules.get("underlay_profiling")
        if not getattr(profiling, "is_recording", bool)():
            return _NO_SPAN
        return profiling.span(f"cache.{event} {self.function.qualname}", **args)  # type: ignore[no-any-return]

    def changes(self, key: Key) -> list[str] | None:
        """Tell how `key` differs from the nearest stored one; `None` if there is none."""
        name, stored = self.function.name, self.store.manifests
        # Version 0.1 kept the functions of all scripts together.
        manifests = stored(name, _MANIFESTS) or stored(split_name(name)[0], _MANIFESTS)
        return nearest(manifest_of(key), manifests)

    def refuse(self, explanation: CacheExplanation) -> CacheMissError:
        """Return the error for a miss under `UNDERLAY_CACHE=require`."""
        return CacheMissError(self.function.qualname, explanation.reasons)

    def warn_blind(self, reason: str) -> None:
        """Warn that the function runs with no cache, as no key covers it."""
        if self.mode == "require":
            raise self.refuse(CacheExplanation(False, [reason]))
        self.function.warn("blind", f"`{self.function.qualname}` is not cached: {reason}.")

    @settling
    def still_holds(self, key: Key) -> bool:
        """Tell whether the key still stands for what the function did, and warn if it does not."""
        if self.unpatched:
            self.function.warn(
                "unpatched",
                f"the result of `{self.function.qualname}` is not cached: one of its threads read "
                f"`{min(self.unpatched)}` without the caller's patch, as new threads start with "
                "none. Give the thread `underlay_config.snapshot().wrap(task)`, or read the option "
                "first and pass its value.",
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
                    self.function.warn(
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

    def warn_changed(self, reasons: list[str]) -> None:
        """Warn that a call changed its own key."""
        self.function.warn(
            "changed",
            f"`{self.function.qualname}` changed its own key as it ran: {'; '.join(reasons)}. "
            "A hit would skip that change, so the result was not stored. If it is a counter, or is "
            "only loaded on first use, name it in ignore=; otherwise change it outside the "
            "function, or on a copy.",
        )

    def summary(self, rows: int = 0) -> str:
        """Describe the arguments in a line. With `each`, the items count as `rows` of them."""
        if self._summaries is None:
            signature, ignore = self.function.signature(), self.options.ignore
            self._summaries = summarize_call(signature, ignore, self.args, self.kwargs)
        named = self._summaries
        if self.options.each in named:
            named[self.options.each] = f"<{rows:,} {'item' if rows == 1 else 'items'}>"
        line = ", ".join(f"{name}={text}" for name, text in named.items())
        return line[:_SUMMARY_LENGTH].encode(errors="backslashreplace").decode()

    def warn_unstored(self, error: StoreError) -> None:
        """Warn that a result is returned uncached."""
        topic = "autograd" if isinstance(error, AutogradError) else "store"
        self.function.warn(
            topic, f"the result of `{self.function.qualname}` is not cached: {error}"
        )
