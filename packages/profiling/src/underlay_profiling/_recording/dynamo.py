"""Staying out of `torch.compile`'s way, without ever importing torch."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .recorder import Native, Span

F = TypeVar("F", bound=Callable[..., Any])


def is_compiling() -> bool:
    """Whether Dynamo is tracing this call."""
    torch = sys.modules.get("torch")
    return hasattr(torch, "compiler") and bool(cast(Any, torch).compiler.is_dynamo_compiling())


def native(function: F) -> F:
    """A callable that is C to the interpreter and `function` to Dynamo, which cannot trace C.

    The interpreter calls an object through its class's `tp_vectorcall` slot, while Dynamo reads the
    class's `__call__`. So ordinary calls pay nothing to ask whether torch is compiling.
    """

    class Function(Native):
        def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        # `span` has been a class, and programs use it as one in checks and annotations.
        def __instancecheck__(self, value: object) -> bool:
            return isinstance(value, Span)

        def __or__(self, other: Any) -> Any:
            return Span | other

        __ror__ = __or__

        def __reduce__(self) -> str:
            return function.__name__

        def __repr__(self) -> str:
            return f"<function {function.__name__}>"

    return cast(F, functools.update_wrapper(Function(function.__name__), function))
