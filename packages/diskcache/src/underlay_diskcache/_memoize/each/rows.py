"""Results as rows: checking a batch's result, taking some of its rows, and joining them.

A *column* has one row for each item: a list, or an array, tensor or table of a library that we
know. A result is a column, or a dict, tuple or dataclass of results.
"""

import copy
import dataclasses
from collections import UserDict
from collections.abc import Callable, Sequence
from itertools import chain
from types import SimpleNamespace
from typing import Any

from ..._libraries.protocol import Columns
from ..._libraries.registry import hook_for

_MOST_DEPTH = 32


def _scatter(whole: list[Any], targets: Sequence[int], rows: list[Any]) -> bool:
    for target, row in zip(targets, rows, strict=True):
        whole[target] = row
    return True


_LISTS = Columns(
    accepts=lambda value: True,
    take=lambda rows, positions: list(map(rows.__getitem__, positions)),
    concatenate=lambda lists: list(chain.from_iterable(lists)),
    layout=lambda rows: "list",
    objects=lambda rows: [rows],
    allocate=lambda rows, count: [None] * count,
    scatter=_scatter,
)


class _NotRows(Exception):
    """A part of a result, with its path, is no column."""


def columns_for(value: Any) -> Columns | None:
    """Return the operations on this kind of column; `None` if `value` is no column."""
    if isinstance(value, list):
        return _LISTS
    cls: Any = type(value)
    columns: Columns | None = hook_for(cls, "COLUMNS")
    return columns if columns and columns.accepts(value) else None


