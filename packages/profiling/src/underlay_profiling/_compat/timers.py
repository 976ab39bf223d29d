"""Spans that print their time as they end."""

import os
import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Self, cast, overload

from .._analysis.text import format_seconds, printable_name
from .._recording.decorate import name_of, wrap
from .._recording.dynamo import F, is_compiling
from .._recording.recorder import Frame, now, open_span
from .._recording.span import Named

_print_timings: bool | None = None


def set_print_timings(enabled: bool | None) -> None:
    """Say whether `ctimed` and `ftimed` print. Their spans are recorded either way.

    `None` goes back to the default: they print unless `UNDERLAY_PRINT_TIMINGS` is `0`.

    >>> set_print_timings(False)
    >>> with ctimed("silent"):
    ...     pass
    >>> set_print_timings(None)
    """
    global _print_timings
    _print_timings = enabled


def _printing() -> bool:
    if _print_timings is not None:
        return _print_timings
    setting = os.environ.get("UNDERLAY_PRINT_TIMINGS", "")
    return setting.strip().lower() not in ("0", "false", "no", "off")


class _Stopwatch:
    """A span that knows its time whether or not a session records it."""

    def __init__(self) -> None:
        # By the Python frame of the `with`, which tells threads, tasks and recursive calls apart.
        self._runs: dict[int, list[tuple[int, Frame | None]]] = {}

    def _open(self) -> Frame | None:
        raise NotImplementedError

    def _done(self, nanoseconds: int, failed: bool) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        if not is_compiling():
            runs = self._runs.setdefault(id(sys._getframe(1)), [])
            runs.append((frame.start, frame) if (frame := self._open()) else (now(), None))
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        if is_compiling() or not self._runs:
            return
        end, caller = now(), id(sys._getframe(1))
        if caller not in self._runs:  # An ExitStack enters and exits in different frames.
            caller = list(self._runs)[-1]
        start, frame = self._runs[caller].pop()
        if not self._runs[caller]:
            del self._runs[caller]
        failed = kind not in (None, GeneratorExit)
        if frame is not None:
            end = frame.close(failed)  # so that the time printed is the time recorded
        self._done(end - start, failed)

    def __cache_key__(self) -> str:
        return "profiling label"


class Timed(_Stopwatch):
    """What `ctimed` returns: a context manager and a decorator, for any number of uses."""

    def __init__(self, name: str | Named | None) -> None:
        super().__init__()
        self._name = name if name is None or isinstance(name, str) else name.__span_name__
        self._place = ""

    def __call__(self, function: F) -> F:
        name = name_of(function) if self._name is None else self._name
        return wrap(function, lambda: nullcontext() if is_compiling() else Timed(name))

    def _open(self) -> Frame | None:
        return open_span(self._name or self._place)

    def _done(self, nanoseconds: int, failed: bool) -> None:
        if _printing():
            name = printable_name(self._name or self._place)
            print(f"{name}: {format_seconds(nanoseconds / 1e9)}{' (raised)' * failed}\n", end="")


class _Untimed:
    """`Timed` in compiled code, where torch 2.4 enters no class with an `__init__`."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        pass

    def __call__(self, function: F) -> F:
        return function


def ctimed(name: str | Named | None = None) -> Timed:
    """A span that also prints its time, in a session or not. By default its name is `FILE:LINE`.

    >>> with ctimed("load"):
    ...     pass
    load: ...s
    """
    if not (name is None or isinstance(name, str) or hasattr(name, "__span_name__")):
        hint = "; to decorate a function, use @ftimed" * callable(name)
        raise TypeError(f"a span's name must be text, got {type(name).__name__}{hint}")
    if is_compiling():
        return cast(Timed, _Untimed())
    timed = Timed(name)
    if not name:
        caller = sys._getframe(1)
        timed._place = f"{os.path.basename(caller.f_code.co_filename)}:{caller.f_lineno}"
    return timed


@overload
def ftimed(name: str | Named | None = None) -> Callable[[F], F]: ...
@overload
def ftimed(name: F) -> F: ...
@overload
def ftimed(name: str | Named | None = None, *, func: F) -> F: ...
def ftimed(name: Any = None, *, func: Any = None) -> Any:
    """Decorate a function with a span that also prints its time. Use it bare, or with a name.

    >>> @ftimed
    ... def load():
    ...     return 3
    >>> load()
    load: ...s
    3
    """
    if func is not None:
        return ctimed(name)(func)
    if callable(name) or isinstance(name, classmethod | property):
        return Timed(None)(name)
    return ctimed(name)


class Timing(_Stopwatch):
    """Print `prefix`, the time in milliseconds, and the text that `on_exit(nanoseconds)` returns.

    `.et` is the latest time in nanoseconds. A session records it as a span named by the prefix.
    If not `enabled` it only sets `.et`. It is a decorator too.

    >>> with Timing("sum: ", on_exit=lambda ns: f", {ns / 1000:.0f} ns each") as timing:
    ...     _ = sum(range(1000))
    sum: ... ms, ... ns each
    >>> timing.et > 0
    True
    """

    def __init__(
        self, prefix: str = "", on_exit: Callable[[int], str] | None = None, enabled: bool = True
    ) -> None:
        super().__init__()
        if callable(prefix):
            raise TypeError("Timing needs its brackets to decorate a function, as in @Timing()")
        self.prefix, self.on_exit, self.enabled = prefix, on_exit, enabled
        self.et = 0

    def __call__(self, function: F) -> F:
        return wrap(function, lambda: nullcontext() if is_compiling() else self)

    def _open(self) -> Frame | None:
        return open_span(str(self.prefix).strip(" \t\n:=") or "Timing") if self.enabled else None

    def _done(self, nanoseconds: int, failed: bool) -> None:
        self.et = nanoseconds
        if self.enabled:
            more = self.on_exit(nanoseconds) if self.on_exit else None
            print(f"{self.prefix}{nanoseconds / 1e6:6.2f} ms{more or ''}\n", end="")
