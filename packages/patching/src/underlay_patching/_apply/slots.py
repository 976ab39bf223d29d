"""The stack of patches on one attribute, and the lock that guards them all."""

import functools
import inspect
import os
import threading
from dataclasses import dataclass
from types import MemberDescriptorType
from typing import Any

from .._libraries import torch

ABSENT: Any = object()

# Never import while holding it: a module that patches as it is imported
# takes the import lock first and this one second.
_lock = threading.RLock()
_stacks: dict[tuple[int, str], "Stack"] = {}


@functools.cache
def lock() -> threading.RLock:
    if hasattr(os, "register_at_fork"):  # or a child could inherit it held, by no thread of its own
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )
    return _lock


@dataclass(eq=False)
class Layer:
    owner: object
    value: Any
    beneath: Any  # what the attribute held before; ABSENT if it was inherited or computed
    base: Any  # the library's own, which a layer hides from `getattr`


def is_replacement(value: object) -> bool:
    return any(layer.value is value for stack in _stacks.values() for layer in stack.layers)


class Stack:
    """One attribute of one object, read and written as stored: no descriptor or hook runs."""

    def __init__(self, target: Any, name: str) -> None:
        self.target, self.name = target, name
        self.layers: list[Layer] = []
        self._child = torch.children(target).get(name)
        slot = inspect.getattr_static(type(target), name, None)
        self.slot = slot if isinstance(slot, MemberDescriptorType) else None

    @staticmethod
    def of(target: object, name: str) -> "Stack":
        return _stacks.get((id(target), name)) or Stack(target, name)

    def read(self) -> Any:
        if self.slot:
            return getattr(self.target, self.name, ABSENT)
        stored = getattr(self.target, "__dict__", {}).get(self.name, ABSENT)
        return torch.children(self.target).get(self.name, ABSENT) if stored is ABSENT else stored

    def _write(self, value: Any) -> None:
        target, name = self.target, self.name
        if self._child is not None:
            # A module takes the child's place, so that `.to()` and `.parameters()` reach it.
            # A function only hides the child, whose weights stay in the state dict.
            is_child = torch.is_module(value)
            torch.children(target)[name] = value if is_child else self._child
            value = ABSENT if is_child else value
        if self.slot:
            self.slot.__set__(target, value)
        elif isinstance(target, type) and value is ABSENT:
            delattr(target, name)
        elif isinstance(target, type):
            setattr(target, name, value)
        elif value is ABSENT:
            vars(target).pop(name, None)
        else:
            vars(target)[name] = value

    def unpatched(self) -> Any:
        """What is stored beneath all our layers, or someone else's change if that came later."""
        value = self.read()
        for layer in self.layers[::-1]:
            if layer.value is value:
                value = layer.beneath
        return value

    def layer_of(self, owner: object) -> Layer:
        return next(layer for layer in self.layers if layer.owner is owner)

    def depth_of(self, value: object) -> int | None:
        """How many layers cover `value`, if it is here."""
        held = [self.read(), *(layer.beneath for layer in reversed(self.layers))]
        return next((depth for depth, each in enumerate(held) if each is value), None)

    def push(self, owner: object, value: Any, base: Any, depth: int = 0) -> None:
        """Add a layer, beneath the `depth` that are uppermost."""
        if depth:
            above = self.layers[-depth]
            self.layers.insert(-depth, Layer(owner, value, above.beneath, base))
            above.beneath = value
        else:
            layer = Layer(owner, value, self.read(), base)
            self._write(value)
            self.record(layer)

    def record(self, layer: Layer) -> None:
        self.layers.append(layer)
        _stacks[id(self.target), self.name] = self

    def remove(self, owner: object) -> bool:
        """Take a layer out from any depth. False if someone else's change covers it, and stays."""
        layer = self.layer_of(owner)
        index = self.layers.index(layer)
        if above := self.layers[index + 1 : index + 2]:
            if intact := above[0].beneath is layer.value:
                above[0].beneath = layer.beneath
        elif intact := self.read() is layer.value:
            self._write(layer.beneath)
        del self.layers[index]
        if not self.layers:
            del _stacks[id(self.target), self.name]
        return intact
