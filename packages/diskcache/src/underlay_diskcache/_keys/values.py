"""The parts of an object that make its key.

In order: a registered function, `__cache_key__`, what we know of the class, and its whole state.
Never `repr`, which both leaves things out and puts addresses in.

Everything counts unless it is named as noise. A library's file, or else its pickle, answers only
for the attributes that the library's own classes assign. Any other attribute is added here.
"""

import copyreg
import functools
import sys
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, Generic

from .._libraries.protocol import (
    GENERAL,
    PARENT,
    Fields,
    Unkeyable,
    attributes,
    left_out,
    spread,
    words,
)
from .._libraries.registry import rule_for
from .bytecode import assigned_attributes, nested
from .cached_properties import cached_properties
from .definitions import holds_users_code, is_native, owner_of
from .installed import library_named
from .overrides import registered
from .paths import describe_path
from .symbols import symbols_of

_PICKLE_PROTOCOL = 4
_CLASSES = 1 << 14
_PICKLING = words("__reduce__ __reduce_ex__ __getnewargs__ __getnewargs_ex__ __iter__ items")
_CONTENTS: dict[type, Callable[[Any], Any]] = {
    dict: lambda value: list(dict.items(value)),
    list: list.copy,
    **{base: vars(base)["__getnewargs__"] for base in (tuple, str, bytes, int, float)},
}


def describe(value: Any, home: str | None, was_met: Callable[[Any], object]) -> Fields:
    """Return the parts of `value`, its class first, or raise `Unkeyable`."""
    cls: Any = type(value)
    custom = _custom_key(cls)
    if custom is not None:
        stand_in = custom(value)
        if stand_in is value:
            raise Unkeyable(f"the key that `{cls.__qualname__}` gives is the object itself")
        # The class of a config module is made for it, and is no part of what it holds.
        return {"<class>": None if issubclass(cls, ModuleType) else cls, "<key>": stand_in}
    try:
        known, general, noise, has_others = _rules(cls)
        fields = known(value, home) if known is describe_path else known and known(value)
        if fields is None or (PARENT in fields and was_met(fields.pop(PARENT))):
            fields = general(value)
        elif GENERAL in fields:
            del fields[GENERAL]
            fields = general(value) | fields
        fields = {"<class>": cls, **fields}
        if has_others:
            _add_others(value, fields, noise)
    except (Unkeyable, MemoryError):
        raise
    except Exception as error:
        name = f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")
        cause = f"it is a `{name}`, whose state cannot be read"
        if hasattr(cls, "close") and hasattr(cls, "__enter__"):
            cause += ". If it reads a file, open it inside the function, so that an edit is noticed"
        raise Unkeyable(cause) from error
    for name in noise:
        fields.pop(name, None)
    return fields


def _add_others(value: Any, fields: Fields, noise: tuple[str, ...]) -> None:
    """Add the attributes that the user, or the user's subclass, gave to a library's object."""
    cls: Any = type(value)
    present = attributes(value) if _has_own_slots(cls) else getattr(value, "__dict__", {})
    if not present:
        return
    others = {name for name in present.keys() - fields.keys() if not _is_noise(name, noise)}
    if not others or not (others := others - _assigned(cls)):
        return
    states = [part for part in fields.values() if type(part) in (dict, tuple)]
    states += [part for state in states if type(state) is tuple for part in state]
    others.difference_update(*(state for state in states if type(state) is dict))
    for name, part in list(present.items()):
        if name in others:
            fields[str(name)] = part


@functools.lru_cache(maxsize=_CLASSES)
def _is_noise(name: object, patterns: tuple[str, ...]) -> bool:
    # A name such as `__module__` or `__objclass__` is a stamp of Python's, or of the library's.
    return any(fnmatchcase(str(name).lower(), each) for each in ("__*__", *patterns))


@functools.lru_cache(maxsize=_CLASSES)
def _has_own_slots(cls: type) -> bool:
    return any(vars(base).get("__slots__") and owner_of(base) is None for base in cls.__mro__)


@functools.lru_cache(maxsize=_CLASSES)
def _assigned(cls: type) -> frozenset[str]:
    """Return the attributes that the library's classes among the bases of `cls` look after."""
    return frozenset().union(*(_assigned_by(base) for base in cls.__mro__ if owner_of(base)))


