"""The rows of NumPy arrays."""

from typing import Any

import numpy as np


def to_raw(array: Any) -> tuple[str, bytes] | None:
    """Return the type and the bytes of an array, if they are all that there is to it."""
    is_plain = type(array) is np.ndarray and array.dtype.kind in "biufcmM"
    if is_plain and array.dtype.isbuiltin != 2:  # Not a type that an extension has added.
        return array.dtype.str, array.tobytes()
    return None


def allocate(size: int) -> memoryview:
    """Return memory for `from_raw`. NumPy asks for huge pages, which are far quicker to fill."""
    return memoryview(np.empty(size, np.uint8))


def from_raw(dtype: str, data: memoryview, shape: list[int]) -> Any:
    """Return an array over `data`. NumPy refuses a type that holds pointers."""
    return np.frombuffer(data, dtype).reshape(shape)


def split(array: Any) -> list[Any]:
    """Return each row as an array of one row, copied as the function may reuse its buffer."""
    return [array[row : row + 1].copy() for row in range(len(array))]


def concatenate(rows: list[Any]) -> Any:
    """Join arrays of one row each."""
    return (np.ma if np.ma.isMaskedArray(rows[0]) else np).concatenate(rows)
