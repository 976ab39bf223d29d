"""Functions, classes and modules: their names, their owners, and wrappers to see through."""

import functools
import sys
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

from .._libraries.registry import offered
from .ignore import Ignore, Paths
from .installed import Library, library_named, library_of, library_of_globals
from .own_names import own_place
from .symbols import symbols_of

NATIVE_METHODS = (MethodDescriptorType, WrapperDescriptorType, ClassMethodDescriptorType)
LRU_CACHE = functools._lru_cache_wrapper
_NO_CONSTRUCTOR, _IMMUTABLE_TYPE = 1 << 7, 1 << 8  # Among a class's `__flags__`.
# Each by its module and maker. torch puts its two around `torch.manual_seed`, `torch.jit.trace` and
# more when its compiler loads, which making an optimizer is enough to cause.
_INERT_WRAPPERS = {
    ("reprlib", "recursive_repr"),
    ("dataclasses", "_recursive_repr"),
    ("torch._compile", "_disable_dynamo"),
    ("torch._dynamo.eval_frame", "DisableContext"),
}


class Transparent:
    """A wrapper that returns what `__wrapped__` would: the base of memoized functions."""

    __slots__ = ()
    __wrapped__: Any
    _version: object
    _code: bool  # Whether its code counts.
    _ttl: float | None
    _policy: object  # What it leaves out of the records of its inputs, if anything.
    _ignore: Ignore
    _scope: Paths  # The variables that it ignores, and the mark of its own package.


_CODE = (FunctionType, type, Transparent, LRU_CACHE, *NATIVE_METHODS)


def is_definition(value: Any) -> bool:
    """Tell whether `value` is code, which a plan follows, and not data."""
    cls = type(value)  # Not `isinstance`, which a proxy can answer falsely.
    if cls is BuiltinFunctionType:
        is_bound = not isinstance(owner := value.__self__, ModuleType | None)
        return not is_bound or type(owner).__name__.startswith(("PyCapsule", "pybind11_"))
    if issubclass(cls, ModuleType):
        return not hasattr(cls, "__cache_key__")
    return issubclass(cls, _CODE) or _is_span(value)


def _is_span(value: Any) -> bool:
    is_function = type(value) is FunctionType
    home = value.__globals__.get("__name__") if is_function else type(value).__module__
    return str(home).startswith("underlay_profiling") and hasattr(value, "__wrapped__")


def see_through(definition: Any) -> Any:
    """Return what a wrapper that cannot change a result wraps; `None` for anything else."""
    if isinstance(definition, Transparent | LRU_CACHE) or _is_span(definition):
        return definition.__wrapped__
    if type(definition) is FunctionType:
        maker = definition.__code__.co_qualname.partition(".")[0]
        if (str(definition.__globals__.get("__name__")), maker) in _INERT_WRAPPERS:
            return getattr(definition, "__wrapped__", None)
    return None


def is_opaque(definition: Any) -> bool:
    """Tell whether something is memoized with `code=False`, and so counts by its name."""
    return isinstance(definition, Transparent) and not definition._code


def unwrapped(function: Any) -> Any:
    """Return what is inside all the wrappers that `see_through` knows."""
    while (inner := see_through(function)) is not None:
        function = inner
    return function


def module_name(name: object) -> str:
    """Return a module's name as it is at home: a spawned process calls its script `__mp_main__`."""
    return "__main__" if name == "__mp_main__" else str(name)


def name_of(definition: Any) -> tuple[str, str]:
    """Return the module and the qualified name of any callable, or of a module."""
    if type(definition) is type:  # The class of nearly every object in a key comes this way.
        return module_name(getattr(definition, "__module__", None)), definition.__qualname__
    while isinstance(definition, functools.partial):
        definition = definition.func
    if isinstance(definition, ModuleType):
        return module_name(vars(definition).get("__name__")), ""
    if not isinstance(getattr(definition, "__qualname__", None), str):
        definition = type(definition)
    home = definition.__objclass__ if isinstance(definition, NATIVE_METHODS) else definition
    return module_name(getattr(home, "__module__", None)), definition.__qualname__


def name_in_key(definition: Any) -> tuple[str, str]:
    """Return `name_of(definition)`, but with a module that stays the same if it is underlay's."""
    module, qualname = name = name_of(definition)
    place = "underlay_" in module and qualname and own_place(module, qualname)
    return (place[0], qualname) if place else name


