"""Whether two arrays differ by more than rounding explains."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._libraries.registry import library_of

_FLOAT32 = 2**-23  # its epsilon
_ATOL = 1e-5


@dataclass(frozen=True)
class Tolerance:
    """What the user has asked for. `None` follows the type."""

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for name, value in ("rtol", self.rtol), ("atol", self.atol):
            if value is not None and not (isinstance(value, (int, float)) and value >= 0):
                raise ValueError(f"{name} must be a number that is not negative, got {value!r}")


class Error:
    """How far one array is from another, which counts as right."""

    def __init__(self, right: Any, other: Any, largest: float) -> None:
        size, self.count = abs(right), len(right)
        # Masks hold the type's lowest value, which says nothing of the size of the rest.
        usual = size[size < largest / 2]
        self.scale, self.typical = _max(usual), _rms(usual, len(usual))
        same = (right == other) | ((right != right) & (other != other))
        same |= (right.real < -largest / 2) & (other.real < -largest / 2)
        self.sizes, self.each = size[~same], abs(right[~same] - other[~same])
        self.each[self.each != self.each] = math.inf
        self.sizes[~(self.sizes < math.inf)] = 0
        self.max, self.rms = _max(self.each), _rms(self.each, self.count)

    def within(self, rtol: float, atol: float) -> bool:
        return bool((self.each <= atol + rtol * self.sizes).all())


def _max(values: Any) -> float:
    return float(values.max()) if len(values) else 0.0


def _rms(values: Any, count: int) -> float:
    top = _max(values)
    return (
        top * math.sqrt(float(((values / top) ** 2).sum()) / count) if 0 < top < math.inf else top
    )


def judge(
    expected: Any,
    actual: Any,
    exact: Callable[[], Any],
    tolerance: Tolerance,
    is_16_bit: bool,
    largest_gradient: float | None = None,
) -> tuple[float, str | None]:
    """The largest error, and a description of it if it is too large.

    `exact` gives the original's result in twice the precision, or `None` if there is none.
    """
    library = library_of(expected)
    if library.form(expected) != library.form(actual):
        return math.inf, f"expected {library.form(expected)}, got {library.form(actual)}"
    old, new = library.numbers(expected), library.numbers(actual)
    if not (limits := library.precision(expected)):
        wrong = int((old != new).sum())
        return (math.inf, f"{wrong} of {len(old)} elements differ") if wrong else (0.0, None)
    epsilon, largest = limits
    error, is_default = Error(old, new, largest), tolerance == Tolerance()
    # A gradient that is zero in theory holds only the rounding errors of larger ones.
    floor = (largest_gradient or 0) * min(epsilon, _FLOAT32)

    def is_close(found: Error) -> bool:
        if is_default and epsilon > _FLOAT32:
            return _is_rounding(found, found, epsilon, times=0)
        rtol, atol = _defaults(epsilon, found.scale, largest_gradient is not None)
        rtol = rtol if tolerance.rtol is None else tolerance.rtol
        return found.within(rtol, atol + floor if tolerance.atol is None else tolerance.atol)

    if not error.max or is_close(error):
        return error.max, None
    wide = exact() if epsilon >= _FLOAT32 and (is_default or is_16_bit) else None
    if library_of(wide) is library and len(wide := library.numbers(wide)) == len(old):
        noise, found = Error(wide, old, largest), Error(wide, new, largest)
        # Random numbers drawn in another type are other numbers, and no guide to rounding.
        limit = (
            (noise.typical / 4, 2**16 * floor) if is_16_bit else (noise.typical / 1e3, 256 * floor)
        )
        # A float32 result, as under autocast, may have been through 16 bits on its way.
        is_rounded = is_16_bit and noise.rms > 8 * _FLOAT32 * noise.typical
        step = 2**-7 if is_rounded and epsilon == _FLOAT32 else epsilon
        # A result that is zero in theory holds nothing but noise, however large that makes it look.
        is_guide = is_default and (noise.rms <= max(limit) or noise.max <= _ATOL)
        if is_close(found) or (
            is_guide and _is_rounding(found, noise, step, 3 if is_16_bit else 8)
        ):
            return error.max, None
    if wrong := int((error.each == math.inf).sum()):
        return math.inf, f"{wrong} elements are NaN or infinite in one version only"
    return error.max, f"by up to {error.max:.3g}, where the values reach {error.scale:.3g}"


def _defaults(epsilon: float, scale: float, is_gradient: bool) -> tuple[float, float]:
    """Those of `torch.testing.assert_close`, with `atol` following values that are far from 1."""
    if epsilon > _FLOAT32:
        return 2 * epsilon, epsilon * scale
    rtol, atol, least = (1e-7, 1e-7, 1e-12) if epsilon < _FLOAT32 else (1.3e-6, _ATOL, 0)
    atol = min(atol, scale / 1000) if scale else atol
    return rtol, max(atol, least, (8 if is_gradient else 2) * rtol * scale)


def _is_rounding(found: Error, noise: Error, epsilon: float, times: int) -> bool:
    """Whether an error is at most some times the original's, plus about a step of the type."""
    return (
        found.max < math.inf
        and found.rms <= times * noise.rms + 1.25 * epsilon * found.typical
        and found.max <= times * noise.max + 2.5 * epsilon * found.scale
    )