def _map(
    change: Callable[[Columns, Any, str], Any], value: Any, path: str = "", depth: int = 0
) -> Any:
    """Return a result like `value`, with `change(operations, column, path)` for each column."""
    if columns := columns_for(value):
        return change(columns, value, path)
    if value is None and path:
        return None
    cls: Any = type(value)
    is_record = isinstance(value, dict | UserDict | SimpleNamespace) or (
        dataclasses.is_dataclass(cls)
    )
    if depth > _MOST_DEPTH or not (is_record or isinstance(value, tuple)):
        raise _NotRows(value, path)
    if isinstance(value, tuple):
        parts = [_map(change, part, f"{path}[{at}]", depth + 1) for at, part in enumerate(value)]
        return getattr(cls, "_make", cls)(parts)
    new, entries = copy.copy(value), value if isinstance(value, dict) else {}
    for name, part in entries.items():
        new[name] = _map(change, part, f"{path}[{name!r}]", depth + 1)
    fields = (
        [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else ()
    )
    for name in dict.fromkeys([*fields, *getattr(value, "__dict__", ())]):
        part = getattr(value, name, None)
        if name in entries:  # As in a `ModelOutput`, whose attributes are its entries.
            object.__setattr__(new, name, new[name])
        elif not (name.startswith("_") and isinstance(part, int | str)):  # Its own bookkeeping.
            object.__setattr__(new, name, _map(change, part, f"{path}.{name}", depth + 1))
    return new


def _listed(result: Any) -> dict[str, tuple[Columns, Any]]:
    found: dict[str, tuple[Columns, Any]] = {}

    def note(columns: Columns, column: Any, path: str) -> Any:
        found[path] = columns, column
        return column

    _map(note, result)
    return found


def check(result: Any, count: int, function: str) -> None:
    """Raise an error that says what to return, unless `result` has `count` rows."""
    try:
        if not (found := _listed(result)):
            raise _NotRows(result, "")
    except _NotRows as error:
        part, path = error.args
        what = "0-d array" if getattr(part, "ndim", None) == 0 else type(part).__name__
        what = f"{type(result).__name__} whose `{path}` is of type {what}" if path else what
        raise TypeError(
            f"with each=, `{function}` must return one row for each item, as a list, an array, a "
            f"tensor or a table, or as a dict, tuple or dataclass of those; not a {what}. Leave "
            "out what belongs to the whole batch, or repeat it for each item."
        ) from None
    for path, (columns, column) in found.items():
        if (returned := columns.count(column)) != count:
            raise ValueError(
                f"with each=, `{function}` must return one row for each item: it was given {count} "
                f"and returned {returned}{f' in `{path}`' if path else ''}"
            )


def take(result: Any, positions: Sequence[int]) -> Any:
    """Return a copy of some rows, as a result of the same kind."""
    return _map(lambda columns, column, _: columns.take(column, positions), result)


def row(result: Any, position: int) -> Any:
    """Return one row, as `cache_if` gets it."""
    return _map(lambda columns, column, _: columns.row(column, position), result)


def failures(result: Any) -> list[tuple[int, BaseException]]:
    """Return the exceptions among the rows or in their columns, each after its position."""
    return [
        (position, value)
        for columns, column in _listed(result).values()
        for values in columns.objects(column)
        for position, value in enumerate(values)
        if isinstance(value, BaseException)
    ]


def unlabelled(result: Any, items: Any) -> Any:
    """Return the result without its rows' labels, if those only tell where the items stood."""
    return _map(lambda columns, column, _: columns.unlabel(column, items), result)


def labelled(result: Any, items: Any) -> Any:
    """Undo `unlabelled`, for the items as this caller has them."""
    return _map(lambda columns, column, _: columns.relabel(column, items), result)


class Output:
    """A result of `count` rows, which arrive in any order."""

    def __init__(self, count: int, function: str) -> None:
        self._count, self._function = count, function
        self._first: Any = None
        self._layout: list[str] = []
        self._columns: dict[str, _Column] = {}

    def put(self, result: Any, targets: Sequence[int]) -> None:
        """Copy the rows of `result` to these positions."""
        found = _listed(result)
        layout = sorted(
            f"{path} {each.layout(column)}".lstrip() for path, (each, column) in found.items()
        )
        if not self._layout:
            self._first, self._layout = result, layout
            self._columns = {path: _Column(*pair, self._count) for path, pair in found.items()}
        elif layout != self._layout:
            odd = sorted(set(layout) ^ set(self._layout))
            raise ValueError(
                f"with each=, the rows of `{self._function}` must be alike in every batch, but "
                f"only some have {' and '.join(odd[:4])}. For rows of different lengths, return a "
                "list. The rows that are stored stay until the function changes, or its clear() "
                "is called."
            )
        for path, (_, column) in found.items():
            self._columns[path].put(column, targets)

    def join(self, repeats: dict[int, int]) -> Any:
        """Return the result. Each of `repeats` was not put, and copies the row that it maps to."""
        return _map(lambda _, __, path: self._columns[path].join(repeats), self._first)


class _Column:
    """Rows go straight to their places where the library can do that, and are otherwise joined."""

    def __init__(self, operations: Columns, first: Any, count: int) -> None:
        self._operations, self._count = operations, count
        self._whole = operations.allocate(first, count)
        self._pieces: list[tuple[Any, Sequence[int]]] = []

    def put(self, column: Any, targets: Sequence[int]) -> None:
        if self._whole is None or not self._operations.scatter(self._whole, targets, column):
            # A copy, as the function may use its buffer again.
            self._pieces.append((self._operations.take(column, range(len(targets))), targets))

    def join(self, repeats: dict[int, int]) -> Any:
        operations, whole = self._operations, self._whole
        if not self._pieces:
            if repeats:
                again = operations.take(whole, list(repeats.values()))
                again = list(map(_copy, again)) if operations is _LISTS else again
                operations.scatter(whole, list(repeats), again)
            return whole
        pieces = self._pieces if whole is None else [(whole, range(self._count)), *self._pieces]
        order = [0] * self._count
        for source, target in enumerate(chain.from_iterable(targets for _, targets in pieces)):
            order[target] = source
        for repeat, first in repeats.items():
            order[repeat] = order[first]
        return operations.take(operations.concatenate([piece for piece, _ in pieces]), order)


def _copy(row: Any) -> Any:
    """An item that repeats gets a row of its own, as the caller may edit it."""
    try:
        return row if isinstance(row, BaseException) else copy.deepcopy(row)
    except Exception:  # Then it could not be stored either, and a warning has said so.
        return row
