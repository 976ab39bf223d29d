"""Running a function so that the program is afterwards as it was.

Objects stay where they are, as hooks and closures refer to them. For the length of the run, each
tensor and array in them is exchanged for a copy; then every container gets its contents back.
"""

import contextlib
import contextvars
import copy
import functools
import io
import random
import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from enum import Enum
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, Literal

from .._apply.dependencies import mentions
from .._apply.slots import ABSENT, Attribute, Cell, Item, Slot
from .._libraries import torch
from .._libraries.cpython import is_installed, namespace
from .._libraries.registry import loaded

_MAX_OBJECTS = 1_000_000
_MAX_PATH = 300
ATOMS = frozenset({str, bytes, int, float, complex, bool, type(None)})
# Any other class of the standard library is a lock, a queue, a logger or the like, which other
# threads may be using.
_DATA = {"abc", "argparse", "builtins", "collections", "contextlib", "functools", "types", "typing"}


@functools.lru_cache(maxsize=4096)
def treatment(kind: Any) -> Literal["enter", "copy", "leave"]:
    """Whether the objects of a class are restored in place, copied whole, or left alone."""
    homes = {str(base.__module__).partition(".")[0] for base in kind.__mro__}
    if issubclass(kind, (type, ModuleType, Enum)) or any(h.startswith("underlay") for h in homes):
        return "leave"
    is_shared = homes & sys.stdlib_module_names - _DATA
    is_value = hasattr(kind, "__deepcopy__") or hasattr(kind, "__array_interface__")
    if (is_value and not hasattr(kind, "forward")) or kind is bytearray:
        return "leave" if is_shared and kind.__hash__ is not None else "copy"
    return "leave" if is_shared else "enter"


def attributes(value: object) -> list[Slot]:
    """An object's `__slots__`; its `__dict__` is handled as a dict."""
    classes = [vars(cls) for cls in type(value).__mro__ if "__slots__" in vars(cls)]
    names = [k for space in classes for k, v in space.items() if type(v) is MemberDescriptorType]
    return [Attribute(value, name) for name in names]


