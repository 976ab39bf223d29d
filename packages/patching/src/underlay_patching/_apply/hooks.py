"""The copies of a method that hooks keep on an instance, as accelerate's `_old_forward` is."""

import functools
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any

from .._libraries import torch
from .._libraries.cpython import is_installed, namespace
from .dependencies import mentions
from .slots import Argument, Cell, Item, Journal, Slot

_MAX_DEPTH = 12


def unbound(value: Any) -> Any:
    return value.__func__ if type(value) is MethodType else value


def rebind(journal: Journal, slot: Slot, function: Any) -> None:
    """Store a function as the slot's value is stored: bound to the same object, or bare."""
    held = slot.read()
    journal.write(
        slot, MethodType(function, held.__self__) if type(held) is MethodType else function
    )


def hook_slots(
    instance: object, name: str, wanted: int, package: str, is_users: Callable[[str], bool]
) -> list[Slot]:
    """Where an instance and the wrappers round its attribute `name` keep the function whose id is
    `wanted`. What the user saved in a closure, or under a name that no hook uses, is left out."""
    space, names = namespace(instance), {name}

    def holds(value: Any) -> bool:
        is_bound_to_another = type(value) is MethodType and value.__self__ is not instance
        return id(value) == wanted or (id(unbound(value)) == wanted and not is_bound_to_another)

    def within(value: Any) -> Iterator[Slot]:
        value = unbound(value)
        if issubclass(type(value), functools.partial):
            yield from (Argument(value, key) for key in ("func", *range(len(value.args))))
            yield from (Item(value.keywords, key) for key in value.keywords)
        elif type(value) is FunctionType:
            used = (mentions(value.__code__)[1] & space.keys()) - names
            names.update(used)
            yield from (Item(space, key) for key in used)
            if not is_users(str(value.__globals__.get("__name__"))):
                yield from (Cell(cell, None) for cell in value.__closure__ or ())
        elif torch.is_module(value) or is_users(str(type(value).__module__)):
            return
        if type(value).__module__ != "builtins" or type(value) is FunctionType:
            stored = {} if issubclass(type(value), type) else namespace(value)
            yield from (
                Item(stored, key) for key, v in stored.items() if namespace(v) or callable(v)
            )

    found: list[Slot] = []
    level: list[Slot] = [Item(space, name)] if name in space else []
    seen = {id(instance)}
    for _ in range(_MAX_DEPTH):
        found += [slot for slot in level if holds(slot.read())]
        values = {id(v): v for slot in level if not holds(v := slot.read())}
        level = [slot for key, v in values.items() if key not in seen for slot in within(v)]
        seen |= values.keys()
    for key in [key for key, value in space.items() if holds(value) and key not in names]:
        is_hooks = name in space and key.startswith("_")
        if is_hooks or library_uses(type(instance), key, package):
            found.append(Item(space, key))
    return found


def library_uses(cls: type, attribute: str, package: str) -> bool:
    """Whether a library's own method keeps it, as in `self._impl = self.forward_native`."""
    return any(
        attribute in member.__code__.co_names
        for base in cls.__mro__
        if base.__module__.partition(".")[0] == package or is_installed(base.__module__)
        for member in vars(base).values()
        if type(member) is FunctionType
    )
