"""From a target and a name to the library's own function there, or to a `PatchError` with the
reason why it cannot be patched."""

import inspect
import reprlib
import sys
from types import ModuleType
from typing import Any

from .._errors import PatchError
from .._libraries.cpython import is_installed, namespace
from . import install
from .heap import Link, Search
from .members import Member, module_name, stored_member
from .slots import ABSENT, Attribute, Item, Slot, lock

Site = tuple[Member, Slot, str]  # the library's function, its place, and the module that owns that

_IMMUTABLE_TYPE = 1 << 8
_GENERIC = "builtins", "collections"
_references: dict[int, str] = {}


def find_attribute(target: Any, name: str) -> Site:
    base = _unpatched(target, name)
    if isinstance(target, ModuleType) and install.adopt_copies(base.stored):
        base = _unpatched(target, name)
    return base, Attribute.of(target, name), module_name(target)


def _unpatched(target: Any, name: str) -> Member:
    with lock():
        base = stored_member(target, name, Slot.unpatched)
        layers = Attribute.of(target, name).layers
    if base is None:
        stored = layers[0].owner.base.stored if layers else _computed(target, name)
        base = Member.of(target, name, stored, in_class=False)
    if not callable(base.function):
        raise PatchError(f"it is a {type(base.stored).__name__}, not a function or a property")
    if isinstance(target, type):
        if target.__flags__ & _IMMUTABLE_TYPE:
            raise PatchError("Python does not let a built-in type change; patch a subclass")
    elif not Attribute(target, name).member:
        in_class = inspect.getattr_static(type(target), name, None)
        is_special = name.startswith("__") and name.endswith("__") and in_class is not None
        if base.kind == "property" or inspect.isdatadescriptor(in_class) or is_special:
            raise PatchError("Python looks this up on the class, not the instance; patch the class")
        if not hasattr(target, "__dict__"):
            raise PatchError("the instance has no __dict__ to hold a patch; patch the class")
    return base


def _computed(target: Any, name: str) -> Any:
    """An attribute that comes from `__getattr__`, as in a lazy module."""
    if isinstance(target, type) and inspect.getattr_static(type(target), name, None):
        raise PatchError(f"it belongs to the metaclass, {type(target).__qualname__}; patch that")
    try:
        value = getattr(target, name)
    except AttributeError as error:
        import difflib

        close = difflib.get_close_matches(name, dir(target), 1)
        hint = f"; did you mean {close[0]!r}?" if close else ""
        raise PatchError(f"there is no such attribute ({error}){hint}") from error
    if isinstance(target, ModuleType):
        # A lazy module has now stored it, and looking must change nothing. A replacement that it
        # fetched from elsewhere stays, to be undone with that patch.
        with lock():
            if vars(target).get(name) is value and not install.storing(value):
                del vars(target)[name]
    return value


def find_item(registry: Any, key: object, reference: str | None) -> Site:
    kind = type(registry)
    if not (hasattr(kind, "__getitem__") and hasattr(kind, "__setitem__")):
        raise PatchError(f"it is a {kind.__name__}, not a mapping that can be changed")
    slot = Item.of(registry, key)
    if slot.read() is ABSENT:
        known = reprlib.repr(list(registry.keys())) if hasattr(registry, "keys") else "others"
        raise PatchError(f"there is no such entry; the keys are {known}")
    if not slot.layers and install.adopt_copies(slot.read()):
        slot = slot.current()
    original = slot.unpatched()
    if not callable(original):
        raise PatchError(f"it is a {type(original).__name__}, not a function or a class")
    # Cache keys count the patch for the library that owns the registry.
    makers = [str(getattr(each, "__module__", "builtins")) for each in (kind, original)]
    makers = [module for module in makers if module.partition(".")[0] not in _GENERIC]
    module, _, path = (reference or reference_to(registry) or "").partition(":")
    if not is_installed(module):
        module = next(filter(is_installed, makers), module or next(iter(makers), "builtins"))
    name = f"{path or kind.__name__}[{key!r}]"
    return Member(registry, name, original, "function", original), slot, module


def reference_to(registry: object) -> str | None:
    """A `"module:name"` under which a registry can be found, in its own library if possible."""
    module, _, name = _references.get(id(registry), "").partition(":")
    if namespace(sys.modules.get(module)).get(name) is registry:
        return _references[id(registry)]
    # A module joins the end of `sys.modules` when it is complete, so its importers come later.
    order = {module: index for index, module in enumerate(list(sys.modules))}
    link, ranked = Link(registry, None), []
    for chain in Search().chains([link])[link]:
        module, name = chain.module, str(chain).removeprefix(f"{chain.module}.")
        if not chain.is_loose and all(map(str.isidentifier, name.split("."))):
            ranked.append((not is_installed(module), order.get(module, 0), f"{module}:{name}"))
    if not ranked:
        return None
    _references[id(registry)] = best = min(ranked)[-1]
    return best
