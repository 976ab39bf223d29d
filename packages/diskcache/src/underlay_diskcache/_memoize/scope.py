"""What a call was given, so that a hit can hand back the caller's own objects, as the call did."""

import io
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from contextvars import Token
from functools import lru_cache
from threading import get_ident
from types import ModuleType
from typing import Any

from .._keys import Key, digest, has_custom_key, name_of, owner_of
from .._libraries.registry import hook_for, loaded
from .._runtime.scope import Scope, current_scope

Stream = io.BytesIO | io.StringIO

_FEW = 100


class CallScope(Scope):
    """The objects in one key. Inside `with scope:`, entries are stored and loaded against them.

    An object is named by its token, which every call with this key shares.
    """

    starts: tuple[int | None, ...] = ()  # The positions at which the call found its streams.
    _streams: Sequence[Stream] = ()
    _by_name: dict[bytes, Any] | None = None
    _names: dict[int, bytes]
    _definitions: dict[tuple[str, str], Any] | None = None

    def __init__(self, key: Key, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._key, objects = key, key.objects()
        self._entered: dict[int, Token[Scope | None]] = {}  # By thread.
        streams, watched = _streams_and_watched(frozenset(map(type, objects)))
        # The arguments too, as the key passes over those that are ignored.
        self._given = [*args, *kwargs.values(), *(watched and _among(objects, watched))]
        if streams:
            self._streams = [each for each in _among(objects, streams) if not each.closed]
            self.starts = self.positions()
        if not objects:
            self._by_name, self._names = {}, {}
        for home_device in loaded("home_device", "torch"):
            self.device = home_device(self._given)

    def __enter__(self) -> None:
        self._entered[get_ident()] = current_scope.set(self)

    def __exit__(self, *exception: object) -> None:
        current_scope.reset(self._entered.pop(get_ident()))

    def positions(self) -> tuple[int | None, ...]:
        """Return the positions of the in-memory streams in the key."""
        return tuple([None if stream.closed else stream.tell() for stream in self._streams])

    def seek(self, positions: Iterable[Any]) -> None:
        for stream, position in zip(self._streams, positions, strict=True):
            if not stream.closed:
                stream.seek(position)

    def keep(self) -> dict[bytes, Any]:
        """Name the objects, before the key lets go of them. Two that are equal have no name."""
        if self._by_name is None:
            objects = self._key.objects()
            classes = Counter(map(type, objects))
            named = _among(objects, {c for c, n in classes.items() if n <= _most_named(c)})
            if any(map(has_custom_key, classes)):
                # The call may change such an object unseen, and only a copy would have the change.
                named = [each for each in named if not _holds_objects(each)]
            names = [digest(self._key.token_of(each)) for each in named]
            counts = Counter(names)
            by_name = {n: it for n, it in zip(names, named, strict=True) if counts[n] == 1}
            self._names = {id(each): name for name, each in by_name.items()}
            self._by_name = by_name
        return self._by_name

    def reference(self, value: Any) -> bytes | None:
        self.keep()
        return self._names.get(id(value))

    def resolve(self, reference: bytes) -> Any:
        return self.keep()[reference]

    def definition(self, module: str, qualname: str) -> Any:
        if self._definitions is None:
            found: dict[tuple[str, str], Any] = {}
            for each in self._key.definitions():
                if found.setdefault(name_of(each), each) is not each:
                    found[name_of(each)] = None
            self._definitions = found
        return self._definitions.get((module, qualname))

    def check_copies(self, copies: list[Any]) -> None:
        for copy_error in loaded("copy_error", "torch") if copies else ():
            if error := copy_error(copies, self._given):
                raise error


@lru_cache(maxsize=256)
def _streams_and_watched(classes: frozenset[type]) -> tuple[set[type], set[type]]:
    streams = {cls for cls in classes if issubclass(cls, Stream)}
    return streams, {cls for cls in classes if hook_for(cls, "copy_error")}


def _among(objects: list[Any], classes: set[type]) -> list[Any]:
    return [each for each in objects if type(each) in classes]


@lru_cache(maxsize=1024)
def _most_named(cls: type) -> float:
    """Return how many instances of a class a key may have, for each to come back as itself.

    Where the user's class compares by value, a few may be sentinels, but many are rows of data. And
    whether a call returns an array or a copy may turn on strides or a device, which no key holds.
    """
    if issubclass(cls, type | ModuleType) or hasattr(cls, "shape"):
        return 0
    if cls.__eq__ is object.__eq__:
        return math.inf
    return _FEW if owner_of(cls) is None else 0


def _holds_objects(value: Any) -> bool:
    if type(value) is object:
        return False
    state = getattr(value, "__dict__", None)
    if state is None or has_custom_key(type(value)):
        return True
    return not all(isinstance(each, str | bytes | int | float | None) for each in state.values())
