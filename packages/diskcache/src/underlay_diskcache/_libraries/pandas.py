"""pandas objects: labels, types and values, however the blocks happen to be laid out."""

from typing import Any

import numpy as np
import pandas as pd

from .protocol import Describer, Fields


def _column(values: Any) -> Any:
    """Return the array behind a series or an index, with no copy."""
    return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array


def _shared(table: Any) -> Fields:
    extras = {name: getattr(table, name, None) for name in table._metadata}
    # What the user has assigned, as in `frame.name = "train"`. pandas keeps accessors there too.
    for name, part in vars(table).items():
        if not name.startswith("_") and not hasattr(type(table), name):
            extras[name] = part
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
    return {"names": list(index.names), "<values>": values, "freq": getattr(index, "freqstr", None)}


def _extension(array: Any) -> Fields:
    """Describe an extension array, without what lies under its missing values."""
    dtype = array.dtype
    fields = {"dtype": f"{dtype} {getattr(dtype, 'storage', '')}"}
    if isinstance(array, pd.Categorical):
        return {"categories": array.categories, "ordered": array.ordered, "<codes>": array.codes}
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return {**fields, "<values>": array.__arrow_array__()}
    if hasattr(array, "asi8"):
        return {**fields, "<values>": array.asi8}
    missing = np.asarray(array.isna())
    present = array[~missing].to_numpy(getattr(dtype, "numpy_dtype", object))
    return {**fields, "<missing>": missing, "<values>": present}


DESCRIBERS: dict[str, Describer] = {
    "pandas.DataFrame": _frame,
    "pandas.Series": _series,
    "pandas.Index": _index,
    "pandas.ExtensionArray": _extension,
}
