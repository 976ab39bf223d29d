"""Finding the columns in whatever `view_table` is given."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

from .. import _core
from .._libraries import arrow_import, pandas, polars
from .._libraries.loaded import is_instance
from . import levels
from .column import ColumnView, unreadable

# A top-level name, and a function that finds its columns: one, or one for each field of a struct.
# It is called only when they are asked for, since a column of Python objects must be converted.
Field = tuple[str, Callable[[], list[ColumnView]]]


def fields_of(source: Any) -> tuple[list[Field], int]:
    """The fields, and the number of rows."""
    # A frame is taken column by column, since its own stream would copy them into equal chunks.
    if is_instance(source, "pyarrow", "Table") or is_instance(source, "pyarrow", "RecordBatch"):
        pairs = list(zip(source.schema.names, source.columns, strict=True))
    elif polars.is_frame(source):
        pairs = [(series.name, series) for series in source.get_columns()]
    elif pandas.is_frame(source):
        pairs = list(source.items())
    elif isinstance(source, Mapping):
        pairs = list(source.items())
        return [field(name, values) for name, values in pairs], _common_length(pairs)
    elif arrow_import.has_arrays(source):
        return _stream_fields(source)
    else:
        raise TypeError(
            f"cannot view an object of type {type(source).__name__} as a table; pass an Arrow "
            "table or stream, a DataFrame, a Hugging Face Dataset, or a dict of arrays. Read a "
            "file or a lazy query first, as with pyarrow.parquet.read_table(path) or x.collect()"
        )
    return [field(name, values) for name, values in pairs], len(source)


def _common_length(pairs: list[tuple[Any, Any]]) -> int:
    lengths = {}
    for name, values in pairs:
        if is_instance(values, "datasets", "Dataset"):
            raise TypeError(f"this is a dict of datasets; pass one of them, as x[{name!r}]")
        if isinstance(values, Mapping):
            lengths[name] = _common_length(list(values.items()))
            continue
        try:
            lengths[name] = len(values if hasattr(values, "__len__") else _core.view(values))
        except TypeError:
            raise TypeError(f"column {name!r} is a {type(values).__name__} with no rows") from None
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the columns must have the same number of rows, not {lengths}")
    return max(lengths.values(), default=0)


def field(name: object, values: Any, order: ColumnView | None = None) -> Field:
    return _deferred(str(name), partial(_columns, str(name), values, order))


def _deferred(name: str, find: Callable[[], list[ColumnView]]) -> Field:
    @cache
    def columns() -> list[ColumnView]:
        try:
            return find()
        except (BufferError, TypeError, ValueError, OverflowError, NotImplementedError) as error:
            return [unreadable(name, str(error))]

    return name, columns


def _columns(name: str, values: Any, order: ColumnView | None) -> list[ColumnView]:
    if isinstance(values, Mapping):  # a struct
        return [c for key, part in values.items() for c in field(f"{name}.{key}", part)[1]()]
    if pandas.is_series(values):
        values = pandas.as_column(values)
    elif _holds_objects(values):
        values = arrow_import.from_objects(values)
    if isinstance(values, _core.BufferView) or not arrow_import.has_arrays(values):
        return [ColumnView(name, partial(levels.of_view, _core.view(values)), order)]
    (schema, arrays), sizes = arrow_import.read(values), arrow_import.buffer_sizes(values)
    return [
        ColumnView(leaf.name, partial(levels.of_arrow, leaf, arrays, sizes), order)
        for leaf in levels.leaves(name, schema)
    ]


def _holds_objects(values: Any) -> bool:
    if is_instance(values, "numpy", "ndarray"):
        return values.dtype.kind in "OUT" or is_instance(values, "numpy.ma", "MaskedArray")
    is_memory = _core.has_buffer(values) or arrow_import.has_arrays(values)
    return isinstance(values, Sequence) and not (is_memory or isinstance(values, str))


def _stream_fields(source: Any) -> tuple[list[Field], int]:
    schema, batches = arrow_import.read(source)
    if schema.format != "+s":
        raise TypeError("this is one column, and not a table; name it, as in {'name': x}")

    def columns(i: int) -> list[ColumnView]:
        leaves = levels.leaves(schema.child(i).name, schema.child(i), (levels.field(i),))
        return [
            ColumnView(leaf.name, partial(levels.of_arrow, leaf, batches, {})) for leaf in leaves
        ]

    fields = [_deferred(child.name, partial(columns, i)) for i, child in enumerate(schema.children)]
    return fields, sum(map(len, batches))