@functools.lru_cache(maxsize=_CLASSES)
def _assigned_by(cls: type) -> frozenset[str]:
    names = set(cached_properties(cls))
    names.update(name for name, part in vars(cls).items() if type(part) is MemberDescriptorType)
    for code in (each for method in _methods(cls) for each in nested(method.__code__)):
        names.update(assigned_attributes(code))
        # A private one may be set through `__dict__` or `object.__setattr__`.
        mentioned = (each for each in code.co_names + code.co_consts if type(each) is str)
        names.update(name for name in mentioned if name.startswith("_"))
    return frozenset(names)


def _methods(cls: type) -> Iterator[FunctionType]:
    """Yield a library's methods of a class, and the functions that its `__init__` calls."""
    package = cls.__module__.partition(".")[0].lstrip("_")
    seen = set()
    for part in (pending := list(vars(cls).values())):
        if type(part) is property:
            pending += [part.fget, part.fset]
        elif type(part) in (classmethod, staticmethod):
            pending.append(part.__func__)
        elif type(part) is FunctionType and part not in seen:
            seen.add(part)
            pending.append(vars(part).get("__wrapped__"))
            if str(part.__globals__.get("__name__")).lstrip("_").startswith(package):
                yield part  # Not one that the user has put there.
                if part.__name__ == "__init__":
                    pending += map(part.__globals__.get, part.__code__.co_names)


def is_record(cls: Any) -> bool:
    """Tell whether the parts of an instance are its class and its attributes, and no others."""
    is_plain = isinstance(cls, type) and _rules(cls) == (None, attributes, (), False)
    return is_plain and not (_custom_key(cls) or cached_properties(cls))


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


@functools.lru_cache(maxsize=_CLASSES)
def has_identity(cls: type) -> bool:
    """Tell whether the user's code could tell equal instances apart, with `==` or `is`."""
    if cls is object:
        return True
    by_identity = cls.__eq__ is object.__eq__ and _custom_key(cls) is None  # type: ignore[comparison-overlap]
    return by_identity and owner_of(cls) is None


@functools.lru_cache(maxsize=_CLASSES)
def _rules(cls: type) -> tuple[Any, Callable[[Any], Fields], tuple[str, ...], bool]:
    """Return a class's describer if it has one, its general rule, and the names of its noise.

    The last part tells whether an instance can have attributes that neither function gives.
    """
    known = describe_path if issubclass(cls, Path) else None
    noise: list[str] = []
    for base in cls.__mro__:
        if library := library_named(base.__module__):
            if not library.standard and is_native(base) and owner_of(cls):
                noise.append("_*")  # There is no code to tell us which of them it assigns.
            known = known or rule_for(base, "DESCRIBERS")
            noise += " ".join(rule_for(base, "NOISE") or ()).split()
    general: Callable[[Any], Fields] = _whole_state
    if cls is CodeType:
        general = _code
    elif owner_of(cls) is not None:
        general = _pickled_state
    elif not any(is_native(base) for base in cls.__mro__[:-1] if base is not Generic):
        general = attributes  # All of them: the user's `__getstate__` may drop one that matters.
    has_attributes = bool(cls.__dictoffset__) or _has_own_slots(cls)
    return known, general, tuple(noise), has_attributes and bool(known or general is not attributes)


def _code(code: CodeType) -> Fields:
    return {"<code>": symbols_of(code).digest}


def _whole_state(value: Any) -> Fields:
    """Describe an instance of the user's subclass of a compiled class."""
    cls: Any = type(value)
    return {**_pickled_state(value), **attributes(value), **_native_content(cls)(value)}


@functools.lru_cache(maxsize=_CLASSES)
def _native_content(cls: type) -> Callable[[Any], Fields]:
    """Read what the compiled base holds, where the user's methods could keep it from a pickle."""
    if any(holds_users_code(getattr(cls, name, None)) for name in _PICKLING):
        for base in filter(is_native, cls.__mro__[:-1]):
            if read := _CONTENTS.get(base) or vars(base).get("__reduce__"):
                return lambda value: {"<content>": read(value)}
    return left_out


def _pickled_state(value: Any) -> Fields:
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
