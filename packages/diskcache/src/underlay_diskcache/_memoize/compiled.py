"""A memoized call from code under `torch.compile`, which must not trace the cache's own code.

These functions are marked as `torch.compiler` would mark them, which takes no import of torch.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .._libraries.registry import offered

COMPILER = "torch._dynamo"  # Nothing is compiled until this has been imported.

_compiler: Any = None


def compiling() -> str | None:
    """Return `"break"` to call outside the graph, `"inline"` to run uncached in it, or `None`."""
    global _compiler
    if _compiler is None:
        with suppress(AttributeError, TypeError):  # Another thread is still importing it.
            _compiler = offered("torch", "load_compiler")()
    return _compiler and _compiler.compiling()  # type: ignore[no-any-return]


def outside_graph(work: Callable[[], Any]) -> Any:
    """Break the graph, and do `work` with the compiler off."""
    return _compiler.uncompiled(work)


vars(compiling)["_dynamo_marked_constant"] = True
vars(outside_graph)["_torchdynamo_disable"] = True
