"""The argument that `each=` names, and its items."""

from collections.abc import AsyncIterable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from itertools import islice
from typing import Any

from ..._keys import Key, below, digest_of
from ..call import Call
from .rows import columns_for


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
        self.given = given = bound.arguments.get(name, parameter.default)
        is_table = hasattr(given, "columns")  # It would yield its columns, not its rows.
        is_iterable = isinstance(given, Iterable | AsyncIterable if may_be_async else Iterable)
        if isinstance(given, str | bytes | Mapping | Set) or is_table or not is_iterable:
            raise TypeError(
                f"`{call.function.qualname}` caches each item of `{name}`, which must be a "
                f"list or an array of them, not a {type(given).__name__}"
            )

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
            rest = iter(self.given)
            while values := list(islice(rest, size)):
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

    def digests(self, key: Key) -> list[bytes]:
        """Return the key of each item's row."""
        columns = columns_for(self.values)
        if columns and (simple := columns.item_values(self.values)):
            return key.of_items(simple[1], self.argument.name, self.argument.skip, simple[0])
        return self._digests_as_objects(key)

    def _digests_as_objects(self, key: Key) -> list[bytes]:
        columns = columns_for(self.values)
        kind = columns and columns.item_kind(self.values)
        token = None if kind is None else digest_of(kind)
        return key.of_items(self.values, self.argument.name, self.argument.skip, token)

    def legacy_digests(
        self, key: Key, positions: Sequence[int], digests: list[bytes]
    ) -> list[bytes]:
        """Return the keys that version 0.1 gave some items, which now have these `digests`."""
        columns = columns_for(self.values)
        if positions and columns and columns.item_values(self.pick(positions[:1]).values):
            return self.pick(positions)._digests_as_objects(key)
        return digests

    def pick(self, positions: Sequence[int]) -> "Items":
        if columns := columns_for(self.values):
            return Items(self.argument, columns.take(self.values, positions))
        return Items(self.argument, tuple(map(self.values.__getitem__, positions)))


def _is_kept(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return type(values) is tuple
    columns = columns_for(values)
    return columns is not None and columns.as_items
