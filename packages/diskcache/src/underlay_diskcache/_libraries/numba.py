"""numba's jitted functions: the Python function and the options, not what has been compiled.

The private attributes are those of numba 0.68. Without one, the function has no key.
"""

from typing import Any

from .protocol import COMPILED, Describer, Fields, named


def _dispatcher(function: Any) -> Fields:
    return {
        "py_func": function.py_func,
        "targetoptions": function.targetoptions,
        "locals": {name: str(kind) for name, kind in function.locals.items()},
        # Signatures that were given decide what arguments are cast to.
        "signatures": None if function._can_compile else list(map(str, function.signatures)),
        COMPILED: len(function.signatures),
    }


def _vectorized(ufunc: Any) -> Fields:
    dispatcher = getattr(ufunc, "_dispatcher", None) or ufunc.gufunc_builder.nb_func
    return {
        "py_func": dispatcher.py_func,
        "targetoptions": dispatcher.targetoptions,
        "<layout>": getattr(getattr(ufunc, "gufunc_builder", None), "signature", None),
        "types": ufunc.types if ufunc._frozen else None,
        COMPILED: len(dispatcher.overloads),
    }


DESCRIBERS: dict[str, Describer] = {
    "numba.Dispatcher": _dispatcher,
    "numba.DUFunc numba.GUFunc": _vectorized,
    "numba.Type": named("name"),
    # The name of a jitted class's type holds an address.
    "numba.ClassType": named("struct", "jit_methods", "jit_props", "jit_static_methods"),
    "numba.List": lambda items: {"<items>": list(items), "type": str(items._list_type)},
    "numba.Dict": lambda items: {"<items>": dict(items), "type": str(items._dict_type)},
}
