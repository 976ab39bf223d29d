"""What a call was given, so that a hit can hand back the caller's own objects, as the call did."""

import io
import math
from collections import Counter
from collections.abc import Callable, Iterable
from contextvars import Token
from functools import lru_cache
from threading import get_ident
from types import ModuleType
from typing import Any

from .._keys import Key, digest, has_custom_key, name_of, owner_of
from .._libraries.registry import hook_for, loaded
from .._runtime.forks import lazy_property
from .._runtime.scope import Scope, current_scope

_FEW = 100


class CallScope(Scope):
    """The objects in one key. Inside `with scope:`, entries are stored and loaded against them.

    An object is named by its token, which every call with this key shares.
    """

    _by_name: dict[bytes, Any] | None = None

    def __init__(self, key: Key, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._key = key
        self._entered: dict[int, Token[Scope | None]] = {}  # By thread.
        self._given: list[Any] = []
        for home_device in loaded("home_device", "torch"):
            watched = _among(key, lambda cls: hook_for(cls, "copy_error"))
            # The arguments too, as the key passes over those that are ignored.
            self._given = [*args, *kwargs.values(), *watched]
            self.device = home_device(self._given)

    def __enter__(self) -> None:
        self._entered[get_ident()] = current_scope.set(self)

    def __exit__(self, *exception: object) -> None:
        current_scope.reset(self._entered.pop(get_ident()))

    def keep(self) -> dict[bytes, Any]:
        """Name the objects, before the key lets go of them."""
        if self._by_name is None:
            self._by_name = _named(self._key) if self._key.objects() else {}
        return self._by_name

    @lazy_property
    def _names(self) -> dict[int, bytes]:
        return {id(each): name for name, each in self.keep().items()}

    def reference(self, value: Any) -> bytes | None:
        return self._names.get(id(value))

    def resolve(self, reference: bytes) -> Any:
        return self.keep()[reference]

    @lazy_property
    def _definitions(self) -> dict[tuple[str, str], Any]:
        found: dict[tuple[str, str], Any] = {}
        for each in self._key.definitions():
            if found.setdefault(name_of(each), each) is not each:
                found[name_of(each)] = None
        return found

    def definition(self, module: str, qualname: str) -> Any:
        return self._definitions.get((module, qualname))

    def check_copies(self, copies: list[Any]) -> None:
        for copy_error in loaded("copy_error", "torch") if copies else ():
            if error := copy_error(copies, self._given):
                raise error


class Streams:
    """The in-memory streams in a key, which a hit leaves where the call did."""

    def __init__(self, key: Key) -> None:
        found = _among(key, lambda cls: issubclass(cls, io.BytesIO | io.StringIO))
        self._streams = [each for each in found if not each.closed]
        self.starts = self.tell()

    def tell(self) -> tuple[int | None, ...]:
        return tuple([None if each.closed else each.tell() for each in self._streams])

    def seek(self, positions: Iterable[Any]) -> None:
        for stream, position in zip(self._streams, positions, strict=True):
            if not stream.closed:
                stream.seek(position)


def _among(key: Key, is_wanted: Callable[[type], object]) -> list[Any]:
    """Return the objects in the key whose classes are wanted."""
    objects = key.objects()
    classes = set(filter(is_wanted, set(map(type, objects))))
    return [each for each in objects if type(each) in classes] if classes else []


def _named(key: Key) -> dict[bytes, Any]:
    """Return the objects that come back as themselves, by name. Two that are equal have none."""
    classes = Counter(map(type, key.objects()))
    named = _among(key, lambda cls: classes[cls] <= _most_named(cls))
    if any(map(has_custom_key, classes)):
        # The call may change such an object unseen, and only a copy would have the change.
        named = [each for each in named if not _holds_objects(each)]
    names = [digest(key.token_of(each)) for each in named]
    counts = Counter(names)
    return {name: each for name, each in zip(names, named, strict=True) if counts[name] == 1}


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
