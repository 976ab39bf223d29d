"""polars: the rows of its frames and series."""

from typing import Any

import polars as pl

from .protocol import Columns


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
