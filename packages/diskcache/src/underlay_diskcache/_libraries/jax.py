"""JAX."""

import sys
from collections.abc import Iterable
from typing import Any


def tracing(arguments: Iterable[Any]) -> str | None:
    """Name the transformation that is following one of a call's arguments, if any is."""
    jax: Any = sys.modules["jax"]
    if not hasattr(jax, "tree") or not hasattr(jax, "core"):  # It is still being imported.
        return None
    try:
        leaves = jax.tree.leaves(arguments)
    except Exception:  # Such as a dict whose keys cannot be sorted, which JAX did not make.
        leaves = arguments
    is_traced = any(issubclass(cls, jax.core.Tracer) for cls in set(map(type, leaves)))
    return "jax.jit, jax.grad or another transformation" if is_traced else None
