"""Describing a column's memory, for `gather` to read.

A column is a run of chunks, and a chunk is a chain of levels. Each level but the last turns a
position into a run of positions in the next, and the last holds the values. Structs, lists, tensors
and strided arrays are all such chains.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .. import _core
from .._core import BufferView, dtypes
from .._libraries import arrow_import, datasets
from . import gather

FIXED, LIST32, LIST64, VALUES, TEXT_VIEWS = range(5)
_LISTS = {"+l": LIST32, "+L": LIST64}
_STRINGS = {
    "u": LIST32, "U": LIST64, "vu": TEXT_VIEWS, "z": LIST32, "Z": LIST64, "vz": TEXT_VIEWS,
}  # fmt: skip
_BYTE = dtypes.named("uint8")


class Level(NamedTuple):
    kind: int
    # FIXED: position p is `size` positions, `step` apart, from p * scale.
    # VALUES: position p is at the byte p * scale of `data`.
    scale: int = 1
    size: int = 1
    step: int = 1
    offset: int = 0  # added to every position
    limit: int = 0  # the greatest offset that a list may have, or the length of `codes`
    valid: BufferView | None = None  # a bit for each position, if any is null
    data: BufferView | None = None  # a list's offsets, or the values
    codes: BufferView | None = None  # each dictionary code's int64 in the whole column; -1 is null
    texts: tuple[BufferView, ...] = ()  # what Arrow's string views point into


class Layout(NamedTuple):
    chunks: list[list[Level]]
    lengths: list[int]  # the rows in each chunk
    dtype: dtypes.DType  # as stored
    axes: tuple[int, ...]  # the levels that add an axis to a row
    ragged: int = -1  # the level whose lists are padded
    strings: type | None = None  # `str` or `bytes`, if that is what the values are
    categories: list[Any] | None = None


class Step(NamedTuple):
    """A level as the schema gives it, before it has an array's buffers."""

    level: Level
    child: int | None  # the child array that comes next; None if this level has no array
    axis: bool = True
    padded: bool = False


class Leaf(NamedTuple):
    """The way from an Arrow array down to one buffer of values."""

    name: str
    steps: tuple[Step, ...]
    schema: Any


def of_view(v: BufferView) -> Layout:
    if v.ndim == 0:
        raise BufferError("a 0-d array has no rows")
    _core.require_host(v)
    v = v.copy() if v._type.swap else v
    data = _core.raw_bytes(v)
    start = (v.address - data.address) * (8 if v.dtype == "bit" else 1) + v.bit_offset
    # Positions count bytes, so a stride is a step.
    axes = [Level(FIXED, 1, *axis) for axis in zip(v.shape[1:], v.strides[1:], strict=True)]
    row = Level(FIXED, v.strides[0], 1, v.strides[0])
    chain = [row, *axes, Level(VALUES, offset=start, data=data)]
    return Layout([chain], [len(v)], v._type, tuple(range(1, v.ndim)))


def leaves(name: str, schema: Any, steps: tuple[Step, ...] = ()) -> Iterator[Leaf]:
    """One for each field of each struct, and for anything else one."""
    format, (extension, details) = schema.format, arrow_import.extension_of(schema)
    inner: list[Step] = []
    if format == "+s" and not extension and schema.n_children:
        for i, child in enumerate(schema.children):
            yield from leaves(f"{name}.{child.name}", child, (*steps, field(i)))
        return
    if format in _LISTS and (not extension or datasets.is_array_type(extension)):
        padded = not extension or datasets.first_axis_varies(details)
        inner = [Step(Level(_LISTS[format]), 0, padded=padded)]
    elif format.startswith("+w:") and extension in (None, arrow_import.TENSOR):
        (size, stride), *rest = arrow_import.fixed_axes(schema) or [(1, 1)]
        inner = [Step(Level(FIXED, int(format[3:]), size, stride), 0)]
        inner += [Step(Level(FIXED, 1, *axis), None) for axis in rest]
    if inner:
        yield from leaves(name, schema.child(0), (*steps, *inner))
    else:
        yield Leaf(name, steps, schema)


def field(index: int) -> Step:
    return Step(Level(FIXED), index, axis=False)


def of_arrow(leaf: Leaf, arrays: Sequence[Any], sizes: Mapping[int, int]) -> Layout:
    """`sizes` has the bytes in the buffer at each address, where the library tells them."""
    format, dictionary = leaf.schema.format, leaf.schema.dictionary is not None
    strings = (bytes if "z" in format.lower() else str) if format in _STRINGS else None
    if strings:
        dtype = _BYTE
    elif dictionary:
        dtype = dtypes.from_arrow(format) or _BYTE
    else:
        dtype = arrow_import.row_type(leaf.schema).dtype
    last = Level(_STRINGS[format]) if strings else Level(VALUES, dtype.itemsize)
    reader = _ChunkReader(sizes, dtype)
    chunks = [reader.chain(array, leaf.steps, last) for array in arrays if len(array)]
    axes = tuple(depth for depth, step in enumerate(leaf.steps) if step.axis)
    return Layout(
        chunks or [[*(step.level for step in leaf.steps), last]],
        [len(array) for array in arrays if len(array)] or [0],
        dtype,
        axes,
        axes[0] if axes and leaf.steps[axes[0]].padded else -1,
        strings,
        reader.categories if dictionary else None,
    )


