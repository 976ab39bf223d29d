"""Shapes and strides."""

from __future__ import annotations

from ._sequences import prod

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


def canonicalize_strides(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    """The strides with 0 for each axis of size 1, so that equal layouts compare equal.

    >>> canonicalize_strides((2, 1, 3), (3, 3, 1))
    (3, 0, 1)
    """
    if len(shape) != len(strides):
        raise ValueError(f"expected one stride for each axis of {shape}, got {strides}")
    return tuple(0 if size == 1 else stride for size, stride in zip(shape, strides, strict=True))


def strides_for_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """Row-major strides in elements, with 0 for each axis of size 1.

    >>> strides_for_shape((2, 1, 3))
    (3, 0, 1)
    """
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step)
        step = step * size
    return canonicalize_strides(shape, strides[::-1])


def get_contraction(old: Sequence[int], new: Sequence[int]) -> list[list[int]] | None:
    """For each new axis, the old axes merged into it; `None` if merging cannot give `new`.

    Each axis takes as few as it can, so one of size 1 takes none, and the last takes the rest.

    >>> get_contraction((2, 3, 4), (6, 4)), get_contraction((2, 3), (3, 2))
    ([[0, 1], [2]], None)
    """
    if not new:
        return [] if prod(old) == 1 else None
    # Keyed by how many old axes are used up. A size of 0 matches runs of several lengths, and only
    # a later axis shows which was right, so all are kept.
    ways: dict[int, list[list[int]]] = {0: []}
    for size in new:
        earlier, ways = ways, {}
        for start, groups in earlier.items():
            for end in range(start, len(old) + 1):
                if end not in ways and prod(old[start:end]) == size:
                    ways[end] = [*groups, list(range(start, end))]
    return ways.get(len(old))
