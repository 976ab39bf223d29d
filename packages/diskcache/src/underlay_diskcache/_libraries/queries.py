"""The library functions that look up the names in a text: their caller's variables, or any code.

These are tables and not hooks in each library's file, as they are needed before it is imported.
"""

from collections.abc import Callable
from typing import Any, NamedTuple


class Language(NamedTuple):
    """How one library's texts name variables."""

    library: str
    functions: str
    pattern: str = r"\w+"  # Finds the names.
    can_read: Callable[[Any], bool] | None = None  # Which values it can use, if not all.
    on: str | None = None  # It is a method of the library's `"object"`s, or in its `"module"`.


def _is_table(value: Any) -> bool:
    if type(value) in (dict, list):
        members = value.values() if type(value) is dict else value
        return bool(value) and all(type(each).__name__ == "ndarray" for each in members)
    kinds = "DataFrame Series LazyFrame Table Dataset Scanner RecordBatchReader DuckDBPyRelation"
    names = {base.__name__ for base in type(value).__mro__}
    return (
        not names.isdisjoint([*kinds.split(), "ndarray"]) and "torch" not in type(value).__module__
    )


LANGUAGES = [
    Language("pandas", "query eval", r"@\s*(\w*)", on="object"),
    Language("pandas", "eval read_hdf", on="module"),
    Language("duckdb", "sql query execute executemany from_query table", can_read=_is_table),
    Language("polars", "sql", can_read=_is_table, on="module"),
    Language("numexpr", "evaluate", on="module"),
    Language("patsy", "dmatrix dmatrices from_formula ols wls gls glm logit probit mixedlm"),
    Language(
        "ipython", "system getoutput ev ex run_cell run_line_magic run_cell_magic", on="object"
    ),
]

QUERY_FUNCTIONS = frozenset(name for each in LANGUAGES for name in each.functions.split())

# The functions that import whatever a dotted name leads to, each with its package.
NAME_LOOKUPS = {
    "fromimport": "underlay_helpers",
    "locate": "pydoc",
    "resolve_name": "pkgutil",
    **dict.fromkeys(("instantiate", "get_class", "get_method", "get_object"), "hydra"),
}
