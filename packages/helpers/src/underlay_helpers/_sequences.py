"""Sequences and mappings."""

from __future__ import annotations

from ._generic import Generic, T
from ._integers import is_symbolic

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Mapping
    from typing import Any, SupportsIndex, TypeVar, overload

    K = TypeVar("K")

# Some containers have no bottom: each row of a `numpy.matrix` is a new matrix.
MAX_DEPTH = 100_000


def prod(xs: Iterable[T]) -> T | int:
    """The product of anything with `*`; the int 1 when empty. No element is changed in place.

    >>> prod((2, 3, 4)), prod([])
    (24, 1)
    """
    result: Any = 1
    for index, x in enumerate(xs):  # With no `next(xs, 1)`, which torch 2.4 cannot compile.
        result = result * x if index else x
    return result  # type: ignore[no-any-return]


def dedup(xs: Iterable[T]) -> list[T]:
    """The hashable elements without repeats, first seen first.

    >>> dedup([3, 1, 3, 2, 1])
    [3, 1, 2]
    """
    return list(dict.fromkeys(xs))


def argfix(*xs: Any) -> tuple[Any, ...]:
    """One plain tuple, whether the values came one by one, as a tuple or as a list.

    >>> argfix(1, 2), argfix((1, 2)), argfix([1, 2])
    ((1, 2), (1, 2), (1, 2))
    """
    if not xs or not isinstance(xs[0], tuple | list):
        return xs
    if len(xs) > 1:
        raise ValueError(f"expected one sequence or separate values, got both: {xs!r}")
    return tuple(xs[0])


if TYPE_CHECKING:

    @overload
    def argsort(xs: tuple[Any, ...]) -> tuple[int, ...]: ...  # type: ignore[overload-overlap]
    @overload
    def argsort(xs: Iterable[Any]) -> list[int]: ...


def argsort(xs: Iterable[Any]) -> tuple[int, ...] | list[int]:
    """The indices that sort `xs`, stably and with NaN last: a tuple for a tuple, else a list.

    >>> argsort((30, 10, 20)), argsort("bab")
    ((1, 2, 0), [1, 0, 2])
    """
    keys = [(bool(x != x), x) for x in xs]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    return tuple(order) if isinstance(xs, tuple) else order


def _equal(a: Any, b: Any) -> bool:
    """`==` with one answer for arrays too: the same shape and all elements equal."""
    if a is b:
        return True
    if getattr(a, "ndim", 0) or getattr(b, "ndim", 0):
        same: Any = getattr(a, "shape", None) == getattr(b, "shape", None) and a == b
        while getattr(same, "ndim", 0):
            same = same.all()
        return bool(same)
    return bool(a == b)


def all_same(xs: Iterable[object]) -> bool:
    """Whether all elements are equal; true when empty. Arrays are compared whole.

    >>> all_same([1, 1]), all_same([1, 2]), all_same([])
    (True, False, True)
    """
    rest = iter(xs)
    first = next(rest, None)
    return all(_equal(x, first) for x in rest)


def all_int(xs: Iterable[object]) -> bool:
    """Whether every element is a Python `int`; true when empty.

    >>> all_int((1, 2)), all_int((1, 2.0))
    (True, False)
    """
    return all(isinstance(x, int) for x in xs)


def make_tuple(x: SupportsIndex | Iterable[int], count: int) -> tuple[int, ...]:
    """An integer repeated `count` times, or a sequence of any length as a tuple.

    >>> make_tuple(3, 2), make_tuple([1, 2], 2)
    ((3, 3), (1, 2))
    """
    if type(x) is int or is_symbolic(x):
        return (x,) * count  # type: ignore[return-value]
    # Arrays of every shape have `__index__`, so it alone does not make an integer.
    if hasattr(x, "__index__") and not getattr(x, "ndim", 0):
        return (x.__index__(),) * count
    return tuple(x)  # type: ignore[arg-type]


def _is_nested(x: object) -> bool:
    from collections.abc import Mapping

    return hasattr(type(x), "__iter__") and not isinstance(x, str | Mapping)


