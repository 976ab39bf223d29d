"""`span` and `counter`, and asking whether they record."""

import functools
from contextlib import nullcontext
from importlib import import_module
from typing import Any, Protocol, SupportsFloat, overload

from .dynamo import F, is_compiling, native
from .layout import COUNTER
from .process_tree import process_tree
from .recorder import Span, add_point, callbacks, make_span, recording, recording_automatically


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


@native
def is_automatic() -> bool:
    """Whether a session that takes automatic spans is recording."""
    return not is_compiling() and recording_automatically()


def decorate(function: F, name: str | None, device: str | None, args: dict[str, Any]) -> F:
    from .decorate import name_of, wrap

    # Each call makes its own span: Dynamo cannot enter one that was made outside its trace.
    if device is not None:
        args = {**args, "device": device}
    name = name_of(function) if name is None else name
    return wrap(function, functools.partial(span, name, **args))


def counter(name: str, value: SupportsFloat) -> None:
    """Record a number at this instant, which the timeline plots.

    A tensor of one element will do. It is read only while recording, as reading waits for its GPU.

    >>> with ProfileSession(quiet=True):
    ...     counter("loss", 0.25)
    """
    if is_compiling():
        return
    if not hasattr(value, "__float__"):
        raise TypeError(f"counter {name!r} expected a number, but got {type(value).__name__}")
    if recording():
        # float() warns about a tensor that needs a gradient, as a loss does.
        add_point(COUNTER, name, float(value.detach() if hasattr(value, "detach") else value))


@functools.cache
def _device_timers() -> Any:
    return import_module("underlay_profiling._libraries.cuda")


callbacks.update(sync=lambda: process_tree().sync(), decorate=decorate, device=_device_timers)
