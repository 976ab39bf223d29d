"""Arrow arrays in, through nanoarrow."""

import math
from typing import Any, NamedTuple

from .. import _core
from .._core import dtypes
from . import polars
from .loaded import is_instance

TENSOR = b"arrow.fixed_shape_tensor"
EXTENSION_NAME, EXTENSION_METADATA = b"ARROW:extension:name", b"ARROW:extension:metadata"


class RowType(NamedTuple):
    """What one row of an Arrow array holds."""

    dtype: dtypes.DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements


def has_arrays(source: object) -> bool:
    return hasattr(source, "__arrow_c_array__") or hasattr(source, "__arrow_c_stream__")


def is_nanoarrow_buffer(source: object) -> bool:
    return type(source).__module__.startswith("nanoarrow") and hasattr(source, "element_size_bits")


def read(source: Any) -> tuple[Any, list[Any]]:
    """The schema and the chunks of an array or a stream."""
    import nanoarrow

    polars.refuse_objects(source)
    if not hasattr(source, "__arrow_c_stream__"):
        array = nanoarrow.c_array(source)
        return array.schema, [array]
    stream = nanoarrow.c_array_stream(source)
    return stream.get_schema(), list(stream)


def buffer_sizes(source: Any) -> dict[int, int]:
    """The bytes in the buffer at each address, which pyarrow tells and the C interface does not."""
    if is_instance(source, "pyarrow", "ChunkedArray"):
        chunks = source.chunks
    else:
        chunks = [source] if is_instance(source, "pyarrow", "Array") else []
    buffers = (buffer for chunk in chunks for buffer in chunk.buffers() if buffer is not None)
    return dict(sorted((buffer.address, buffer.size) for buffer in buffers))


def from_objects(rows: Any, **options: Any) -> Any:
    """An Arrow array of Python values, among which may be tensors and arrays of any shape."""
    import pyarrow

    try:
        return pyarrow.array(rows, **options)
    except (TypeError, ValueError):
        return pyarrow.array(list(map(_nested, rows)), **options)


def _nested(row: Any) -> Any:
    """pyarrow takes only NumPy's arrays, and only flat ones."""
    if is_instance(row, "torch", "Tensor"):
        row = _core.view(row).numpy()[()]
    return list(map(_nested, row)) if getattr(row, "ndim", 0) > 1 else row


def python_values(array: Any) -> list[Any]:
    import nanoarrow

    return list(nanoarrow.Array(array).iter_py())


def dense_strides(shape: tuple[int, ...], unit: int = 1) -> tuple[int, ...]:
    return tuple(unit * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def extension_of(schema: Any) -> tuple[bytes | None, bytes]:
    """The name of the extension type, if it is one, and its metadata."""
    metadata = dict(schema.metadata.items()) if schema.metadata else {}
    return metadata.get(EXTENSION_NAME), metadata.get(EXTENSION_METADATA, b"")


def row_type(schema: Any) -> RowType:
    extension, _ = extension_of(schema)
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
    axes, inner = fixed_axes(schema), row_type(schema.child(0))
    return RowType(
        inner.dtype,
        (*(size for size, _ in axes), *inner.shape),
        (*(stride * math.prod(inner.shape) for _, stride in axes), *inner.strides),
    )


def fixed_axes(schema: Any) -> list[tuple[int, int]]:
    """The length and the stride, in children, of each axis of a fixed-size list or a tensor."""
    size, (extension, metadata) = int(schema.format[3:]), extension_of(schema)
    if not extension:
        return [(size, 1)]
    import json

    try:
        fields = json.loads(metadata)
        shape = tuple(fields["shape"])
        order = fields.get("permutation") or list(range(len(shape)))
        described = math.prod(shape) == size and min(shape, default=0) >= 0
        if described and sorted(order) == list(range(len(shape))):
            return [(shape[axis], dense_strides(shape)[axis]) for axis in order]
    except (KeyError, TypeError, ValueError):
        pass
    raise BufferError(f"the tensor type's metadata does not describe {size} values; use x.storage")


def _advice(format: str) -> str:
    if format.startswith("t"):
        return "a view would lose the unit; use x.view('int64') or x.view('int32') for the ticks"
    if format in ("+l", "+L"):
        return "its rows can differ in length; cast it to a fixed-size list, or use view_table"
    if format in ("+vl", "+vL"):
        return "its rows can differ in length; cast it to a list or a fixed-size list"
    if format == "+s":
        return "it has several buffers of values; pass one field or column, or use view_table"
    return "it is not one buffer of a supported fixed-size type; cast it to one"


def import_column(source: Any, copy: bool | None) -> _core.BufferView:
    """A view of the one chunk that has rows or, if `copy` allows, a copy of them all."""
    schema, arrays = read(source)
    row = row_type(schema)
    chunks = [_import_chunk(array, row) for array in arrays if len(array)]
    if len(chunks) == 1:
        return chunks[0]
    if not chunks:
        return _core.describe(0, (0, *row.shape), None, row.dtype, None, True)
    if copy is False:
        raise BufferError(
            f"the Arrow array has {len(chunks)} chunks; pass copy=None to join them in a copy, "
            "as x.combine_chunks() does, or use view_table"
        )
    builder = _core.BufferBuilder(row.dtype.name)
    builder.reserve_bytes(sum(chunk.nbytes for chunk in chunks))
    for chunk in chunks:
        builder.write(chunk)
    return builder.finish().reshape(sum(map(len, chunks)), *row.shape)


def _import_chunk(root: Any, row: RowType) -> _core.BufferView:
    array, start, count = root, root.offset, len(root)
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


def import_nanoarrow_buffer(source: Any) -> _core.BufferView:
    """The buffer protocol alone would show its bits as bytes."""
    v = _core.from_buffer(source, None)
    return v.cast("bit")[: source.n_elements] if source.element_size_bits == 1 else v
