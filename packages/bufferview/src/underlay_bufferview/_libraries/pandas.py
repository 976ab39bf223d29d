"""pandas, whose columns are NumPy arrays, Arrow arrays, or arrays of its own."""

from typing import Any

from .arrow_import import from_objects
from .loaded import is_instance


def is_frame(source: object) -> bool:
    return is_instance(source, "pandas", "DataFrame")


def is_series(source: object) -> bool:
    return is_instance(source, "pandas", "Series")


def _is_numpy(series: Any) -> bool:
    return is_instance(series.dtype, "numpy", "dtype")


def _as_arrow(series: Any) -> Any:
    return from_objects(series, from_pandas=True)


def values_of(series: Any) -> Any:
    """An array on the series' own memory. NaN stays a value."""
    return series.to_numpy() if _is_numpy(series) else _as_arrow(series)


def as_column(series: Any) -> Any:
    """As `values_of`, but objects are converted, and whatever pandas calls missing is a null."""
    plain = _is_numpy(series) and series.dtype.kind != "O" and not series.hasnans
    return series.to_numpy() if plain else _as_arrow(series)
