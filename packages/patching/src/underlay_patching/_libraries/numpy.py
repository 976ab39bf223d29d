"""Comparing NumPy arrays, for programs that have loaded NumPy."""

import sys
from typing import Any

# (relative, absolute) by bytes in a float: the defaults of `torch.testing.assert_close`.
_TOLERANCES = {2: (1e-3, 1e-5), 4: (1.3e-6, 1e-5)}


def is_array(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, (numpy.ndarray, numpy.inexact))


def array_difference(expected: Any, actual: Any, exact: bool) -> str | None:
    numpy = sys.modules["numpy"]
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return f"expected {expected.dtype}{expected.shape}, got {actual.dtype}{actual.shape}"
    if expected.dtype.kind in "fc":
        rtol, atol = (0, 0) if exact else _TOLERANCES.get(expected.real.itemsize, (1e-7, 1e-7))
        same = numpy.isclose(actual, expected, rtol, atol, equal_nan=True)
    else:
        same = actual == expected
    wrong = expected.size - numpy.count_nonzero(same)
    return f"{wrong} of {expected.size} elements differ" if wrong else None
