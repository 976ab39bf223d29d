"""JAX: its jitted functions, and the switches that change what it computes.

The private attributes are those of JAX 0.10. Without one, a jitted function has no key.
"""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from .protocol import COMPILED, Describer, Fields, Noise, named, words

# Each keeps its trace of a function for as long as that function lives, whoever calls it next.
TRACERS = words("jit pmap checkpoint remat scan cond switch while_loop fori_loop")

_SWITCHES = {
    "jax_enable_x64": False,
    "jax_default_matmul_precision": None,
    "jax_default_prng_impl": "threefry2x32",
    "jax_threefry_partitionable": True,
}
_OPTIONS = "static_argnums static_argnames donate_argnums donate_argnames compiler_options_kvs"


def modes(_is_users: Callable[[type], bool]) -> dict[str, Any]:
    """Return the switches that are not as JAX starts."""
    config = getattr(sys.modules["jax"], "config", None)  # It may still be being imported.
    now = {name: getattr(config, name, default) for name, default in _SWITCHES.items()}
    return {name: str(value) for name, value in now.items() if value != _SWITCHES[name]}


def _jitted(function: Any) -> Fields:
    fields = {name: getattr(function._jit_info, name) for name in _OPTIONS.split()}
    home = str(getattr(function._fun, "__module__", ""))
    if home.startswith("jax.") and not isinstance(function._fun, partial):
        return {"__wrapped__": function._fun, **fields}  # As most of `jax.numpy` is.
    return {"__wrapped__": function._fun, **fields, COMPILED: function._cache_size()}


DESCRIBERS: dict[str, Describer] = {
    "jaxlib.PjitFunction": _jitted,
    "jaxlib.Device": named("platform", "id"),
}

NOISE: Noise = {
    "jaxlib.PjitFunction": {
        "_fun __name__ __qualname__ __type_params__": "the function, which counts as `__wrapped__`",
        "_jit_info": "its options count by name, and the rest is the place of its source",
    },
}


def tracing(arguments: Iterable[Any]) -> str | None:
    """Name the transformation that is following one of a call's arguments, if any is."""
    jax: Any = sys.modules["jax"]
    if not hasattr(jax, "tree") or not hasattr(jax, "core"):  # It is still being imported.
        return None
    if getattr(sys.modules.get("jax._src.core"), "trace_state_clean", bool)():
        return None  # Without this name, every call's arguments are searched.
    try:
        leaves = jax.tree.leaves(arguments)
    except Exception:  # Such as a dict whose keys cannot be sorted, which JAX did not make.
        leaves = arguments
    is_traced = any(issubclass(cls, jax.core.Tracer) for cls in set(map(type, leaves)))
    return "jax.jit, jax.grad or another transformation" if is_traced else None
