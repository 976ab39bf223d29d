"""The places that hold a function, the layers of patches on each, and changing them atomically."""

import contextlib
import functools
import os
import threading
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass
from types import MemberDescriptorType
from typing import Any, Self, TypeVar

from .._errors import warn
from .._libraries import torch
from .._libraries.cpython import namespace

_T = TypeVar("_T")
ABSENT: Any = object()
Place = tuple[int, Any]  # the id of the object that refers to a value directly, and the key there

# Never import while holding it: a module that patches as it is imported
# takes the import lock first and this one second.
_lock = threading.RLock()
_patched: dict[Place, "Slot"] = {}


@functools.cache
def lock() -> threading.RLock:
    if hasattr(os, "register_at_fork"):  # or a child could inherit it held, by no thread of its own
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )
    return _lock


class Journal(list[Callable[[], object]]):
    """One transaction: for each change that it has made, a step that takes the change back.

    It is empty until the transaction begins, and again once that has been rolled back.
    """

    def write(self, slot: "Slot", value: Any) -> None:
        self.append(functools.partial(slot.write, slot.read()))
        slot.write(value)

    def put(self, table: dict[Any, Any], key: object, value: Any) -> None:
        self.write(Item(table, key), value)

    def assign(self, owner: object, **values: Any) -> None:
        for name, value in values.items():
            self.append(functools.partial(setattr, owner, name, getattr(owner, name)))
            setattr(owner, name, value)

    def commit(self, change: Callable[[Self], _T]) -> _T:
        """Make all of a change or none of it, wherever an error or an interrupt lands."""
        with lock():
            try:
                return change(self)
            except BaseException:
                while self:
                    # Every step can be repeated, so a second Ctrl-C only delays this.
                    with contextlib.suppress(KeyboardInterrupt):
                        with contextlib.suppress(Exception):  # the change itself was refused
                            self[-1]()
                        self.pop()
                raise

    def insist(self, undo: Callable[[Self], list[str]]) -> bool:
        """Commit an undoing once, even if Ctrl-C interrupts it. It returns a warning for each
        thing that had to stay, and this whether there was none."""
        try:
            warnings = [] if self else self.commit(undo)
        except BaseException as error:
            if not (self or isinstance(error, Exception)):
                self.commit(undo)
            raise
        for message in warnings:
            warn(message)
        return not warnings


@dataclass(eq=False, slots=True)
class Layer:
    owner: Any
    value: Any
    beneath: Any  # what the slot held before; ABSENT if it was inherited or computed


class Slot:
    """One place that holds a value, read and written as stored: no descriptor or hook runs."""

    layers: tuple[Layer, ...] = ()

    def __init__(self, owner: Any, key: Any) -> None:
        self.owner, self.key = owner, key

    @classmethod
    def of(cls, owner: Any, key: Any) -> "Slot":
        return _patched.get((id(owner), key)) or cls(owner, key)

    def current(self) -> "Slot":
        """This place with its layers, which it may have gained since it was found."""
        return self.of(self.owner, self.key)

    @property
    def place(self) -> Place:
        return id(self.owner), self.key

    def read(self) -> Any:
        raise NotImplementedError

    def write(self, value: Any) -> None:
        raise NotImplementedError

    def unpatched(self) -> Any:
        """What is stored beneath all our layers, or someone else's change if that came later."""
        value = self.read()
        for layer in self.layers[::-1]:
            if layer.value is value:
                value = layer.beneath
        return value

    def index(self, owner: object) -> int:
        return [layer.owner for layer in self.layers].index(owner)

    def stack(self) -> list[Any]:
        """The value beneath each layer, and at last the one on top."""
        return [*(layer.beneath for layer in self.layers), self.read()]

    def depth_of(self, value: object) -> int | None:
        """How many layers cover `value`, if it is here."""
        return next((depth for depth, held in enumerate(self.stack()[::-1]) if held is value), None)

    def push(self, journal: Journal, owner: object, value: Any, depth: int) -> None:
        """Add a layer, beneath the `depth` that are uppermost."""
        index = len(self.layers) - depth
        layer = Layer(owner, value, self.stack()[index])
        self._store(journal, index, value)
        self.record(journal, (*self.layers[:index], layer, *self.layers[index:]))

    def remove(self, journal: Journal, owner: object) -> bool:
        """Take a layer out from any depth. False if someone else's change covers it, and stays."""
        index = self.index(owner)
        layer = self.layers[index]
        if is_intact := layer.value is self.stack()[index + 1]:
            self._store(journal, index + 1, layer.beneath)
        self.record(journal, self.layers[:index] + self.layers[index + 1 :])
        return is_intact

    def _store(self, journal: Journal, index: int, value: Any) -> None:
        """Change one value of the `stack`."""
        if index < len(self.layers):
            journal.assign(self.layers[index], beneath=value)
        else:
            journal.write(self, value)

    def record(self, journal: Journal, layers: tuple[Layer, ...]) -> None:
        journal.assign(self, layers=layers)
        journal.put(_patched, (id(self.owner), self.key), self if layers else ABSENT)


