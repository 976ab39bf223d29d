"""A value as a pickle and a list of arrays, which stay where they are in memory."""

import io
import pickle
from collections import OrderedDict
from importlib import import_module
from typing import Any

from ._builders import PLAIN, build
from ._layout import Array

_Recipe = Array | tuple[Any, ...] | None

_PROTOCOL = 5
_ATOMS = frozenset([type(None), bool, int, float, str])
_LIBRARIES = {"torch": "._torch", "numpy": "._numpy", "pyarrow": "._arrow"}
_PLACEHOLDER = pickle.PickleBuffer(bytearray())


def dump(value: object) -> tuple[bytes, list[Array], bool]:
    """The pickle, the arrays that it leaves out, and whether it is plain: names no class."""
    if type(value) in _ATOMS:
        return pickle.dumps(value, _PROTOCOL), [], True
    file = io.BytesIO()
    pickler = _Pickler(file, _PROTOCOL, buffer_callback=_is_in_band)
    pickler.arrays = []
    pickler.dump(value)
    return file.getvalue(), pickler.arrays, pickler.plain


def _is_in_band(buffer: pickle.PickleBuffer) -> bool:
    # Another library's buffer may hold anything, even a pickle, so it stays under the signature.
    return buffer is not _PLACEHOLDER


class _Pickler(pickle.Pickler):
    arrays: list[Array]
    plain = True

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
    for cls in type(value).__mro__:
        if module := _LIBRARIES.get(str(cls.__module__).partition(".")[0]):
            recipe: _Recipe = import_module(module, __package__).reduce(value)
            return recipe
    return None
