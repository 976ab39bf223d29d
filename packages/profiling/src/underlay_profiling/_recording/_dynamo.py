"""Staying out of `torch.compile`'s way, without ever importing torch."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ._recorder import call_natively

F = TypeVar("F", bound=Callable[..., Any])


def is_compiling() -> bool:
    """Whether Dynamo is tracing this call."""
    torch = sys.modules.get("torch")
    return hasattr(torch, "compiler") and bool(cast(Any, torch).compiler.is_dynamo_compiling())


def native(function: F) -> F:
    """A callable that is C to the interpreter and `function` to Dynamo, which cannot trace C.

    It is a class: the interpreter calls a class through its `tp_vectorcall` slot, while Dynamo
    reads its `__new__`. So ordinary calls pay nothing to ask whether torch is compiling.
    """

    def __new__(cls: type, /, *args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    __new__.__wrapped__ = function  # type: ignore[attr-defined]
    namespace = {"__new__": __new__, "__doc__": function.__doc__, "__module__": function.__module__}
    cls = type(function.__name__, (), namespace)
    call_natively(cls)
    return cast(F, cls)
