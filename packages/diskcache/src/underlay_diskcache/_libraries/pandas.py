"""pandas objects: labels, types and values, however the blocks happen to be laid out."""

from collections.abc import Sequence
from datetime import timezone
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from .protocol import Columns, Describer, Fields, Noise


def _column(values: Any) -> Any:
    """Return the array behind a series or an index, with no copy."""
    return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array


def _assigned(table: Any) -> Fields:
    """What the user has assigned, as in `frame.name = "train"`. pandas keeps accessors there."""
    cls, present = type(table), vars(table).items()
    return {name: part for name, part in present if name[0] != "_" and not hasattr(cls, name)}


def _shared(table: Any) -> Fields:
    extras = {name: getattr(table, name, None) for name in table._metadata} | _assigned(table)
    duplicates = table.flags.allows_duplicate_labels
    return {"index": table.index, "attrs": table.attrs, "<duplicates>": duplicates, **extras}


def _frame(frame: Any) -> Fields:
    columns = [_column(series) for _, series in frame.items()]
    named = frame.columns.is_unique and all(type(name) is str for name in frame.columns)
    values = dict(zip(frame.columns, columns, strict=True)) if named else columns
    return {"columns": frame.columns, "<values>": values, **_shared(frame)}


def _series(series: Any) -> Fields:
    return {"<values>": _column(series), **_shared(series)}


def _index(index: Any) -> Fields:
    if isinstance(index, pd.RangeIndex):
        values: Any = (index.start, index.stop, index.step)
    elif isinstance(index, pd.MultiIndex):
        values = [*index.levels, *index.codes]
    else:
        values = _column(index)
    fields = {
        "names": list(index.names),
        "<values>": values,
        "freq": getattr(index, "freqstr", None),
    }
    if fields["freq"] and not isinstance(index, pd.PeriodIndex) and _has_options(index.freq):
        fields["freq"] = index.freq
    if getattr(index, "sortorder", None) is not None:
        fields["sortorder"] = index.sortorder
    return fields


@lru_cache(maxsize=256)
def _has_options(offset: Any) -> bool:
    """Tell whether an offset is more than its name says, as one with holidays or hours is."""
    try:
        return bool(pd.tseries.frequencies.to_offset(offset.freqstr) != offset)
    except ValueError:  # The name of a `DateOffset` spells out the rest.
        return bool(offset.normalize)


def _extension(array: Any) -> Fields:
    """Describe an extension array, without what lies under its missing values."""
    dtype = array.dtype
    fields: Fields = {"dtype": f"{dtype} {getattr(dtype, 'storage', '')}"}
    if isinstance(zone := getattr(dtype, "tz", None), timezone) and zone.tzname(None)[:3] != "UTC":
        fields["tz"] = zone  # Its name is the user's, and says nothing of its offset.
    if isinstance(array, pd.arrays.SparseArray) and array.kind != "integer":
        fields["kind"] = array.kind
    if isinstance(array, pd.Categorical):
        return {"categories": array.categories, "ordered": array.ordered, "<codes>": array.codes}
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return {**fields, "<values>": array.__arrow_array__()}
    if hasattr(array, "asi8"):
        return {**fields, "<values>": array.asi8}
    missing = np.asarray(array.isna())
    present = array[~missing].to_numpy(getattr(dtype, "numpy_dtype", object))
    return {**fields, "<missing>": missing, "<values>": present}


def held_code(value: Any) -> Any:
    """Return the class behind an accessor, as in `frame.mine.method()`."""
    is_accessor = type(value).__module__ == "pandas.core.accessor"
    return getattr(value, "_accessor", None) if is_accessor else None


DESCRIBERS: dict[str, Describer] = {
    "pandas.DataFrame": _frame,
    "pandas.Series": _series,
    "pandas.Index": _index,
    "pandas.ExtensionArray": _extension,
}
NOISE: Noise = {
    f"pandas.{name}": {"_cache": "what it has worked out from the rest"}
    for name in ("SelectionMixin", "BaseGrouper", "Grouping", "ExtensionArray", "Index")
}


# Rows. An item's label is not in its key. So an index that only counts the rows, or repeats the
# items' labels, is stored as one of these names, and made anew for each caller.

_POSITIONS, _LABELS = "<position>", "<label>"
_LABELLED = (pd.DataFrame, pd.Series)


def _take(column: Any, positions: Sequence[int]) -> Any:
    taken = column.take(positions)
    if isinstance(taken, _LABELLED) and isinstance(taken.index, pd.RangeIndex):
        # Then a range in a function's result is its own, and never these labels.
        taken.index = pd.Index(taken.index.to_numpy(), name=taken.index.name)
    return taken


