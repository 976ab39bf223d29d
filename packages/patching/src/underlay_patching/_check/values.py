"""Whether two values are the same: exactly for defaults, within tolerance for results."""

import cmath
import dataclasses
import reprlib
from collections.abc import Mapping
from typing import Any

from .._errors import describe
from .._libraries import numpy, torch


def difference(expected: object, actual: object, *, exact: bool) -> str | None:
    """Where and how the two first differ, or `None`."""
    pending: list[tuple[str, Any, Any]] = [("", expected, actual)]
    seen: dict[tuple[int, int], object] = {}  # holds each pair, so that no id is used twice
    while pending:
        path, left, right = pending.pop()
        if left is right or (id(left), id(right)) in seen:
            continue
        seen[id(left), id(right)] = left, right
        ours, theirs = _parts(left, exact), _parts(right, exact)
        if ours is None or theirs is None:
            found = _leaf_difference(left, right, exact)
        elif not isinstance(right, type(left)):
            found = f"expected a {type(left).__name__}, got a {type(right).__name__}"
        elif ours.keys() != theirs.keys():
            found = f"only one has {min(ours.keys() ^ theirs.keys())}"
        else:
            pending += [(path + step, ours[step], theirs[step]) for step in reversed(ours)]
            continue
        if found:
            return f"at {path}: {found}" if path else found
    return None


def _parts(value: Any, exact: bool) -> dict[str, Any] | None:
    if isinstance(value, Mapping):
        return {f"[{key!r}]": item for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return {f"[{index}]": item for index, item in enumerate(value)}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {
            f".{f.name}": getattr(value, f.name) for f in dataclasses.fields(value) if f.compare
        }
    # Two results are never one object, so their state decides. A sentinel is only its identity.
    by_identity = type(value).__eq__ is object.__eq__  # type: ignore[comparison-overlap]
    if by_identity and not exact and not callable(value) and hasattr(value, "__dict__"):
        return {f".{name}": item for name, item in vars(value).items()}
    return None


def _leaf_difference(left: Any, right: Any, exact: bool) -> str | None:
    try:
        if torch.is_tensor(left) and torch.is_tensor(right):
            return torch.tensor_difference(left, right, exact)
        if numpy.is_array(left) and numpy.is_array(right):
            return numpy.array_difference(left, right, exact)
        if isinstance(left, (float, complex)) and isinstance(right, (float, complex)):
            tolerance = 0 if exact else 1e-7
            same = cmath.isclose(left, right, rel_tol=tolerance, abs_tol=tolerance)
            same = same or (cmath.isnan(left) and cmath.isnan(right))
        elif any(torch.is_tensor(value) or numpy.is_array(value) for value in (left, right)):
            same = False  # `==` would broadcast the other against it
        else:
            same = bool(left == right)
    except Exception as error:
        return f"they cannot be compared ({describe(error)})"
    return None if same else f"expected {reprlib.repr(left)}, got {reprlib.repr(right)}"
