"""Arrow's tables and arrays in entries, as IPC streams.

Their own pickles hold whole buffers, so a slice of three rows would store its parent. A stream
holds the slice, and is read in place.
"""

from typing import Any

import pyarrow as pa

from .layout import Array


def reduce(value: Any) -> tuple[Any, ...] | None:
    """A builder's name and arguments; or None, to leave `value` to its own pickle."""
    if isinstance(value, pa.Table):
        kind, data = "table", value
    elif isinstance(value, pa.RecordBatch):
        kind, data = "batch", value
    elif isinstance(value, pa.ChunkedArray):
        kind, data = "chunked", pa.table([value], names=[""])
    elif isinstance(value, pa.Array):
        kind, data = "array", pa.record_batch([value], names=[""])
    else:
        return None
    if data.num_columns:
        data = type(data).from_arrays(list(map(_trimmed, data.columns)), schema=data.schema)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, data.schema) as writer:
        writer.write(data)
    stream = sink.getvalue()
    if not pa.ipc.open_stream(stream).schema.equals(data.schema):
        return None  # an extension type that is not registered would come back as its storage
    return "arrow.stream", kind, _describe(stream)


def _trimmed(column: Any) -> Any:
    """Even in a stream, views of text and empty slices keep their parent's buffers."""
    if pa.types.is_string_view(column.type):
        return column.cast(pa.large_string()).cast(column.type)
    if pa.types.is_binary_view(column.type):
        return column.cast(pa.large_binary()).cast(column.type)
    if len(column) or pa.types.is_dictionary(column.type):
        return column
    return pa.nulls(0, column.type)


def _describe(buffer: Any) -> Array:
    return Array(
        library="arrow",
        dtype="stream",
        shape=[buffer.size],
        strides=[1],
        itemsize=1,
        options={},
        address=buffer.address,
        owner=buffer,
        compact=lambda: _describe(buffer),
    )


def parse_dtype(name: str) -> tuple[str, int]:
    return name, 1


def load(memory: memoryview, *layout: object) -> Any:
    return pa.py_buffer(memory)


def build_stream(kind: str, stream: Any) -> Any:
    reader = pa.ipc.open_stream(stream)
    data = reader.read_all() if kind in ("table", "chunked") else reader.read_next_batch()
    return data.column(0) if kind in ("chunked", "array") else data
