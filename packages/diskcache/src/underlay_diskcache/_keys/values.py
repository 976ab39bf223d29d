"""The parts of an object that make its key.

In order: a registered function, `__cache_key__`, what we know of the class, and its whole state.
Never `repr`, which both leaves things out and puts addresses in.
"""

import copyreg
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, Generic

from .._libraries.protocol import Fields, Unkeyable, attributes, spread
from .._libraries.registry import offered
from .definitions import is_native, owner_of
from .installed import library_named
from .overrides import registered
from .paths import describe_path
from .symbols import symbols_of

_PICKLE_PROTOCOL = 4


def describe(value: Any, home: str | None) -> Fields:
    """Return the parts of `value`, its class among them, or raise `Unkeyable`."""
    cls: Any = type(value)
    custom = _custom_key(cls)
    if custom is not None:
        stand_in = custom(value)
        if stand_in is value:
            raise Unkeyable(f"the key that `{cls.__qualname__}` gives is the object itself")
        # The class of a config module is made for it, and is no part of what it holds.
        return {"<class>": None if issubclass(cls, ModuleType) else cls, "<key>": stand_in}
    try:
        fields = describe_path(value, home) if issubclass(cls, Path) else _describer(cls)(value)
    except (Unkeyable, MemoryError):
        raise
    except Exception as error:
        name = f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")
        raise Unkeyable(f"it is a `{name}`, whose state cannot be read") from error
    return {"<class>": cls, **fields}


def has_custom_key(cls: type) -> bool:
    """Tell whether the user has said how instances are keyed, and so may have left parts out."""
    return _custom_key(cls) is not None and not cls.__module__.startswith("underlay_")


def _custom_key(cls: type) -> Callable[[Any], object] | None:
    if not registered:
        return getattr(cls, "__cache_key__", None)
    for base in cls.__mro__:
        if base in registered:
            return registered[base]
        if "__cache_key__" in vars(base):
            return cls.__cache_key__  # type: ignore[attr-defined, no-any-return]
    return None


@functools.lru_cache(maxsize=1024)
def has_identity(cls: type) -> bool:
    """Tell whether the user's code could tell equal instances apart, with `==` or `is`."""
    if cls is object:
        return True
    by_identity = cls.__eq__ is object.__eq__ and _custom_key(cls) is None  # type: ignore[comparison-overlap]
    return by_identity and owner_of(cls) is None


@functools.lru_cache(maxsize=1024)
def cached_properties(cls: type) -> frozenset[str]:
    """Return the attributes that an instance computes on first use, and then keeps."""
    attributes = {name: part for base in cls.__mro__[::-1] for name, part in vars(base).items()}
    kinds = ("cached_property", "lazy_property")  # Many libraries have their own, by these names.
    return frozenset(name for name, part in attributes.items() if type(part).__name__ in kinds)


@functools.lru_cache(maxsize=1024)
def _describer(cls: type) -> Callable[[Any], Fields]:
    if cls is CodeType:
        return lambda code: {"<code>": symbols_of(code).digest}
    for base in cls.__mro__:
        if library_named(base.__module__):
            name = f"{base.__module__.partition('.')[0]}.{base.__name__}"
            if known := (offered(base.__module__, "DESCRIBERS") or {}).get(name):
                return lambda value: pickled_state(value) if (f := known(value)) is None else f
    if owner_of(cls) is not None:
        return pickled_state
    if not any(is_native(base) for base in cls.__mro__[:-1] if base is not Generic):
        return attributes  # All of them: the user's `__getstate__` may drop one that matters.
    return lambda value: {**pickled_state(value), **attributes(value)}


def pickled_state(value: Any) -> Fields:
    """Return what pickle would save of an object. It raises for sockets, generators and such."""
    reducer = copyreg.dispatch_table.get(type(value))
    recipe: Any = reducer(value) if reducer else value.__reduce_ex__(_PICKLE_PROTOCOL)
    if isinstance(recipe, str):  # It goes by a name.
        home = getattr(value, "__module__", None)
        if home is None or library_named(home):
            return {"<name>": recipe, "<module>": sys.modules.get(str(home))}
        # A library's wrapper that took the name of the user's function.
        return {"<name>": recipe, **getattr(value, "__dict__", {})}
    maker, arguments, state, items, pairs = (*recipe, None, None, None)[:5]
    fields = spread(state)
    if maker is not copyreg.__newobj__:  # type: ignore[attr-defined]
        fields["<maker>"] = maker
    fields["<arguments>"] = arguments
    if items is not None:
        fields["<items>"] = list(items)
    if pairs is not None:
        pairs = list(pairs)
        named = all(type(name) is str for name, _ in pairs)
        fields["<pairs>"] = dict(pairs) if named and len(dict(pairs)) == len(pairs) else pairs
    return fields
