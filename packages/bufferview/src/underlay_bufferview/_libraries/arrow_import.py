"""Arrow arrays in, through nanoarrow."""

import math
from typing import Any, NamedTuple

from .. import _core
from .._core import dtypes

TENSOR = b"arrow.fixed_shape_tensor"
EXTENSION_NAME, EXTENSION_METADATA = b"ARROW:extension:name", b"ARROW:extension:metadata"


class RowType(NamedTuple):
    """What one row of an Arrow array holds."""

    dtype: dtypes.DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements


def accepts(source: object) -> bool:
    cls = type(source)
    if cls.__module__.startswith("nanoarrow") and hasattr(cls, "element_size_bits"):
        return True
    return hasattr(source, "__arrow_c_array__") or hasattr(source, "combine_chunks")


def dense_strides(shape: tuple[int, ...], unit: int = 1) -> tuple[int, ...]:
    return tuple(unit * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def row_type(schema: Any) -> RowType:
    metadata = dict(schema.metadata.items()) if schema.metadata else {}
    extension = metadata.get(EXTENSION_NAME)
    if extension == b"arrow.bool8":
        return RowType(dtypes.named("bool"), (), ())
    if extension not in (None, TENSOR):
        raise BufferError(f"a view would lose the Arrow type {extension.decode()}; use x.storage")
    if schema.dictionary is not None:
        raise BufferError("the Arrow array is dictionary-encoded; use x.dictionary_decode()")
    if not schema.format.startswith("+w:"):
        if dtype := dtypes.from_arrow(schema.format):
            return RowType(dtype, (), ())
        raise BufferError(f"cannot view Arrow type {schema.format!r}: {_advice(schema.format)}")
    size, inner = int(schema.format[3:]), row_type(schema.child(0))
    shape, order = _tensor_axes(metadata, size) if extension else ((size,), [0])
    strides = dense_strides(shape, math.prod(inner.shape))
    return RowType(
        inner.dtype,
        (*(shape[axis] for axis in order), *inner.shape),
        (*(strides[axis] for axis in order), *inner.strides),
    )


def _tensor_axes(metadata: dict[bytes, bytes], size: int) -> tuple[tuple[int, ...], list[int]]:
    """The shape as stored, and which stored axis each logical one is."""
    import json

    try:
        fields = json.loads(metadata[EXTENSION_METADATA])
        shape = tuple(fields["shape"])
        order = fields.get("permutation") or list(range(len(shape)))
        if math.prod(shape) == size and sorted(order) == list(range(len(shape))):
            return shape, order
    except (KeyError, TypeError, ValueError):
        pass
    raise BufferError(f"the tensor type's metadata does not describe {size} values; use x.storage")


def _advice(format: str) -> str:
    if format.startswith("t"):
        return "a view would lose the unit; use x.view('int64') or x.view('int32') for the ticks"
    if format in ("+l", "+L", "+vl", "+vL"):
        return "its rows can differ in length; cast it to a fixed-size list, or use x.flatten()"
    if format == "+s":
        return "it has several buffers of values; pass one field or column"
    return "it is not one buffer of a supported fixed-size type; cast it to one"


def import_array(source: Any) -> _core.BufferView:
    if not hasattr(source, "__arrow_c_array__"):
        return (
            _import_chunks(source) if hasattr(source, "combine_chunks") else _import_buffer(source)
        )
    import nanoarrow

    if getattr(source, "n_chunks", 1) > 1:
        raise BufferError(f"the Arrow array has {source.n_chunks} chunks; pass one, as x.chunk(0)")
    root = array = nanoarrow.c_array(source)
    row = row_type(root.schema)
    start, count = array.offset, len(array)
    _refuse_nulls(array, start, count)
    while array.n_children:
        size, array = int(array.schema.format[3:]), array.child(0)
        start, count = array.offset + start * size, count * size
        if count and start + count > array.offset + len(array):
            raise BufferError(
                "the Arrow array is malformed: its lists need more values than it has"
            )
        _refuse_nulls(array, start, count)
    if array.n_buffers != 2 or start < 0 or (count and not array.buffers[1]):
        raise BufferError("the Arrow array is malformed: its values are missing")
    unit, address = row.dtype.itemsize, array.buffers[1]
    strides = [unit * stride for stride in (math.prod(row.shape), *row.strides)]
    shape, offset = (len(root), *row.shape), unit * start if address else 0
    return _core.describe(address, shape, strides, row.dtype, root, True, offset=offset)


def _refuse_nulls(array: Any, start: int, count: int) -> None:
    # The stated count may be unknown (-1), and a child's covers values outside the slice too.
    if not (array.null_count and count and array.n_buffers and array.buffers[0]):
        return
    bit = dtypes.named("bit")
    valid = _core.describe(array.buffers[0], (count,), None, bit, array, True, offset=start)
    if nulls := valid.stats().zeros:
        raise BufferError(
            f"a view would lose the Arrow array's nulls ({nulls} of them); "
            "use x.fill_null(value) or x.drop_null()"
        )


def _import_chunks(source: Any) -> _core.BufferView:
    if not hasattr(source, "num_chunks"):
        raise BufferError("an Arrow table has a buffer for each column; pass one, as x['name']")
    if source.num_chunks > 1:
        raise BufferError(f"the Arrow array has {source.num_chunks} chunks; use x.combine_chunks()")
    return import_array(source.chunk(0) if source.num_chunks else source.combine_chunks())


def _import_buffer(source: Any) -> _core.BufferView:
    """One of nanoarrow's own buffers, which the buffer protocol would show as bytes if bits."""
    v = _core.from_buffer(source)
    return v.cast("bit")[: source.n_elements] if source.element_size_bits == 1 else v
