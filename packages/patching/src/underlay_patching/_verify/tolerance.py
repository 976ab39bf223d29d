"""Whether two arrays differ by more than rounding explains."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._libraries.arrays import library_of

_FLOAT32 = 2**-23  # its epsilon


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
        if right.dtype == other.dtype or len(usual) < self.count:
            same |= (
                (size >= largest / 2)
                & (abs(other) >= largest / 2)
                & (right == right)
                & ((right.real < 0) == (other.real < 0))
            )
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
    if library is not library_of(actual) or library.form(expected) != library.form(actual):
        got = library.form(actual) if library is library_of(actual) else type(actual).__name__
        return math.inf, f"expected {library.form(expected)}, got {got}"
    old, new = library.numbers(expected), library.numbers(actual)
    if not (limits := library.precision(expected)):
        wrong = int((old != new).sum())
        return (
            math.inf if wrong else 0.0,
            f"{wrong} of {len(old)} elements differ" if wrong else None,
        )
    epsilon, largest = limits
    error = Error(old, new, largest)
    # A gradient that is zero in theory holds only the rounding errors of larger ones.
    floor = (largest_gradient or 0) * _FLOAT32 * (epsilon >= _FLOAT32)
    is_default = tolerance == Tolerance()

    def is_close(found: Error) -> bool:
        rtol, atol = _defaults(epsilon, found.scale, largest_gradient is not None)
        rtol = rtol if tolerance.rtol is None else tolerance.rtol
        return found.within(rtol, atol + floor if tolerance.atol is None else tolerance.atol)

    if not error.max or (is_close(error) and not (is_default and epsilon > _FLOAT32)):
        return error.max, None
    wide = exact() if epsilon >= _FLOAT32 and (is_default or is_16_bit) else None
    fits = is_default and epsilon > _FLOAT32 and _is_rounding(error, error, epsilon, 0, 2)
    if library_of(wide) is library and len(wide := library.numbers(wide)) == len(old):
        noise, found = Error(wide, old, largest), Error(wide, new, largest)
        # Random numbers drawn in another type are other numbers, and no guide to rounding.
        is_guide = noise.rms <= max(noise.typical / 4, 256 * floor * (1 + 255 * is_16_bit))
        if is_default and is_guide:
            is_rounded = is_16_bit and noise.rms > 8 * _FLOAT32 * noise.typical
            step = max(epsilon, 2**-7) if is_rounded and epsilon == _FLOAT32 else epsilon
            fits = _is_rounding(found, noise, step, 3 if is_16_bit else 8, 1.25)
        fits = fits or (is_close(found) and not (is_default and epsilon > _FLOAT32))
    if fits:
        return error.max, None
    if error.max == math.inf:
        return (
            math.inf,
            f"{int((error.each == math.inf).sum())} elements are NaN or infinite in one",
        )
    return error.max, f"by up to {error.max:.3g}, where the values reach {error.scale:.3g}"


def _defaults(epsilon: float, scale: float, is_gradient: bool) -> tuple[float, float]:
    """Those of `torch.testing.assert_close`, with `atol` following values that are far from 1."""
    rtol, atol = (1e-7, 1e-7) if epsilon < _FLOAT32 else (1.3e-6, 1e-5)
    rtol = 2 * epsilon if epsilon > _FLOAT32 else rtol
    return rtol, max(atol * min(scale, 1), (8 if is_gradient else 2) * rtol * scale * (rtol < 1e-5))


def _is_rounding(found: Error, noise: Error, epsilon: float, times: float, steps: float) -> bool:
    """Whether an error is at most some times the original's own, plus some steps of the type."""
    return (
        found.rms <= times * noise.rms + steps * epsilon * found.typical
        and found.max <= times * noise.max + 2 * steps * epsilon * found.scale
        and found.max < math.inf
    )