def look_up(module: object, qualname: str) -> Any:
    """Return what a loaded module has under a dotted name, or `None`."""
    found = sys.modules.get(str(module))
    for name in qualname.split("."):
        found = getattr(found, name, None)
    return found


def annotations_of(definition: Any) -> dict[str, Any]:
    """Return a definition's own annotations. A name in them may be undefined, as for typing."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format, get_annotations

        try:
            return get_annotations(definition, format=Format.FORWARDREF)
        except Exception:  # They are evaluated only now, and can raise anything.
            return get_annotations(definition, format=Format.STRING)
    if isinstance(definition, FunctionType):
        return definition.__annotations__
    found = vars(definition).get("__annotations__")
    return found if isinstance(found, dict) else {}


def is_mutable(cls: type) -> bool:
    """Tell whether a class's attributes can be assigned."""
    return not cls.__flags__ & _IMMUTABLE_TYPE


def is_native(cls: type) -> bool:
    """Tell whether a class is compiled, so that its instances hold more than their attributes."""
    new, init = vars(cls).get("__new__"), vars(cls).get("__init__")
    is_own = getattr(new, "__self__", None) is cls or getattr(init, "__objclass__", None) is cls
    # A class statement gives a dict or slots. A class in Rust may have neither, and no constructor.
    is_bare = (
        not (cls.__dictoffset__ or "__slots__" in vars(cls)) or cls.__flags__ & _NO_CONSTRUCTOR
    )
    is_bound = type(init).__name__.startswith(("instancemethod", "nb_"))  # By pybind11 or nanobind.
    return bool(not is_mutable(cls) or is_own or is_bare or is_bound)


def owner_of(definition: Any) -> Library | None:
    """Return the library whose version stands for a definition; `None` if it must be walked."""
    if isinstance(definition, ModuleType):
        return library_of(definition)
    if isinstance(definition, FunctionType):
        return library_of_globals(definition.__globals__)
    module, qualname = name_of(definition)
    library = library_named(module)
    if isinstance(definition, type) and not is_native(definition):
        # `make_dataclass` and the like put their own module's name on the user's class.
        return library if library and look_up(module, qualname) is definition else None
    return library or library_named("builtins")


def is_exported(function: FunctionType) -> bool:
    """Tell whether a library's function is all that its name says, and not one made to order."""
    module, qualname = name_of(function)
    if library_named(module) is None:
        return False
    if qualname == function.__code__.co_qualname and "<" not in qualname:
        return True
    found = (look_up(module, name) for name in (qualname, function.__name__))
    return any(function is getattr(each, "__func__", each) for each in found)


def exported_name(function: FunctionType) -> tuple[object, ...]:
    """Name a library's function. `max_pool1d` and `max_pool2d`, for one, share a `__qualname__`."""
    code = function.__code__
    # Source that was run in a library's namespace, as patches do, is not covered by its version.
    is_generated = code.co_filename.startswith("<") and not code.co_filename.startswith("<frozen")
    place = symbols_of(code).digest if is_generated else code.co_firstlineno
    if own := own_place(*name_of(function)):
        place = own[1]
    return (*name_in_key(function), function.__name__, place)


def holds_users_code(value: Any) -> bool:
    """Tell whether something found in a library was put there by the user."""
    for _ in range(100):  # Wrappers can form a ring.
        cls = type(value)
        if cls in (staticmethod, classmethod, MethodType):
            value = value.__func__
        elif cls in (functools.partial, functools.partialmethod):
            value = value.func
        elif cls is property:
            value = value.fget
        elif (held_code := offered(cls.__module__, "held_code")) and (held := held_code(value)):
            value = held
        elif not callable(value):
            return False
        elif not is_definition(value):
            return cls.__module__ == "unittest.mock" or _is_users(cls)
        elif (inner := see_through(value)) is not None:
            value = inner
        elif _is_users(value):
            return True
        else:
            value = vars(value).get("__wrapped__") if cls is FunctionType else None
    return False


def _is_users(definition: Any) -> bool:
    """Tell the user's code from what a library generated, which has no owner either."""
    if owner_of(definition) is not None:
        return False
    if isinstance(definition, FunctionType):
        generated = definition.__code__.co_filename.startswith("<")
        return not generated or definition.__globals__.get("__name__") in sys.modules
    return library_named(definition.__module__) is None
