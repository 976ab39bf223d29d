"""Context variables that follow a call into the threads that work for it.

Python gives a new thread, and a task of a pool, an empty context. From the first miss on,
`Thread.start` and the standard thread pools are wrapped to carry these variables, and no others.
"""

import functools
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from types import FrameType
from typing import Any

_Values = list[tuple[ContextVar[Any], Any]]

# The methods that hand a function to a pool's threads. Each takes it first, as `func` if by name.
_POOLS = {
    "concurrent.futures.thread": ("ThreadPoolExecutor", "submit"),
    "multiprocessing.pool": (
        "ThreadPool",
        "apply_async map map_async starmap starmap_async imap imap_unordered",
    ),
}

_variables: list[ContextVar[Any]] = []
_unwrapped = {"threading", *_POOLS}


def inherited(name: str) -> ContextVar[Any]:
    """Return a new variable that threads inherit. It is `None` until it is set."""
    _variables.append(variable := ContextVar[Any](name, default=None))
    return variable


around = inherited("underlay_around_threads")
"""Functions that give context managers. Each thread or task of a pool does its work inside them."""


def is_carried(top: FrameType) -> bool:
    """Tell, from its innermost frame, whether a thread is at work for a call."""
    frame: FrameType | None = top
    while frame and frame.f_code is not _run_with.__code__:
        frame = frame.f_back
    return frame is not None


def follow_threads() -> None:
    """Wrap what the program has imported. A pool that it imports later starts its own threads."""
    for module in sys.modules.keys() & _unwrapped:
        owner, methods = _POOLS.get(module, ("Thread", "start"))
        cls = getattr(sys.modules[module], owner, None)
        if cls is not None and module in _unwrapped:  # Else another thread is at work on it.
            _unwrapped.discard(module)
            wrap = _carry_to_thread if module == "threading" else _carry_to_task
            for method in methods.split():
                setattr(cls, method, wrap(getattr(cls, method)))


def _current() -> _Values | None:
    values = [(variable, variable.get()) for variable in _variables]
    return values if any(value is not None for _, value in values) else None


def _run_with(values: _Values, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    tokens = [variable.set(value) for variable, value in values]
    try:
        with ExitStack() as stack:
            for manager in dict(values).get(around) or ():
                stack.enter_context(manager())
            return function(*args, **kwargs)
    finally:
        for token in tokens:
            token.var.reset(token)


def _carry_to_thread(start: Callable[[Any], None]) -> Callable[[Any], None]:
    @functools.wraps(start)
    def wrapper(self: threading.Thread) -> None:
        # A pool's own thread serves whoever submits to it, not the call that caused it to start.
        if (values := _current()) and not _submitting.get() and "run" not in vars(self):

            def run() -> None:
                del vars(self)["run"]
                _run_with(values, self.run)

            vars(self)["run"] = run
        start(self)

    return wrapper


_submitting = ContextVar("underlay_submitting", default=False)


def _carry_to_task(submit: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(submit)
    def wrapper(self: object, /, *args: Any, **kwargs: Any) -> Any:
        if not (values := _current()):
            return submit(self, *args, **kwargs)
        if args:
            args = (functools.partial(_run_with, values, args[0]), *args[1:])
        elif "func" in kwargs:
            kwargs["func"] = functools.partial(_run_with, values, kwargs["func"])
        return _run_with([(_submitting, True)], submit, self, *args, **kwargs)

    return wrapper
