"""Whether two defaults are the same value."""

from collections.abc import Mapping
from typing import Any

from .._libraries.registry import library_of


def same_value(expected: object, actual: object) -> bool:
    """Exact equality, part by part. Arrays need the same type and shape, and NaN equals NaN."""
    pending: list[tuple[Any, Any]] = [(expected, actual)]
    seen: dict[tuple[int, int], object] = {}  # holds each pair, so that no id is used twice
    for left, right in pending:
        if left is right or (id(left), id(right)) in seen:
            continue
        seen[id(left), id(right)] = left, right
        ours, theirs = _parts(left), _parts(right)
        if ours is None or theirs is None:
            if not equal(left, right):
                return False
        elif isinstance(right, type(left)) and ours.keys() == theirs.keys():
            pending += [(ours[key], theirs[key]) for key in ours]
        else:
            return False
    return True


def _parts(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, (list, tuple)):
        return dict(enumerate(value))
    if fields := getattr(type(value), "__dataclass_fields__", None):
        return {name: getattr(value, name, None) for name, field in fields.items() if field.compare}
    return value if isinstance(value, Mapping) else None


def equal(left: Any, right: Any) -> bool:
    """`==` for any two values: false where it would raise or broadcast, and true of two NaNs."""
    library = library_of(left)
    try:
        if library is not library_of(right):
            return False
        if not library:
            same = left.equals(right) if hasattr(left, "equals") else left == right  # a table
            return bool(same or (left != left and right != right))
        if library.form(left) != library.form(right):
            return False
        left, right = library.numbers(left), library.numbers(right)
        same = left == right
        return bool(same.all() or (same | ((left != left) & (right != right))).all())
    except Exception:
        return False
