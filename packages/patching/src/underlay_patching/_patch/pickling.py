"""Making a request's modules and functions arrive in another process as what they are."""

import copy
import importlib
import inspect
import pickle
import sys
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from .._apply.members import declared
from .._apply.slots import ABSENT, Attribute
from .._apply.targets import reference_to
from .._libraries.cpython import duplicate
from .plans import Request


@dataclass(frozen=True)
class _Made:
    """Unpickles as `function(*args)`."""

    function: Any
    args: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.args


def portable(request: Request) -> Request:
    target = request.target.__name__ if isinstance(request.target, ModuleType) else request.target
    if request.is_item and not isinstance(target, str):  # a copy of the registry would be no use
        target = reference_to(target)
        if target is None:
            raise pickle.PicklingError(
                f"the registry with the entry {request.name!r} is in no module, so another process "
                'cannot find it; pass it to add_item as "module:NAME"'
            )
    sent = copy.copy(request)
    sent.target, sent.variants = target, tuple(map(_portable, request.variants))
    return sent


def _portable(variant: Any) -> Any:
    if isinstance(variant, property):
        return _Made(property, tuple(map(_portable, (variant.fget, variant.fset, variant.fdel))))
    kind, function = declared(variant)
    if kind:
        return _Made(type(variant), (_portable(function),))
    if not (isinstance(variant, FunctionType) and hasattr(variant, "__wrapped__")):
        return variant
    # Pickle goes by name, and `functools.wraps(original)` lends the original's: the worker would
    # replace the original with itself. So go by the name that the function was written under.
    inner: Any = variant
    inspect.unwrap(variant)  # refuses a loop
    while isinstance(inner, FunctionType):
        module, name = inner.__globals__.get("__name__", ""), inner.__code__.co_qualname
        if _lookup(sys.modules.get(module), name) is variant:
            if (module, name) == (variant.__module__, variant.__qualname__):
                return variant
            # The worker of a cluster has another `__main__`.
            cloudpickle = sys.modules.get("cloudpickle") if module == "__main__" else None
            return _Made(
                _find, (module, name, cloudpickle and cloudpickle.dumps(duplicate(variant)))
            )
        inner = getattr(inner, "__wrapped__", None)
    return duplicate(variant)  # cloudpickle sends it whole, and pickle says that it cannot


def _lookup(found: object, qualname: str) -> object:
    """What was defined under a name, even if a patch is there now."""
    for name in qualname.split("."):
        found = declared(Attribute.of(found, name).unpatched())[1]
    return found


def _find(module: str, qualname: str, whole: bytes | None) -> object:
    found = _lookup(importlib.import_module(module), qualname)
    if found is not ABSENT:
        return found
    if whole is None:
        raise pickle.UnpicklingError(f"this process has no replacement {module}:{qualname}")
    return pickle.loads(whole)
