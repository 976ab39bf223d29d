"""Sections, and the copies that keep a section's values in a checkpoint."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from types import MethodType, SimpleNamespace
from typing import Any

from .._values.data import copy_value
from .attributes import Options, members, receive_module


class SubConfigProxy(Options):
    """A section of a config module: what a nested class or a dataclass instance becomes.

    Its attributes are options. It has `patch` and `as_dict`, and it unpacks with `**`. Pickling or
    copying it gives an object with the values of that moment, which no later change reaches.
    """

    __slots__ = ()

    def keys(self) -> list[str]:
        """The names of the options and sections in it, for `**section` and `dict(section)`."""
        return list(members(self))

    def __iter__(self) -> Iterator[str]:
        return iter(members(self))

    def __getitem__(self, name: str) -> Any:
        if name in self.__sections__:
            return Options.as_dict(self.__sections__[name])
        return copy_value(self.__scope__.find(name).use().read())

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        values = {
            name: member if isinstance(member, Options) else copy_value(member)
            for name, member in members(self).items()
        }
        return _reduce((self.__scope__.module, self.__scope__.path), values, protocol)

    def __repr__(self) -> str:
        return f"<config section {self.__name__}>"


class SectionCopy(SimpleNamespace):
    """The values that a section had. Its functions and old names are those of the section."""

    __slots__ = ("__origin",)

    def __init__(self, origin: tuple[str, str]) -> None:
        self.__origin = origin

    def as_dict(self) -> dict[str, Any]:
        return {name: self[name] for name in self}

    def keys(self) -> list[str]:
        return list(vars(self))

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __getitem__(self, name: str) -> Any:
        value = vars(self)[name]
        return SectionCopy.as_dict(value) if isinstance(value, SectionCopy) else copy_value(value)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith(("__", "_SectionCopy")):
            with suppress(ImportError, KeyError):
                return self.__inherited(receive_module(*self.__origin), name)
        raise AttributeError(f"this copy of a config section has no option {name!r}")

    def __inherited(self, section: Options, name: str) -> Any:
        scope = section.__scope__
        if name in scope.bindings:
            own = {cell: key for key, cell in scope.cells.items()}
            return vars(self)[own[scope.bindings[name].use()]]
        if isinstance(computed := vars(type(section)).get(name), property):
            return computed.__get__(self)
        member = vars(section)[name]
        if isinstance(member, Options):  # A section that was added since.
            raise KeyError(name)
        is_bound = isinstance(member, MethodType) and member.__self__ is section
        return MethodType(member.__func__, self) if is_bound else member

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _reduce(self.__origin, dict(vars(self)), protocol)


def _reduce(origin: tuple[str, str], values: dict[str, Any], protocol: int) -> tuple[Any, ...]:
    """Protocol 2 is that of `torch.save`, and `torch.load` refuses classes that it does not know.

    It does know `OrderedDict`, and restores attributes on one as it does for a `state_dict`.
    """
    if protocol > 2:
        return SectionCopy, (origin,), values
    attributes = {name: value for name, value in values.items() if name not in ("items", "keys")}
    return OrderedDict, (), attributes, None, iter(values.items())
