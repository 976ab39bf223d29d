"""`span`, and asking whether it records."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Protocol, TypeVar, overload

from . import _family  # noqa: F401  (now, so that the first span imports nothing)
from ._dynamo import is_compiling, native
from ._recorder import Span, make_span, recording

F = TypeVar("F", bound=Callable[..., Any])


class Named(Protocol):
    @property
    def __span_name__(self) -> str: ...


@overload
def span(name: str | Named | None = None, /, *, device: object = None, **args: object) -> Span: ...
@overload
def span(name: F, /, *, device: object = None, **args: object) -> F: ...
@native
def span(name: object = None, /, *, device: object = None, **args: object) -> Any:
    """Time a block or a function. Outside a session it records nothing and costs next to nothing.

    As a decorator, bare or called, it takes the function's `__qualname__` unless given a name. It
    times a coroutine's whole await, and each resumption of a generator. Spans nest within a thread
    or an asyncio task. One that raises is recorded, and counted in `errors`.

    Keyword arguments show in the timeline. With `device="cuda"` the time is the GPU's, on the
    current stream. Inside `torch.compile` a span does nothing, and breaks no graph.

    >>> @span
    ... def load(index):
    ...     return index
    >>> with ProfileSession(quiet=True) as report:
    ...     with span("step", batch=3):
    ...         batch = [load(index) for index in range(4)]
    >>> report.stats["step"].count, report.stats["load"].count
    (1, 4)
    """
    if is_compiling():
        return name if callable(name) else nullcontext()
    return make_span(name, device, args)


@native
def is_recording() -> bool:
    """Whether a span that opened now would be recorded. It is cheap enough to ask on every call.

    >>> is_recording()
    False
    >>> with ProfileSession(quiet=True):
    ...     is_recording()
    True
    """
    return not is_compiling() and recording()


def decorate(function: F, name: str | None, device: str | None, args: dict[str, Any]) -> F:
    from ._decorate import name_of, wrap

    # Each call makes its own span: Dynamo cannot enter one that was made outside its trace.
    if device is not None:
        args = {**args, "device": device}
    name = name_of(function) if name is None else name
    return wrap(function, functools.partial(span, name, **args))
