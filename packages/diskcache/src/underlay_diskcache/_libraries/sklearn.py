"""scikit-learn's estimators and SciPy's sparse arrays, without the notes that use leaves."""

from typing import Any

from .protocol import Describer, Fields, attributes

_NOTES = frozenset(
    {"_stop_words_id", "_has_canonical_format", "_has_sorted_indices", "has_canonical_format"}
)


def _settled(value: Any) -> Fields:
    return {name: part for name, part in sorted(attributes(value).items()) if name not in _NOTES}


def _neighbour_tree(tree: Any) -> Fields:
    state = tree.__getstate__()
    return {"<state>": state[:7] + state[11:]}  # Between them are four counters of queries.


DESCRIBERS: dict[str, Describer] = {
    "sklearn.BaseEstimator": _settled,
    **dict.fromkeys(("sklearn.BinaryTree64", "sklearn.BinaryTree32"), _neighbour_tree),
    **dict.fromkeys(("scipy._cs_matrix", "scipy._coo_base"), _settled),
}