class Attribute(Slot):
    """An attribute of a module, a class or an instance."""

    def __init__(self, owner: Any, key: str) -> None:
        super().__init__(owner, key)
        self._child = torch.children(owner).get(key)
        member = next((vars(cls)[key] for cls in type(owner).__mro__ if key in vars(cls)), None)
        self.member = member if isinstance(member, MemberDescriptorType) else None  # of `__slots__`

    @property
    def place(self) -> Place:
        return id(namespace(self.owner)), self.key

    def read(self) -> Any:
        if self.member:
            return getattr(self.owner, self.key, ABSENT)
        stored = namespace(self.owner).get(self.key, ABSENT)
        return torch.children(self.owner).get(self.key, ABSENT) if stored is ABSENT else stored

    def write(self, value: Any) -> None:
        owner, name = self.owner, self.key
        if self._child is not None:
            # A module takes the child's place, so that `.to()` and `.parameters()` reach it.
            # A function only hides the child, whose weights stay in the state dict.
            is_child = torch.is_module(value)
            torch.children(owner)[name] = value if is_child else self._child
            value = ABSENT if is_child else value
        if self.member:
            self.member.__delete__(owner) if value is ABSENT else self.member.__set__(owner, value)
        elif isinstance(owner, type):
            delattr(owner, name) if value is ABSENT else setattr(owner, name, value)
        else:
            Item(vars(owner), name).write(value)


class Item(Slot):
    """An entry of a dict, a list or any other registry."""

    _inherited = ABSENT

    def read(self) -> Any:
        if isinstance(self.owner, dict):  # a subclass may build an object from what it stores
            return dict.get(self.owner, self.key, ABSENT)
        try:
            return self.owner[self.key]
        except LookupError:
            return ABSENT

    def write(self, value: Any) -> None:
        owner, key, before = self.owner, self.key, self.read()
        if value is ABSENT or value is self._inherited:
            self._inherited = ABSENT
            with contextlib.suppress(KeyError):
                del owner[key]
            if value is ABSENT or self.read() is not ABSENT:
                return
        elif type(owner) not in (dict, list) and not self.layers and _inherits(owner, key):
            self._inherited = before
        owner[key] = value


def _inherits(registry: object, key: object) -> bool:
    """Whether an entry comes from a shared table that an assignment would only hide, as in a
    `ChainMap` and in transformers' interfaces. Such an assignment is undone by deleting it."""
    stored = registry.maps[:1] if isinstance(registry, ChainMap) else namespace(registry).values()
    tables = [each for each in stored if type(each) is dict]
    return bool(tables) and not isinstance(registry, dict) and all(key not in t for t in tables)


class Default(Slot):
    """The default of a function's positional parameter."""

    @property
    def place(self) -> Place:
        return id(self.owner.__defaults__), self.key

    def read(self) -> Any:
        return Item(self.owner.__defaults__ or (), self.key).read()

    def write(self, value: Any) -> None:
        defaults = list(self.owner.__defaults__)
        defaults[self.key] = value
        self.owner.__defaults__ = tuple(defaults)


class Argument(Slot):
    """A positional argument of a `functools.partial`, or under the key "func" its function."""

    @property
    def place(self) -> Place:
        return id(self.owner if self.key == "func" else self.owner.args), self.key

    def read(self) -> Any:
        return self.owner.func if self.key == "func" else self.owner.args[self.key]

    def write(self, value: Any) -> None:
        partial = self.owner
        parts = {"func": partial.func, **dict(enumerate(partial.args)), self.key: value}
        function, *args = parts.values()
        # In place, as pickle fills one in, so that everything that holds the partial follows.
        partial.__setstate__((function, tuple(args), partial.keywords, vars(partial)))


class Cell(Slot):
    """A variable of a closure."""

    def read(self) -> Any:
        try:
            return self.owner.cell_contents
        except ValueError:  # not assigned yet
            return ABSENT

    def write(self, value: Any) -> None:
        if value is ABSENT:
            del self.owner.cell_contents
        else:
            self.owner.cell_contents = value