class _ChunkReader:
    def __init__(self, sizes: Mapping[int, int], dtype: dtypes.DType) -> None:
        self._sizes, self._dtype = sizes, dtype
        self.categories: list[Any] = []
        self._code_of: dict[object, int] = {}
        self._recodings: dict[object, BufferView] = {}

    def chain(self, array: Any, steps: Sequence[Step], last: Level) -> list[Level]:
        chain = []
        for step in steps:
            if step.child is None:
                chain.append(step.level)
                continue
            level, child = self._bound(step.level, array), array.child(step.child)
            if level.kind == FIXED and len(child) < (array.offset + len(array)) * level.scale:
                raise BufferError("it is malformed: its rows need more values than it has")
            chain.append(level._replace(limit=len(child)))
            array = child
        return chain + self._values(self._bound(last, array), array)

    def _buffer(self, array: Any, index: int, nbytes: int) -> BufferView:
        address = array.buffers[index]
        if nbytes and (not address or not 0 < nbytes <= self._sizes.get(address, nbytes)):
            raise BufferError("it is malformed: a buffer is too short for its values")
        return _core.describe(address, (nbytes,), None, _BYTE, array, True)

    def _bound(self, level: Level, array: Any) -> Level:
        """The level, with the array's offset, nulls, and offsets or values."""
        end = array.offset + len(array) if len(array) else 0
        valid = data = None
        if array.null_count and array.buffers[0]:
            valid = self._buffer(array, 0, (end + 7) // 8)
        if level.kind in (LIST32, LIST64):
            data = self._buffer(array, 1, end and (end + 1) * (4 if level.kind == LIST32 else 8))
        elif level.kind == TEXT_VIEWS:
            data = self._buffer(array, 1, 16 * end)
        elif level.kind == VALUES:
            bits = self._dtype.code == dtypes.BIT
            data = self._buffer(array, 1, (end + 7) // 8 if bits else end * level.scale)
        return level._replace(offset=array.offset, valid=valid, data=data)

    def _values(self, level: Level, array: Any) -> list[Level]:
        if level.kind == TEXT_VIEWS:
            count = array.n_buffers - 3
            sizes = self._buffer(array, count + 2, 8 * count).cast("int64")
            texts = tuple(self._buffer(array, 2 + i, size) for i, size in enumerate(sizes))
            return [level._replace(texts=texts)]
        if level.kind != VALUES:  # text, which is a list of bytes
            offset_type = "int32" if level.kind == LIST32 else "int64"
            end = level.data.cast(offset_type)[-1] if level.data else 0
            limit = max(min(end, self._sizes.get(array.buffers[2], end)), 0)
            return [level._replace(limit=limit), Level(VALUES, data=self._buffer(array, 2, limit))]
        if array.dictionary is not None:
            codes = self._recoding(array.dictionary)
            return [level._replace(codes=codes, limit=len(codes) // 8)]
        return [level]

    def _recoding(self, dictionary: Any) -> BufferView:
        """Each chunk may have a dictionary of its own, so its codes are mapped to the column's."""
        where = object() if dictionary.n_children else dictionary.buffers
        key = where, dictionary.offset, len(dictionary)
        if key not in self._recodings:
            codes = gather.as_indices(tuple(map(self._code, self._entries(dictionary))))
            self._recodings[key] = _core.raw_bytes(codes)
        return self._recodings[key]

    def _entries(self, dictionary: Any) -> list[Any]:
        if dictionary.schema.format not in _STRINGS:
            return arrow_import.python_values(dictionary)
        # Not by nanoarrow, which crashes on the string views that polars exports.
        layout = of_arrow(Leaf("", (), dictionary.schema), [dictionary], self._sizes)
        every, absent = gather.as_indices(tuple(range(len(dictionary)))), object()
        try:
            entries = gather.Rows(gather.Column(layout), every, 0).strings(absent)
        except gather.RowError:
            raise BufferError("it is malformed: its dictionary cannot be read") from None
        return [None if entry is absent else entry for entry in entries]

    def _code(self, value: object) -> int:
        if value is None:
            return -1
        code = self._code_of.setdefault(repr(value), len(self.categories))
        if code == len(self.categories):
            self.categories.append(value)
        return code
