"""Arrow data: types and values, whatever the chunks, the offsets and what lies under nulls."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .tokens import Fields, digest_buffers

_ROWS = 1 << 16
_INDICES = pa.array(range(_ROWS), pa.int32())


def _pieces(column: Any) -> Iterator[Any]:
    """Yield a column as IPC streams, of a fixed number of rows so that the copies stay small."""
    for start in range(0, len(column), _ROWS):
        table = pa.table([_rebuilt(column.slice(start, _ROWS))], names=[""])
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        yield sink.getvalue()


def _rebuilt(rows: Any) -> Any:
    """Copy rows into new buffers, in which nothing is left of the old ones but the values."""
    if isinstance(rows, pa.ChunkedArray):
        rows = rows.combine_chunks()
    if pa.types.is_string_view(rows.type) or pa.types.is_binary_view(rows.type):
        rows = rows.cast(pa.large_binary())
    # A null index gives a null with zeros under it; a null value is copied with what it hides.
    try:
        return rows.take(pc.if_else(rows.is_valid(), _INDICES[: len(rows)], None))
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


DESCRIBERS: dict[str, Callable[[Any], Fields]] = {
    "pyarrow.Table": _table,
    "pyarrow.RecordBatch": _table,
    "pyarrow.Array": _column,
    "pyarrow.ChunkedArray": _column,
    "pyarrow.Schema": lambda schema: {"<schema>": schema.serialize().to_pybytes()},
    "pyarrow.Buffer": lambda buffer: {"<content>": digest_buffers([buffer])},
}