def _unlabel(column: Any, items: Any) -> Any:
    if not isinstance(column, _LABELLED):
        return column
    index = column.index
    if (
        isinstance(index, pd.RangeIndex)
        and index.name is None
        and index.equals(pd.RangeIndex(len(index)))
    ):
        name = _POSITIONS
    elif isinstance(items, pd.Series) and (
        index.is_(items.index) or (index.equals(items.index) and list(index) != list(items))
    ):
        name = _LABELS
    else:
        return column
    return _indexed(column, pd.Index(np.zeros(len(index), np.int8), name=name))


def _relabel(column: Any, items: Any) -> Any:
    if (name := _stand_in(column)) is None:
        return column
    has_labels = name == _LABELS and isinstance(items, pd.Series)
    return _indexed(column, items.index if has_labels else pd.RangeIndex(len(column)))


def _stand_in(column: Any) -> str | None:
    name = column.index.name if isinstance(column, _LABELLED) else None
    return name if isinstance(name, str) and name in (_POSITIONS, _LABELS) else None


def _indexed(column: Any, index: Any) -> Any:
    column = column.copy(deep=False)
    column.index = index
    return column


def _concatenate(columns: list[Any]) -> Any:
    first = columns[0]
    if isinstance(first, pd.Index):
        return first.append(columns[1:])
    if not isinstance(first, _LABELLED):
        return _concatenate(list(map(pd.Series, columns))).array
    joined = pd.concat(columns).infer_objects() if _types_differ(columns) else pd.concat(columns)
    # Categories that differ from batch to batch are joined as plain values.
    if isinstance(first, pd.Series):
        return joined.astype("category") if first.dtype == "category" else joined
    return joined.astype(dict.fromkeys(first.select_dtypes("category"), "category"))


def _types_differ(columns: list[Any]) -> bool:
    return len({str(pd.DataFrame(column).dtypes.tolist()) for column in columns}) > 1


def _layout(column: Any) -> str:
    kind = next(
        (cls.__name__ for cls in (*_LABELLED, pd.Index) if isinstance(column, cls)), "array"
    )
    names = f" {list(column.columns)}" if isinstance(column, pd.DataFrame) else ""
    return f"pandas {kind}{names} {_stand_in(column) or ''}".rstrip()


def _objects(column: Any) -> list[Any]:
    parts = [part for _, part in column.items()] if isinstance(column, pd.DataFrame) else [column]
    return [part for part in parts if pd.api.types.is_object_dtype(part.dtype)]


def _item_kind(items: Any) -> object:
    """A Series yields Python's own numbers, which do not tell int8 from int64."""
    dtype = items.dtype if items.dtype.kind != "O" or items.dtype.name == "category" else None
    name = getattr(items, "name", None)
    return dtype if name is None else (dtype, name)


COLUMNS = Columns(
    accepts=lambda value: isinstance(
        value, (*_LABELLED, pd.Index, pd.api.extensions.ExtensionArray)
    ),
    take=_take,
    concatenate=_concatenate,
    layout=_layout,
    row=lambda column, position: getattr(column, "iloc", column)[position],
    objects=_objects,
    item_kind=_item_kind,
    unlabel=_unlabel,
    relabel=_relabel,
)


# Entries


def reduce(value: Any) -> tuple[Any, ...] | None:
    """Pickle a table with the attributes that the user gave it, and with columns of its own."""
    if not isinstance(value, _LABELLED):
        return None
    assigned, is_shared = _assigned(value), _copies_on_write(value)
    if not (assigned or is_shared):
        return None
    maker, arguments, state, *rest = value.__reduce_ex__(5)
    if type(state) is not dict or "_mgr" not in state:  # A subclass has its own kind of state.
        return (value.copy() if is_shared else value).__reduce_ex__(5)  # type: ignore[no-any-return]
    return maker, arguments, {**state, **assigned, "_mgr": value._mgr.copy(deep=is_shared)}, *rest


def _copies_on_write(table: Any) -> bool:
    """Tell whether a table shares a column that pandas would copy before a write.

    It does so only while it knows of the sharing, and no pickle holds that. `_mgr` is tested on
    pandas 2 and 3; without its parts, we take every table to be shared.
    """
    if int(pd.__version__.partition(".")[0]) < 3 and pd.options.mode.copy_on_write is not True:
        return False  # Its views are plain views, and come back as such.
    try:
        return any(block.refs.has_reference() for block in table._mgr.blocks)
    except AttributeError:
        return True
