"""A value as a pickle and a list of arrays, which stay where they are in memory."""

import pickle
from collections import OrderedDict
from types import SimpleNamespace
from typing import Any

from .._libraries.protocol import Array
from .._libraries.registry import hook_for
from ._builders import PLAIN, build

_Recipe = Array | tuple[Any, ...] | None

_PROTOCOL = 5
_ATOMS = frozenset([type(None), bool, int, float, str])
_PLACEHOLDER = pickle.PickleBuffer(bytearray())

_idle: "list[_Pickler]" = []  # making one costs more than pickling a small value


def dump(value: object) -> tuple[bytes, list[Array], bool]:
    """The pickle, the arrays that it leaves out, and whether it is plain: names no class."""
    if type(value) in _ATOMS:
        return pickle.dumps(value, _PROTOCOL), [], True
    try:
        pickler = _idle.pop()
    except IndexError:
        pickler = _Pickler()
    pickler.arrays, pickler.plain = [], True
    pickler.dump(value)
    result = b"".join(pickler.written), pickler.arrays, pickler.plain
    if len(result[0]) < 4096 and pickler.plain:  # after a large value, its memo is slow to clear
        pickler.clear_memo()
        pickler.written.clear()
        pickler.arrays = []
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
        file = SimpleNamespace(write=self.written.append)
        super().__init__(file, _PROTOCOL, buffer_callback=_is_in_band)

    def reducer_override(self, value: Any) -> Any:
        """Called for every object but the built-in atoms and containers."""
        if value is build:
            return NotImplemented
        if type(value) is OrderedDict and vars(value).keys() <= {"_metadata"}:
            arguments = ("ordered_dict", vars(value).get("_metadata"))
            return build, arguments, None, None, iter(value.items())
        recipe = _reduce(value)
        if isinstance(recipe, Array):
            self.arrays.append(recipe)
            return build, ("array", _PLACEHOLDER)
        if recipe is None or recipe[0] not in PLAIN:
            self.plain = False
        return NotImplemented if recipe is None else (build, recipe)


def _reduce(value: object) -> _Recipe:
    if type(value) is Array:  # among a builder's arguments
        return value
    if type(value) is complex:
        return "complex", value.real, value.imag
    reduce = hook_for(type(value), "reduce")
    return reduce(value) if reduce else None