def _is_0d(x: object) -> bool:
    return getattr(x, "ndim", None) == 0 and hasattr(type(x), "__len__")


def _scalar(x: Any) -> Any:
    # NumPy's own scalars keep what `item()` would lose, such as the unit of a datetime.
    return x[()] if hasattr(x, "__array_interface__") else x.item()


def flatten(xss: Iterable[Iterable[T]]) -> list[T]:
    """One level less. Strings, mappings and scalars are leaves; a 0-d array gives its scalar.

    >>> flatten([[1, [2]], (3,), "ab"])
    [1, [2], 3, 'ab']
    """
    flat: list[Any] = []
    for xs in xss:
        if type(xs) in (list, tuple):
            flat += xs
        else:
            flat += [_scalar(xs)] if _is_0d(xs) else xs if _is_nested(xs) else [xs]
    return flat


def fully_flatten(x: object) -> list[Any]:
    """All the leaves of `x`, which are those of `flatten`, through up to 100,000 levels.

    A container that holds itself is a `ValueError`.

    >>> fully_flatten([1, [(2, "ab"), [{"k": 3}]]])
    [1, 2, 'ab', {'k': 3}]
    """
    leaves = []
    # Each open container is held as well as its iterator, so that its id cannot be reused.
    open_levels: dict[int, tuple[Any, Any]] = {0: (None, iter([x]))}
    while open_levels:
        for item in next(reversed(open_levels.values()))[1]:
            if type(item) in (int, float) or not _is_nested(item):
                leaves.append(item)
            elif _is_0d(item):
                leaves.append(_scalar(item))
            elif id(item) in open_levels:
                raise ValueError(f"cannot flatten a {type(item).__name__} that holds itself")
            elif len(open_levels) > MAX_DEPTH:
                raise ValueError(
                    f"a {type(item).__name__} is nested more than {MAX_DEPTH:,} levels deep; "
                    "if its elements are always containers, convert it to a list or array first"
                )
            else:
                open_levels[id(item)] = item, iter(item)
                break
        else:
            open_levels.popitem()
    return leaves


def partition(xs: Iterable[T], test: Callable[[T], object]) -> tuple[list[T], list[T]]:
    """The elements that pass `test` and those that fail it, each in order.

    >>> partition(range(5), lambda x: x % 2)
    ([1, 3], [0, 2, 4])
    """
    passing: list[T] = []
    failing: list[T] = []
    for x in xs:
        (passing if test(x) else failing).append(x)
    return passing, failing


def merge_dicts(dicts: Iterable[Mapping[K, T]]) -> dict[K, T]:
    """The union. A key with two different values is a `RuntimeError` that names it.

    >>> merge_dicts([{"a": [1]}, {"a": [1], "b": [2]}])
    {'a': [1], 'b': [2]}
    """
    merged: dict[K, T] = {}
    for mapping in dicts:
        for key, value in mapping.items():
            if not _equal(merged.setdefault(key, value), value):
                raise RuntimeError(f"key {key!r} has two values: {merged[key]!r} and {value!r}")
    return merged


def get_single_element(xs: Collection[T]) -> T:
    """The only element. Any other count is an `AssertionError`, under `python -O` too.

    >>> get_single_element({7})
    7
    """
    if len(xs) != 1:
        raise AssertionError(f"expected exactly one element, got {len(xs)}")
    return next(iter(xs))


def unwrap(x: T | None) -> T:
    """`x`, unless it is `None`: that is an `AssertionError`, under `python -O` too.

    >>> unwrap(0)
    0
    """
    if x is None:
        raise AssertionError("expected a value, got None")
    return x


class LazySeq(Generic[T]):
    """Indexing that calls a function: `seq[i]` is `fn(i)`, computed each time.

    >>> LazySeq(lambda i: i * i)[12]
    144
    """

    def __init__(self, fn: Callable[[int], T]) -> None:
        self._fn = fn

    def __getitem__(self, index: int) -> T:
        return self._fn(index)
