"""NumPy arrays: their type, shape and values, whatever their strides."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .state import pickled_state
from .tokens import Fields, Unkeyable, digest_buffers

_PIECE = 1 << 22


def _pieces(array: Any) -> Iterator[Any]:
    """Yield an array's bytes in C order, copying a few megabytes at a time if it must copy."""
    if array.flags.c_contiguous or array.nbytes <= _PIECE or array.ndim == 0:
        yield np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    elif len(array) == 1:
        yield from _pieces(array.reshape(array.shape[1:]))
    else:
        rows = max(1, _PIECE * len(array) // array.nbytes)
        for start in range(0, len(array), rows):
            yield from _pieces(array[start : start + rows])


def values_of(array: Any) -> Any:
    """Return something that is equal for arrays of one type and shape with equal values."""
    dtype = array.dtype
    if dtype.names is not None:  # Field by field, as the padding between them is never written.
        return [values_of(array[name]) for name in dtype.names]
    if dtype.hasobject:
        return array.reshape(-1).tolist()
    if dtype.char in "gG":  # A long double has padding of its own.
        return array.astype(str).reshape(-1).tolist()
    return digest_buffers(_pieces(array) if array.nbytes else ())


def _dtype(dtype: Any) -> Any:
    if dtype.names is not None:
        fields = [(name, _dtype(dtype[name]), dtype.fields[name][1]) for name in dtype.names]
        return [dtype.itemsize, fields]
    if dtype.subdtype is not None or dtype.kind == "T":
        return str(dtype)
    return f"{dtype.str} {dtype.type.__name__ if dtype.isbuiltin == 2 else ''}"


def _array(value: Any) -> Fields:
    array = np.asarray(value)
    fields = {"dtype": _dtype(array.dtype), "shape": array.shape, "<values>": values_of(array)}
    return fields | getattr(value, "__dict__", {})


def _masked(array: Any) -> Fields:
    fill = array._fill_value  # Reading `fill_value` would set it.
    default = fill is None or np.array_equal(fill, np.ma.default_fill_value(array))
    return {
        "data": array.data,
        "mask": np.ma.getmaskarray(array),
        "<fill>": None if default else fill,
    }


def _scalar(value: Any) -> Fields:
    is_simple = value.dtype.char in "?bhilqBHILQefdFD"
    return {"<value>": value.tobytes().hex()} if is_simple else _array(value)


def _ufunc(ufunc: Any) -> Fields:
    name = ufunc.__name__
    for module in (np, sys.modules.get("scipy.special"), sys.modules.get("numpy._core.umath")):
        if getattr(module, name, None) is ufunc:
            return {"<name>": name, "<module>": module}
    raise Unkeyable(f"the code of the ufunc `{name}` cannot be read")


def _generator(generator: Any) -> Fields:
    """The global generator, which SciPy's distributions hold, is randomness like any other."""
    return {} if generator is np.random.mtrand._rand else pickled_state(generator)


def _vectorized(function: Any) -> Fields:
    names = ("pyfunc", "otypes", "excluded", "signature")
    return {name: getattr(function, name) for name in names}


DESCRIBERS: dict[str, Callable[[Any], Fields]] = {
    "numpy.ndarray": _array,
    "numpy.memmap": lambda array: _array(np.asarray(array)),
    "numpy.MaskedArray": _masked,
    "numpy.generic": _scalar,
    "numpy.ufunc": _ufunc,
    "numpy.RandomState": _generator,
    "numpy.vectorize": _vectorized,
}
