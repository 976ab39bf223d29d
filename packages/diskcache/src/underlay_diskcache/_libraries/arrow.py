"""Arrow: the keys, entries and rows of its tables and arrays."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from .protocol import GENERAL, Array, Columns, Describer, Fields, digest_buffers

_ROWS = 1 << 16


# Keys: types and values, whatever the chunks, the offsets and what lies under nulls.


def _pieces(column: Any) -> Iterator[Any]:
    """Yield a column as IPC streams, of a fixed number of rows so that the copies stay small."""
    for start in range(0, len(column), _ROWS):
        table = pa.table([_rebuilt(column.slice(start, _ROWS))], names=[""])
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        yield sink.getvalue()


@functools.cache
def _indices() -> Any:
    return pa.array(range(_ROWS), pa.int32())


def _rebuilt(rows: Any) -> Any:
    """Copy rows into new buffers, in which nothing is left of the old ones but the values."""
    import pyarrow.compute as pc  # It is slow to import, and entries do without it.

    if isinstance(rows, pa.ChunkedArray):
        rows = rows.combine_chunks()
    if pa.types.is_string_view(rows.type) or pa.types.is_binary_view(rows.type):
        rows = rows.cast(pa.large_binary())
    # A null index gives a null with zeros under it; a null value is copied with what it hides.
    try:
        return rows.take(pc.if_else(rows.is_valid(), _indices()[: len(rows)], None))
    except pa.ArrowNotImplementedError:
        return rows


def _column(column: Any) -> Fields:
    return {
        "type": pa.schema([("", column.type)]).serialize().to_pybytes(),
        "<length>": len(column),
        "<values>": digest_buffers(_pieces(column)),
    }


def _table(table: Any) -> Fields:
    names, columns = table.schema.names, table.columns
    values = dict(zip(names, columns, strict=True)) if len(set(names)) == len(names) else columns
    return {"schema": table.schema, "num_rows": table.num_rows, "<values>": values}


def _fragment(fragment: Any) -> Fields:
    """Describe a file of a dataset, which lists its row groups only once it has been read."""
    *source, groups = fragment.__reduce__()[1]
    is_whole = groups is None or groups == list(range(fragment.metadata.num_row_groups))
    return {GENERAL: True, "<arguments>": (*source, None if is_whole else groups)}


DESCRIBERS: dict[str, Describer] = {
    "pyarrow.ParquetFileFragment": _fragment,
    "pyarrow.Table pyarrow.RecordBatch": _table,
    "pyarrow.Array pyarrow.ChunkedArray": _column,
    "pyarrow.Schema": lambda schema: {"<schema>": schema.serialize().to_pybytes()},
    "pyarrow.Buffer": lambda buffer: {"<content>": digest_buffers([buffer])},
}


# Entries are IPC streams. Arrow's own pickles hold whole buffers, so a slice of three rows would
# store its parent. A stream holds the slice, and is read in place.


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
    with suppress(pa.ArrowNotImplementedError):  # pyarrow 16 cannot cast views, and stores more.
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


# Rows

_TABLES = (pa.Table, pa.RecordBatch)


def _take(column: Any, positions: Sequence[int]) -> Any:
    """Within the stretch that holds them, as `take` first joins all of a column's chunks."""
    low = min(positions)
    stretch = column.slice(low, max(positions) - low + 1)
    try:
        return stretch.take(pa.array([position - low for position in positions], pa.int64()))
    except pa.ArrowNotImplementedError:  # Views of text, for one.
        return _concatenate([column.slice(position, 1) for position in positions])


def _as_table(column: Any) -> Any:
    if isinstance(column, _TABLES):
        return column if isinstance(column, pa.Table) else pa.Table.from_batches([column])
    return pa.table([column], names=[""])


def _concatenate(columns: list[Any]) -> Any:
    """A batch whose values were all missing, or all whole numbers, has a narrower type."""
    first, tables = columns[0], list(map(_as_table, columns))
    joined = pa.concat_tables(tables, promote_options="permissive")
    if isinstance(first, pa.RecordBatch):
        return joined.combine_chunks().to_batches()[0]
    if isinstance(first, pa.Array):
        return joined.column(0).combine_chunks()
    return joined if isinstance(first, pa.Table) else joined.column(0)


def _item_values(items: Any) -> tuple[str, list[Any]] | None:
    kinds = "boolean integer floating string large_string string_view binary large_binary"
    is_simple = any(getattr(pa.types, f"is_{kind}")(items.type) for kind in kinds.split())
    return (f"Arrow {items.type}", items.to_pylist()) if is_simple else None


COLUMNS = Columns(
    accepts=lambda value: isinstance(value, (*_TABLES, pa.Array, pa.ChunkedArray)),
    take=_take,
    concatenate=_concatenate,
    layout=lambda column: (
        f"Arrow {column.schema.names if isinstance(column, _TABLES) else 'array'}"
    ),
    row=lambda column, position: column.slice(position, 1).to_pylist()[0],
    item_values=_item_values,
)
