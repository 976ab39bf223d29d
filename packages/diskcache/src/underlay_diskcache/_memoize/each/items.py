"""The argument that `each=` names, and its items."""

from collections import abc
from dataclasses import replace
from itertools import chain, count, islice
from typing import Any

from ..._keys import Key, below, digest_of, signature_of
from ..._runtime.errors import MISSING
from ..call import Call
from .rows import columns_for

_KEYED_AT_ONCE = 4096  # items, which then stay in the processor's cache with their digests


class Argument:
    """What one call was `given` for items, and how to make the same call with others."""

    def __init__(self, call: Call, may_be_async: bool = False) -> None:
        self.name = name = call.options.each or ""
        self.skip = below(call.options.ignore.arguments, name)
        self._call = call
        bound = signature_of(call.function.memoized).bind(*call.args, **call.kwargs)
        parameter = bound.signature.parameters[name]
        position = list(bound.signature.parameters).index(name)
        by_position = parameter.kind is not parameter.KEYWORD_ONLY and position < len(call.args)
        self._position = position if by_position else None
        given = bound.arguments.get(name, parameter.default)
        is_table = isinstance(given, abc.Mapping) or hasattr(given, "columns")  # It yields names.
        is_unordered = isinstance(given, abc.Set) and not isinstance(given, abc.KeysView)
        iterable = abc.Iterable | abc.AsyncIterable if may_be_async else abc.Iterable
        is_iterable = isinstance(given, iterable)
        is_indexed = isinstance(given, abc.Sized) and hasattr(given, "__getitem__")  # A `Dataset`.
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

    def reader(self, size: int) -> abc.Callable[[], abc.Awaitable["Items"]]:
        """Return what gives the next `size` items, or none at the end, and reads no further."""
        given, starts = self.given, count(0, size)
        if not _is_kept(given):
            given = chain(given) if isinstance(given, abc.Iterable) else aiter(given)

        async def read() -> Items:
            if _is_kept(given):
                start = next(starts)
                positions = range(start, min(start + size, len(given)))
                return Items(self, given).pick(positions) if positions else Items(self, ())
            if isinstance(given, abc.Iterator):
                return Items(self, islice(given, size))
            values: list[Any] = []
            while len(values) < size and (value := await anext(given, MISSING)) is not MISSING:
                values.append(value)
            return Items(self, values)

        return read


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

    def digests(self, key: Key, as_objects: bool = False) -> bytes:
        """Return the keys of the items' rows, joined.

        `as_objects` leaves out the quicker way for some libraries' columns, as version 0.1 did.
        """
        columns, values = columns_for(self.values), self.values
        kind: Any = None
        if columns and not as_objects and (simple := columns.item_values(values)):
            kind, values = simple
        elif columns and (traits := columns.item_kind(values)) is not None:
            kind = digest_of(traits)
        name, skip, rest = self.argument.name, self.argument.skip, iter(values)
        pages = iter(lambda: list(islice(rest, _KEYED_AT_ONCE)), [])
        return b"".join(b"".join(key.of_items(page, name, skip, kind)) for page in pages)

    def pick(self, positions: abc.Sequence[int]) -> "Items":
        if columns := columns_for(self.values):
            return Items(self.argument, columns.take(self.values, positions))
        return Items(self.argument, tuple(map(self.values.__getitem__, positions)))


def _is_kept(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return type(values) is tuple
    columns = columns_for(values)
    return columns is not None and columns.as_items
