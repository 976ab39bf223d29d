"""The result of `stats()`."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class BufferStats:
    """`count`, `min`, `max`, `mean` and `std` of the finite values, and counts of special ones.

    `std` is the population's, as in NumPy. The `min` and `max` of integers and bools are exact
    ints. With no finite value, `count` is 0 and the other four are NaN.

    >>> view(bytes([0, 4])).stats()
    BufferStats(count=2, min=0, max=4, mean=2.0, std=2.0, nan=0, posinf=0, neginf=0, zeros=1)
    """

    __module__ = "underlay_bufferview._stats"  # which pickles and cache keys hold

    count: int
    min: float
    max: float
    mean: float
    std: float
    nan: int
    posinf: int
    neginf: int
    zeros: int


def without_finite_values(nan: int, posinf: int, neginf: int) -> BufferStats:
    return BufferStats(0, math.nan, math.nan, math.nan, math.nan, nan, posinf, neginf, 0)


def merge(a: BufferStats, b: BufferStats) -> BufferStats:
    """The statistics of two sets of values together."""
    counts = a.nan + b.nan, a.posinf + b.posinf, a.neginf + b.neginf, a.zeros + b.zeros
    if not (a.count and b.count):
        one = a if a.count else b
        return BufferStats(one.count, one.min, one.max, one.mean, one.std, *counts)
    count = a.count + b.count
    p, q = a.count / count, b.count / count
    # Weighted before they are subtracted or squared, so that nothing overflows.
    both = math.sqrt(p * q)
    std = math.hypot(math.sqrt(p) * a.std, math.sqrt(q) * b.std, both * a.mean - both * b.mean)
    mean = a.mean if a.mean == b.mean else p * a.mean + q * b.mean
    return BufferStats(count, min(a.min, b.min), max(a.max, b.max), mean, std, *counts)
