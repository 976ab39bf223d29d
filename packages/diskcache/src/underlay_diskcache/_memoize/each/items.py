"""The argument that `each=` names, and its items."""

from collections.abc import (
    AsyncIterable,
    Iterable,
    Iterator,
    KeysView,
    Mapping,
    Sequence,
    Set,
    Sized,
)
from dataclasses import replace
from itertools import islice
from typing import Any

from ..._keys import Key, below, digest_of
from ..call import Call
from .rows import columns_for

_KEYED_AT_ONCE = 4096  # items, which then stay in the processor's cache with their digests


class Argument:
    """What one call was `given` for items, and how to make the same call with others."""

    def __init__(self, call: Call, may_be_async: bool = False) -> None:
        self.name = name = call.options.each or ""
        self.skip = below(call.options.ignore.arguments, name)
        self._call = call
        bound = call.function.keyer.signature().bind(*call.args, **call.kwargs)
        parameter = bound.signature.parameters[name]
        position = list(bound.signature.parameters).index(name)
        by_position = parameter.kind is not parameter.KEYWORD_ONLY and position < len(call.args)
        self._position = position if by_position else None
        given = bound.arguments.get(name, parameter.default)
        is_table = isinstance(given, Mapping) or hasattr(given, "columns")  # It yields their names.
        is_unordered = isinstance(given, Set) and not isinstance(given, KeysView)
        is_iterable = isinstance(given, Iterable | AsyncIterable if may_be_async else Iterable)
        is_indexed = isinstance(given, Sized) and hasattr(given, "__getitem__")  # torch's `Dataset`
        is_refused = is_table or is_unordered or isinstance(given, str | bytes)
        if is_refused or not (is_iterable or is_indexed):
            advice = ". Pass one of its columns, or a list of its rows" if is_table else ""
            raise TypeError(
                f"`{call.function.qualname}` caches each item of `{name}`, which must be a list or "
                f"an array of them, not a {type(given).__name__}{advice}"
            )
        self.given: Any = given if is_iterable else map(given.__getitem__, range(len(given)))

    def call_with(self, values: Any) -> Call:
        call, at = self._call, self._position
        if at is None:
            return replace(call, kwargs={**call.kwargs, self.name: values})
        return replace(call, args=(*call.args[:at], values, *call.args[at + 1 :]))

    def chunks(self, size: int) -> Iterator["Items"]:
        """Yield the items `size` at a time, reading no further."""
        if _is_kept(self.given):
            whole = Items(self, self.given)
            for start in range(0, len(whole), size):
                yield whole.pick(range(start, min(start + size, len(whole))))
        else:
            for values in _pages(self.given, size):
                yield Items(self, values)


class Items:
    """Some items, in the kind of container that the function gets: the caller's, or a list."""

    def __init__(self, argument: Argument, values: Any) -> None:
        self.argument = argument
        self.values = values if _is_kept(values) else list(values)

    def __len__(self) -> int:
        return len(self.values)

    def call(self) -> Call:
        """Return the call of the function with just these."""
        return self.argument.call_with(self.values)

    def digests(self, key: Key) -> bytes:
        """Return the keys of the items' rows, joined."""
        columns = columns_for(self.values)
        if columns and (simple := columns.item_values(self.values)):
            return self._digests(key, *simple)
        return self.digests_as_objects(key)

    def digests_as_objects(self, key: Key) -> bytes:
        """Do so without the quicker way for some libraries' columns, which version 0.1 lacked."""
        columns = columns_for(self.values)
        kind = columns and columns.item_kind(self.values)
        return self._digests(key, None if kind is None else digest_of(kind), self.values)

    def _digests(self, key: Key, kind: Any, values: Iterable[Any]) -> bytes:
        name, skip = self.argument.name, self.argument.skip
        pages = _pages(values, _KEYED_AT_ONCE)
        return b"".join(b"".join(key.of_items(page, name, skip, kind)) for page in pages)

    def pick(self, positions: Sequence[int]) -> "Items":
        if columns := columns_for(self.values):
            return Items(self.argument, columns.take(self.values, positions))
        return Items(self.argument, tuple(map(self.values.__getitem__, positions)))


def _pages(values: Iterable[Any], size: int) -> Iterator[list[Any]]:
    rest = iter(values)
    while page := list(islice(rest, size)):
        yield page


def _is_kept(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return type(values) is tuple
    columns = columns_for(values)
    return columns is not None and columns.as_items