class Sandbox(contextlib.ExitStack[None]):
    """Leaving it undoes whatever was done to the values given to `enter`, and to what they reach.

    Attributes:
        copies: The copy of each tensor and array, and the real one, by its path from a root.
        leaves: The tensors that receive the gradients of those copies, by the same paths.
        entered: The ids of the objects that are restored in place.
    """

    def __init__(self, widen: int = 0) -> None:
        super().__init__()
        self.copies: dict[str, tuple[Any, Any]] = {}
        self.leaves: dict[str, Any] = {}
        self.entered: set[int] = set()
        self._widen, self._libraries = widen, loaded()
        self._seen: dict[int, tuple[Any, Any]] = {}
        self._pending: deque[tuple[Any, str, bool]] = deque()
        self.callback(random.setstate, random.getstate())
        for library in self._libraries:
            for generator in library.global_generators():
                self.callback(library.rewinder(generator))

    def enter(self, value: Any, path: str) -> Any:
        """What to use in place of a value."""
        substitute = self._substitute(value, path, far=False)
        while self._pending:
            self._enter(*self._pending.popleft())
        return substitute

    def _substitute(self, value: Any, path: str, far: bool) -> Any:
        """`far` is true beyond the functions' own helpers, where no library's code is followed."""
        if type(value) in ATOMS or value is ABSENT:
            return value
        if id(value) not in self._seen:
            if len(self._seen) > _MAX_OBJECTS:
                raise ValueError(f"its arguments refer to more than {_MAX_OBJECTS:,} objects")
            self._seen[id(value)] = value, self._made(value, path[-_MAX_PATH:], far)
        return self._seen[id(value)][1]

    def _made(self, value: Any, path: str, far: bool) -> Any:
        kind: Any = type(value)
        for library in self._libraries:
            if library.is_array(value):
                made, leaf = library.copied(value, self._widen)
                self.copies[path] = made, value
                self.leaves |= {} if leaf is None else {path: leaf}
                self._seen[id(value)] = value, made
                for name, held in namespace(value).items():  # such as Megatron's `main_grad`
                    namespace(made)[name] = self._substitute(held, f"{path}.{name}", far)
                return made
            if kind is not ModuleType and (rewind := library.rewinder(value)):
                self.callback(rewind)
                return value
        if issubclass(kind, tuple):
            items = [self._substitute(v, f"{path}[{i}]", far) for i, v in enumerate(value)]
            if _same(items, value):
                return value
            return kind._make(items) if hasattr(kind, "_make") else kind(items)
        if issubclass(kind, random.Random) and kind is not random.SystemRandom:
            self.callback(value.setstate, value.getstate())
        elif kind in (io.StringIO, io.BytesIO) and not value.closed:
            self.callback(value.__setstate__, value.__getstate__())
        elif kind is contextvars.ContextVar:
            self._substitute(value.get(None), path, far=True)
        elif kind.__module__ in ("builtins", "itertools") and hasattr(kind, "__next__"):
            return _replayed(value)
        elif treatment(kind) == "copy":
            with contextlib.suppress(Exception):
                return copy.deepcopy(value)
        elif treatment(kind) == "enter" and not _is_store(value, path):
            self._pending.append((value, path, far))
        return torch.wider(value, self._widen)

    def _enter(self, value: Any, path: str, far: bool) -> None:
        kind = type(value)
        self.entered.add(id(value))
        self.callback(_set_class, value, kind)  # a lazy module changes its own at its first call
        if kind is FunctionType:
            return self._enter_function(value, far)
        if kind is MethodType:
            self._substitute(value.__self__, path, far)
            self._substitute(value.__func__, path, far)
            return None
        if issubclass(kind, functools.partial):
            self._substitute((value.func, value.args, value.keywords), path, far)
        elif issubclass(kind, dict):
            self._enter_dict(value, lambda key: f"{path}[{short(key)}]", far)
        elif base := next((base for base in (list, deque, set) if issubclass(kind, base)), None):
            saved = list(base.__iter__(value))
            self.callback(_refill, value, base, saved)
            if not ATOMS.issuperset(map(type, saved)):
                fresh = [self._substitute(v, f"{path}[{i}]", far) for i, v in enumerate(saved)]
                _refill(value, base, fresh)
        elif callable(value):
            for name in "__call__", "forward":
                self._substitute(getattr(kind, name, None), path, far)
        if hasattr(kind, "__dictoffset__") and kind.__dictoffset__:
            self._enter_dict(namespace(value), lambda key: f"{path}.{key}", far)
        for slot in attributes(value):
            self._exchange(slot, f"{path}.{slot.key}", far)
        return None

    def _enter_dict(self, table: dict[Any, Any], path: Callable[[Any], str], far: bool) -> None:
        base: Any = OrderedDict if isinstance(table, OrderedDict) else dict
        saved = dict(base.items(table))
        self.callback(_reset, table, base, saved)
        fresh: dict[Any, Any] = {}
        for key, held in saved.items():
            is_tensor = torch.is_array(key)  # as in an optimizer's state
            name = path(len(fresh) if is_tensor else key)
            key = self._substitute(key, f"{name}.key", far) if is_tensor else key
            fresh[key] = self._substitute(held, name, far)
        _reset(table, base, fresh)

    def _enter_function(self, function: FunctionType, far: bool) -> None:
        """Its closure, its defaults and the globals that it names."""
        code, space = function.__code__, function.__globals__
        home = space.get("__name__")
        if str(home).startswith("underlay") or (far and is_installed(home)):
            return
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._exchange(Cell(cell, None), f"{name} in {code.co_qualname}", far)
        self._substitute((function.__defaults__, function.__kwdefaults__), code.co_qualname, True)
        names = sorted(mentions(code)[0])
        spaces = [space]
        for each in spaces:
            for name in filter(each.__contains__, names):
                held, owner = each[name], each.get("__name__")
                if type(held) is ModuleType and not is_installed(held.__name__):
                    spaces += [vars(held)] * all(vars(held) is not other for other in spaces)
                is_helper = type(held) is FunctionType and held.__globals__ is space
                self._exchange(Item(each, name), f"{owner}.{name}", far or not is_helper)

    def _exchange(self, slot: Slot, path: str, far: bool) -> None:
        saved = slot.read()
        self.callback(_put, slot, saved)
        _put(slot, self._substitute(saved, path, far))


def short(key: object) -> str:
    """A key as it stands in a path."""
    is_value = type(key) in ATOMS or type(key).__hash__ is not object.__hash__
    return repr(key) if is_value else f"<{id(key):#x}>"


def _is_store(value: object, path: str) -> bool:
    """Data that a call can only read: a data set, or the weights that a hook has offloaded."""
    is_read_only = issubclass(type(value), Mapping) and not issubclass(type(value), MutableMapping)
    return torch.is_data_source(value) or (is_read_only and path.count(".") > 1)


def _replayed(iterator: Any) -> Iterator[Any]:
    try:
        twin = copy.deepcopy(iterator)
    except TypeError:
        raise TypeError(f"a {type(iterator).__name__} cannot be read by both versions") from None
    yield from twin


def _same(left: Any, right: Any) -> bool:
    return list(map(id, left)) == list(map(id, right))


def _set_class(value: object, kind: type) -> None:
    if type(value) is not kind:
        object.__setattr__(value, "__class__", kind)


def _put(slot: Slot, value: Any) -> None:
    if slot.read() is not value:
        slot.write(value)


def _refill(container: Any, base: Any, items: list[Any]) -> None:
    if not _same(base.__iter__(container), items):
        base.clear(container)
        (base.update if base is set else base.extend)(container, items)


def _reset(table: Any, base: Any, entries: dict[Any, Any]) -> None:
    if not _same(base.keys(table), entries):
        base.clear(table)
    for key, value in entries.items():
        if dict.get(table, key, ABSENT) is not value:
            base.__setitem__(table, key, value)
