"""polars: the keys of its plans, and the rows of its frames and series."""

import re
from typing import Any

import polars as pl

from .protocol import UNCACHED, Columns, Describer, Fields

# The start of a pickle, as bytes or as MessagePack's numbers, unless it is of polars' own reader.
_PICKLE = re.compile(rb"(?s)\x80[\4\5]\xcc?\x95.{4,8}\0{4}\xcc?\x8c(?!.polars\.io\.)")


def _plan(plan: Any) -> Fields | None:
    """polars pickles a plan's Python functions itself, mostly by name, and gives no way to them."""
    if not _PICKLE.search(plan.__getstate__()):
        return None
    return {
        UNCACHED: f"it uses a polars `{type(plan).__name__}` that hides a Python function. Pass "
        "that function to polars inside the memoized function, where its code can be seen"
    }


def held_code(value: Any) -> Any:
    """Return the class that `register_dataframe_namespace` or its like was given."""
    return value._ns if isinstance(value, pl.api.NameSpace) else None


DESCRIBERS: dict[str, Describer] = {"polars.Expr polars.LazyFrame": _plan}


# Rows


def _concatenate(columns: list[Any]) -> Any:
    """A batch whose values were all missing, or all whole numbers, has a narrower type."""
    joined = pl.concat(map(pl.DataFrame, columns), how="vertical_relaxed")
    return joined.to_series() if isinstance(columns[0], pl.Series) else joined


COLUMNS = Columns(
    accepts=lambda value: isinstance(value, pl.DataFrame | pl.Series),
    take=lambda column, positions: column[list(positions)],
    concatenate=_concatenate,
    layout=lambda column: f"polars {getattr(column, 'columns', 'Series')}",
    row=lambda column, at: (
        column[at] if isinstance(column, pl.Series) else column.row(at, named=True)
    ),
    as_items=False,
)
