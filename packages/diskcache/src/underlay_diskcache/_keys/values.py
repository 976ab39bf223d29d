"""The parts of an object that make its key.

In order: a registered function, `__cache_key__`, what we know of the class, and its whole state.
Never `repr`, which both leaves things out and puts addresses in.
"""

import functools
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, cast

from .definitions import is_native, owner_of
from .libraries import library_named
from .paths import describe_path
from .promises import registered
from .state import attributes, pickled_state
from .tokens import Fields, Unkeyable

Describer = Callable[[Any], Fields]

# By the package that defines a class, the file that knows it. Each has a table `DESCRIBERS`, by the
# names of classes, and is imported only once such an object turns up.
_EXPERTS = {
    "numpy": "numpy",
    "pandas": "pandas",
    "pyarrow": "arrow",
    "scipy": "sklearn",
    "sklearn": "sklearn",
    "tokenizers": "transformers",
    "torch": "torch",
    "transformers": "transformers",
}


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
def _describer(cls: type) -> Describer:
    for base in cls.__mro__:
        if library_named(base.__module__):
            top = base.__module__.partition(".")[0]
            expert = import_module(f".{_EXPERTS.get(top, 'standard')}", __package__)
            if (describer := expert.DESCRIBERS.get(f"{top}.{base.__name__}")) is not None:
                return cast(Describer, describer)
    if owner_of(cls) is not None:
        return pickled_state
    if not any(is_native(base) for base in cls.__mro__[:-1] if base is not Generic):
        return attributes  # All of them: the user's `__getstate__` may drop one that matters.
    return lambda value: {**pickled_state(value), **attributes(value)}
