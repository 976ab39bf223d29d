"""scikit-learn's estimators and SciPy's sparse arrays, without the notes that use leaves."""

import sys
from typing import Any

from .protocol import Columns, Describer, Fields, attributes

_NOTES = frozenset(
    {"_stop_words_id", "_has_canonical_format", "_has_sorted_indices", "has_canonical_format"}
)


def _as_if_unused(value: Any) -> Fields:
    return {name: part for name, part in sorted(attributes(value).items()) if name not in _NOTES}


def _neighbour_tree(tree: Any) -> Fields:
    state = tree.__getstate__()
    return {"<state>": state[:7] + state[11:]}  # Between them are four counters of queries.


DESCRIBERS: dict[str, Describer] = {
    "sklearn.BaseEstimator": _as_if_unused,
    "sklearn.BinaryTree64 sklearn.BinaryTree32": _neighbour_tree,
    "scipy._cs_matrix scipy._coo_base": _as_if_unused,
}


# Rows of sparse arrays, as a vectorizer returns them


def _is_sparse(value: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return bool(sparse and sparse.issparse(value) and value.ndim == 2)


COLUMNS = Columns(
    accepts=_is_sparse,
    take=lambda array, positions: array.tocsr()[list(positions)].asformat(array.format),
    concatenate=lambda arrays: sys.modules["scipy.sparse"].vstack(arrays, arrays[0].format),
    layout=lambda array: f"scipy {array.shape[1:]}",
    count=lambda array: array.shape[0],
    row=lambda array, position: array.tocsr()[[position]],
    as_items=False,
)
