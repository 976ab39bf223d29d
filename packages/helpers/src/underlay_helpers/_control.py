"""Raising, falling back, waiting, and pausing the garbage collector."""

from __future__ import annotations

import gc
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any, NoReturn, ParamSpec

    from ._generic import T

    P = ParamSpec("P")


def panic(
    e: BaseException | type[BaseException] | None = None,
    *args: object,
    error: BaseException | type[BaseException] | None = None,
) -> NoReturn:
    """Raise `e`, or a `RuntimeError`, from inside an expression. A class is called with `args`.

    `error` is another name for `e`.

    >>> {}.get("key") or panic(KeyError("key"))
    Traceback (most recent call last):
    KeyError: 'key'
    """
    if e is not None and error is not None:
        raise TypeError("e= and error= are two names for one argument; pass one")
    e = error if e is None else e
    try:
        raise RuntimeError("panic") if e is None else e(*args) if args else e  # type: ignore[operator]
    finally:
        del e, error  # The traceback holds this frame, which would hold the error: a cycle.


def select_first_inited(
    candidates: Iterable[Callable[[], Any] | Sequence[Callable[[], Any]]], err_msg: str
) -> Any:
    """The result of the first candidate that does not raise; a sequence of them gives a tuple.

    If all fail, or there are none, raises an `ExceptionGroup` of the reasons.

    >>> select_first_inited([lambda: 1 / 0, (int, str)], "no backend works")
    (0, '')
    """
    errors = []
    for candidate in candidates:
        try:
            return candidate() if callable(candidate) else tuple(part() for part in candidate)
        except Exception as error:
            errors.append(error)
    raise ExceptionGroup(err_msg, errors or [ValueError("there were no candidates to try")])


def suppress_finalizing(fn: Callable[P, T]) -> Callable[P, T | None]:
    """Decorate a `__del__` or the like, to hide its errors only while the interpreter exits."""
    from functools import wraps

    is_finalizing = sys.is_finalizing  # By then, this module's globals may be gone.

    @wraps(fn)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return fn(*args, **kwargs)
        except Exception:
            if not is_finalizing():
                raise
            return None

    return wrapper


def wait_cond(
    cb: Callable[..., T], *args: Any, value: object = True, timeout_ms: float = 10000, msg: str = ""
) -> T:
    """Poll until `cb(*args) == value` and return that result, or raise `TimeoutError`.

    It checks at least once, and once more at the deadline. Pauses grow from 10 us to 10 ms.

    >>> wait_cond(len, "abc", value=3, timeout_ms=0)
    3
    """
    deadline, pause = time.monotonic() + timeout_ms / 1000, 1e-5
    while not (last := cb(*args)) == value:  # noqa: SIM201
        left = deadline - time.monotonic()
        if left <= 0:
            reason = f"expected {value!r} within {timeout_ms} ms, but the last value was {last!r}"
            raise TimeoutError(f"{msg}: {reason}" if msg else reason)
        time.sleep(min(pause, left))
        pause = min(2 * pause, 0.01)
    return last


class disable_gc:
    """Pause the cyclic garbage collector in a block or function, then leave it as it was found.

    >>> import gc
    >>> with disable_gc():
    ...     gc.isenabled()
    False
    """

    def __init__(self) -> None:
        self._found: list[bool] = []

    def __enter__(self) -> None:
        enabled = gc.isenabled()
        self._found.append(enabled)
        if enabled:  # Otherwise this could undo another thread's exit, and for good.
            gc.disable()

    def __exit__(self, *exc_info: object) -> None:
        if self._found.pop():
            gc.enable()

    def __call__(self, fn: Callable[P, T]) -> Callable[P, T]:
        import inspect
        from functools import wraps

        lazy = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
        if any(test(fn) for test in lazy):
            raise TypeError(
                f"@disable_gc() would end before the body of {fn!r} starts; "
                "put `with disable_gc():` inside it"
            )

        @wraps(fn)
        def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
            with self:
                return fn(*args, **kwargs)

        return wrapper
