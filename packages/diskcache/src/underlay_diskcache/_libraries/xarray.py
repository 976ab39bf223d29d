"""xarray: a variable counts by its values, whether they are in memory or still in a file."""

from typing import Any

from .numpy import values_of
from .protocol import GENERAL, Describer, Fields

_PIECE = 1 << 24
_LAZY = ("MemoryCachedArray", "CopyOnWriteArray", "LazilyIndexedArray")


def _as_if_unused(value: Any) -> Fields:
    """Reading `attrs` turns `None` into an empty dict, and `_close` holds the open file."""
    state = {name: getattr(value, name, ()) for name in ("_attrs", "_encoding", "_close")}
    kept = {
        name: None if name == "_close" else part or None
        for name, part in state.items()
        if part != ()
    }
    return {GENERAL: True, **kept}


def _variable(variable: Any) -> Fields:
    fields = _as_if_unused(variable)
    if type(variable._data).__name__ in _LAZY:
        # Slices are read afresh, so the variable itself stays lazy, and memory stays bounded.
        count = len(variable) if variable.ndim else 0
        rows = max(1, _PIECE * count // max(1, variable.nbytes))
        pieces = (variable[start : start + rows] for start in range(0, count, rows))
        digests = [values_of(piece.values) for piece in (pieces if variable.ndim else [variable])]
        fields["_data"] = (str(variable.dtype), variable.shape, digests)
    return fields


def held_code(value: Any) -> Any:
    """Return the class behind an accessor, as in `dataset.mine.method()`."""
    return value._accessor if type(value).__name__ == "_CachedAccessor" else None


DESCRIBERS: dict[str, Describer] = {
    "xarray.Variable": _variable,
    "xarray.Dataset xarray.DataArray": _as_if_unused,
}
