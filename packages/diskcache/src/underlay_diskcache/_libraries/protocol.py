"""What a library's file may offer to the engine, and all of the engine that it may use.

docs/diskcache/libraries.md describes each part, with an example. All are optional.
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from xxhash import xxh3_128

Fields: TypeAlias = dict[str, Any]
"""The parts of an object, by name. A name in angle brackets is left out of the paths users see."""

Describer: TypeAlias = Callable[[Any], Fields | None]

UNCACHED = "<uncached>"
"""A field that says why no hit could stand for a call that has this object. It then just runs."""

GENERAL = "<general>"
"""A field that asks for those of the general rule as well, before the describer's own."""

PARENT = "<parent>"
"""A field for the object that this one is part of. If the key has that, the general rule holds."""

COMPILED = "<compilations>"
"""A field for how often a function has been compiled, with its globals as they were at the time."""

Noise: TypeAlias = dict[str, dict[str, str]]
"""By class, and then by the names of attributes: why no result can depend on them.

A name with `*` is a pattern, which holds for the attributes that the describer does not give."""

MOST_DIMENSIONS = 64
# What `functools.update_wrapper` copies to an object that decorates a function.
_DESCRIPTIONS = frozenset({"__module__", "__doc__", "__annotations__", "__annotate__"})


class Unkeyable(Exception):
    """A value has no key. The walker, which knows where the value is, makes a `TypeError` of it."""


def words(text: str) -> frozenset[str]:
    """Return a set of names that is written with spaces between them."""
    return frozenset(text.split())


def left_out(_value: Any) -> Fields:
    """Describe something that has no bearing on a result."""
    return {}


def named(*names: str) -> Callable[[Any], Fields]:
    """Return the describer for objects of which only these attributes count."""
    return lambda value: {name: getattr(value, name) for name in names}


def attributes(value: Any) -> Fields:
    """Return what is in an object's `__dict__` and slots."""
    return spread(object.__getstate__(value))


def spread(state: Any) -> Fields:
    """Return a state by attribute names where it has them, so that paths can lead into it."""
    if state is None:
        return {}
    has_slots = type(state) is tuple and len(state) == 2 and type(state[1]) is dict
    if has_slots and (state[0] is None or type(state[0]) is dict):
        merged = {**(state[0] or {}), **state[1]}
        if len(merged) == len(state[0] or ()) + len(state[1]):
            state = merged
    if type(state) is dict and all(type(name) is str for name in state):
        noise = _DESCRIPTIONS if "__wrapped__" in state else ()
        return {name: part for name, part in state.items() if name not in noise}
    return {"<state>": state}


def digest_buffers(buffers: Iterable[Any]) -> str:
    """Digest bytes, however they are cut up. The result is text, and so an atom."""
    hasher = xxh3_128()
    for buffer in buffers:
        hasher.update(buffer)
    return hasher.hexdigest()


@dataclass(frozen=True)
class Array:
    """A tensor or array in this process's memory, described without its library."""

    library: str
    dtype: Any  # as JSON
    shape: Sequence[int]
    strides: Sequence[int]  # in bytes
    itemsize: int
    options: dict[str, Any]
    address: int  # of the first element
    owner: object
    compact: Callable[[], "Array"]  # copies the elements out of a larger array

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    @property
    def span(self) -> tuple[int, int]:
        low, high = extent(self.shape, self.strides, self.itemsize)
        return self.address + low, self.address + high


def extent(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """The bytes that an array touches, as a range relative to its first element."""
    if 0 in shape:
        return 0, 0
    low, high = 0, itemsize
    for length, stride in zip(shape, strides, strict=True):
        if stride < 0:
            low += (length - 1) * stride
        else:
            high += (length - 1) * stride
    return low, high


@dataclass(frozen=True)
class Columns:
    """The operations on a library's *columns*: values that have one row for each item."""

    accepts: Callable[[Any], bool]
    take: Callable[[Any, Sequence[int]], Any]
    """A copy of the rows at some positions."""
    concatenate: Callable[[list[Any]], Any]
    layout: Callable[[Any], str]
    """What all the batches must agree on, in words for an error."""
    count: Callable[[Any], int] = len
    row: Callable[[Any, int], Any] = operator.getitem
    objects: Callable[[Any], Iterable[Iterable[Any]]] = lambda column: ()
    """Its sequences of Python objects, among which there may be exceptions."""
    allocate: Callable[[Any, int], Any] = lambda column, count: None
    """A column like this one with so many unset rows, if `scatter` could fill it."""
    scatter: Callable[[Any, Sequence[int], Any], bool] = lambda whole, targets, column: False
    """Copy a column's rows to some positions of an allocated one, and tell whether they fit it."""
    as_items: bool = True
    """Whether a function gets such items as they are, and not as a list."""
    item_kind: Callable[[Any], object] = lambda items: None
    """What a function can see of these items besides their values, and so is in their keys."""
    item_values: Callable[[Any], tuple[str, list[Any]] | None] = lambda items: None
    """A name for the items' type, and built-in values that stand for them and are quick to key."""
    unlabel: Callable[[Any, Any], Any] = lambda column, items: column
    """A column without the labels of its rows, if they only tell where its items stood."""
    relabel: Callable[[Any, Any], Any] = lambda column, items: column
