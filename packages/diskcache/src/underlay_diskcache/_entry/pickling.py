"""A value as a pickle and a list of arrays, which stay where they are in memory."""

import pickle
import sys
from collections import OrderedDict
from contextlib import suppress
from functools import lru_cache
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from .._libraries.protocol import Array
from .._libraries.registry import hook_for
from .._runtime.scope import Scope, current_scope
from ._builders import PLAIN, Replay, build

_Recipe = Array | tuple[Any, ...] | None

ATOMS = frozenset([type(None), bool, int, float, str])
_PROTOCOL = 5
_PLACEHOLDER = pickle.PickleBuffer(bytearray())
_SCRIPTS = ("__main__", "__mp_main__")
_SPARE_COPIES = 1 << 20  # The most bytes that an entry spends on copies of what it refers to.

_idle: "list[_Pickler]" = []  # making one costs more than pickling a small value


def dump(value: object) -> tuple[bytes, list[Array], bool]:
    """The pickle, the arrays that it leaves out, and whether it is plain: names no class."""
    if type(value) in ATOMS:
        return pickle.dumps(value, _PROTOCOL), [], True
    try:
        pickler = _idle.pop()
    except IndexError:
        pickler = _Pickler()
    pickler.scope = scope = current_scope.get()
    pickler.dump(value)
    if scope:
        scope.check_copies(pickler.copies)
    result = b"".join(pickler.written), pickler.arrays, pickler.plain
    if len(result[0]) < 4096 and pickler.plain:  # after a large value, its memo is slow to clear
        pickler.clear_memo()
        pickler.written.clear()
        pickler.copies.clear()
        pickler.arrays, pickler.scope = [], None
        _idle.append(pickler)
    return result


def _is_in_band(buffer: pickle.PickleBuffer) -> bool:
    # Another library's buffer may hold anything, even a pickle, so it stays under the signature.
    return buffer is not _PLACEHOLDER


class _Pickler(pickle.Pickler):
    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.plain = True
        self.written: list[bytes] = []
        self.scope: Scope | None = None
        self.copies: list[Any] = []  # The objects that are stored by value.
        self._room = _SPARE_COPIES
        self._globals: dict[str | None, dict[int, tuple[str, str]]] = {}
        file = SimpleNamespace(write=self.written.append)
        super().__init__(file, _PROTOCOL, buffer_callback=_is_in_band)

    def reducer_override(self, value: Any) -> Any:
        """Called for every object but the built-in atoms and containers."""
        if value is build:
            return NotImplemented
        if type(value) is OrderedDict and vars(value).keys() <= {"_metadata"}:
            arguments = ("ordered_dict", vars(value).get("_metadata"))
            return build, arguments, None, None, iter(value.items())
        recipe = self._by_name(value)
        if recipe is None:
            self.copies.append(value)
            recipe = _by_value(value)
        if isinstance(recipe, Array):
            self.arrays.append(recipe)
            return build, ("array", _PLACEHOLDER)
        is_builder = recipe is not None and type(recipe[0]) is str
        self.plain &= is_builder and recipe[0] in PLAIN  # type: ignore[index]
        return (build, recipe) if is_builder else recipe or NotImplemented

    def _by_name(self, value: Any) -> _Recipe:
        """The recipe for an object that must come back as itself, and that pickle would copy."""
        cls: Any = type(value)
        if cls is FunctionType or issubclass(cls, type):
            recipe = _definition(value, self.scope) if self.scope else None
            if recipe or "<" not in value.__qualname__:
                return recipe
        if self.scope and (name := self.scope.reference(value)):
            return "reference", name, *self._spare_copy(value)
        if _is_sentinel_class(cls) and _is_stateless(value):
            home = None if cls is object else cls.__module__
            if home not in self._globals:
                self._globals[home] = _globals_by_id(home)
            if place := self._globals[home].get(id(value)):
                return "sentinel", *place, cls
        return None

    def _spare_copy(self, value: Any) -> tuple[bytes | None, list[Array]]:
        if self._room > 0:
            other = _Pickler()
            other._globals = self._globals
            self._room -= 100  # also if it fails, or many objects could each cost a long try
            with suppress(Exception):
                other.dump(value)
                body = b"".join(other.written)
                self._room -= len(body) + sum(array.nbytes for array in other.arrays)
                if self._room > 0:
                    return body, other.arrays
        return None, []


def _by_value(value: Any) -> _Recipe:
    if type(value) is Array:  # among a builder's arguments
        return value
    if type(value) is complex:
        return "complex", value.real, value.imag
    if type(value) is Replay:
        return "replay", *value
    cls: Any = type(value)
    reduce = hook_for(cls, "reduce")
    return reduce(value) if reduce else None


def _definition(value: Any, scope: Scope) -> _Recipe:
    """Name a class or function of a script, or a local one, so that the call can find it."""
    module, qualname = str(value.__module__), value.__qualname__
    if module not in _SCRIPTS and "<" not in qualname:
        return None
    module = "__main__" if module in _SCRIPTS else module
    return ("definition", module, qualname) if scope.definition(module, qualname) is value else None


@lru_cache(maxsize=1024)
def _is_sentinel_class(cls: type) -> bool:
    methods = ("__eq__", "__reduce__", "__reduce_ex__", "__new__")
    return all(getattr(cls, name) is getattr(object, name) for name in methods)


def _is_stateless(value: Any) -> bool:
    try:
        return object.__getstate__(value) is None
    except TypeError:  # It has state that Python cannot see.
        return False


def _globals_by_id(home: str | None) -> dict[int, tuple[str, str]]:
    """Where each global of one module is, or of all. A script's name for it is the last resort."""
    found: dict[int, tuple[str, str]] = {}
    for name in [home] if home else sorted(sys.modules.copy(), key=_SCRIPTS.__contains__):
        if issubclass(type(module := sys.modules.get(name)), ModuleType):
            # Not `vars`, which would make a lazy module load.
            for key, value in object.__getattribute__(module, "__dict__").copy().items():
                found.setdefault(id(value), ("__main__" if name in _SCRIPTS else name, key))
    return found
