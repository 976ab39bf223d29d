"""What kind of thing an attribute is, and how a replacement is made into the same kind."""

import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ClassMethodDescriptorType, FunctionType, MethodType, ModuleType
from typing import Any, Literal

from .._libraries import torch
from .._libraries.cpython import binds
from .slots import ABSENT, Attribute

Kind = Literal["function", "method", "static method", "class method", "property"]


def label(target: object) -> str:
    if isinstance(target, str):
        return target
    if isinstance(target, ModuleType):
        return target.__name__
    if isinstance(target, type):
        return f"{target.__module__}:{target.__qualname__}"
    return f"<{type(target).__qualname__} object>"


def module_name(target: object) -> str:
    """The module that defines a target, or an instance's class."""
    return target.__name__ if isinstance(target, ModuleType) else class_of(target).__module__


def declared(value: Any) -> tuple[Kind | None, Any]:
    """The kind that a descriptor gives its function, and that function."""
    if isinstance(value, staticmethod):
        return "static method", value.__func__
    if isinstance(value, classmethod):
        return "class method", value.__func__
    if isinstance(value, property):
        return "property", value.fget
    if isinstance(value, functools.cached_property):
        return "property", value.func
    return None, value


@dataclass(frozen=True, slots=True)
class Member:
    """An attribute of `target`, as it is stored."""

    target: Any
    name: str
    stored: Any
    kind: Kind
    function: Any  # takes `self` or `cls` first, if the kind has one

    @staticmethod
    def of(target: Any, name: str, stored: Any, in_class: bool) -> "Member":
        kind: Kind | None = "function"
        function = stored
        if in_class:
            kind, function = declared(stored)
            if kind is None and isinstance(stored, ClassMethodDescriptorType):
                kind = "class method"
            elif kind is None and binds(stored):
                kind = "method"
                if not callable(stored):  # `partialmethod` and its like
                    function = stored.__get__(None, class_of(target))
        elif _is_bound(stored, target):
            kind, function = "method", stored.__func__
        elif _is_bound(stored, type(target)):
            kind, function = "class method", stored.__func__
        return Member(target, name, stored, kind or "function", function)

    @property
    def has_receiver(self) -> bool:
        return self.kind in ("method", "class method", "property")

    @property
    def receiver(self) -> tuple[object, ...]:
        """What a call through the target passes ahead of the caller's arguments."""
        if self.kind == "class method":
            return (class_of(self.target),)
        return (self.target,) if self.kind == "method" and not isinstance(self.target, type) else ()

    def callable(self, with_receiver: bool) -> Any:
        """The function, to be called with `self` or `cls` in front, or without."""
        if with_receiver and not self.has_receiver:
            return lambda _, /, *args, **kwargs: self.function(*args, **kwargs)
        if self.receiver and not with_receiver:
            return MethodType(self.function, *self.receiver)
        return self.function

    def as_stored(self, function: Callable[..., Any], with_receiver: bool, given: object) -> Any:
        """What to store so that `function` is of this kind. `given` is what the user passed."""
        if not isinstance(self.target, type):
            return _bound(function, *self.receiver) if with_receiver else function
        if isinstance(self.stored, property):
            if isinstance(given, property):
                return given if given.fget is function else given.getter(function)
            return self.stored.getter(function)
        if isinstance(self.stored, functools.cached_property):
            cached = type(self.stored)(function)
            cached.__set_name__(self.target, self.name)
            return cached
        if self.kind == "class method":
            return classmethod(function)
        if self.kind == "method":
            return function if binds(function) else _as_method(function)
        needs_guard = self.kind == "static method" or hasattr(type(function), "__get__")
        return staticmethod(function) if needs_guard else function


def class_of(target: object) -> type:
    return target if isinstance(target, type) else type(target)


def _as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    """A callable object is not given `self`, as a function is."""

    def method(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    method.__wrapped__ = function  # type: ignore[attr-defined]
    return method


def _bound(function: Callable[..., Any], receiver: object = None) -> Callable[..., Any]:
    """Not a bound method, which pickles as a look-up by name: the copy would lose the patch."""
    bound = functools.partial(function, receiver)
    name = getattr(function, "__name__", type(function).__name__)
    vars(bound).update(__func__=function, __self__=receiver, __name__=name)
    return bound


def _is_bound(value: Any, receiver: object) -> bool:
    """A bound method, or one from `_bound`; not a wrapper that has copied its attributes."""
    if isinstance(value, functools.partial):
        return value.func is vars(value).get("__func__") and vars(value).get("__self__") is receiver
    return isinstance(value, MethodType) and value.__self__ is receiver


def stored_member(
    target: object, name: str, read: Callable[[Any], Any] = Attribute.read
) -> Member | None:
    """The attribute in the target or its classes, with `read` saying what each of them stores."""
    for holder in target.__mro__ if isinstance(target, type) else (target, *type(target).__mro__):
        stored = read(Attribute.of(holder, name))
        if stored is not ABSENT:
            return Member.of(target, name, stored, isinstance(holder, type))
    return None


def kind_problems(member: Member, given: object) -> Iterator[str]:
    """Why `given` cannot be stored in the member's place, whatever its signature."""
    kind, function = declared(given)
    is_item = torch.is_module(member.stored) and torch.is_container(member.target)
    if kind not in (None, member.kind) and (kind, member.kind) != ("static method", "function"):
        yield f"the original is a {member.kind}, and the replacement a {kind}"
    elif not callable(function):
        yield f"the replacement is not callable: it is a {type(function).__name__}"
    elif isinstance(given, property) and isinstance(member.stored, property):
        for part, role in ("fset", "setter"), ("fdel", "deleter"):
            if getattr(member.stored, part) and not getattr(given, part):
                yield f"the original has a {role}; pass just the new getter, to keep it"
    elif is_item and not torch.is_module(given):
        yield f"a {type(member.target).__name__} calls only modules; pass an nn.Module"


def shadowing(target: type, name: str) -> list[type]:
    """The subclasses that override `name` and never pass the call up to `target`."""

    def hides(cls: type) -> bool:
        between = cls.__mro__[: cls.__mro__.index(target)]
        return any(name in vars(c) and not _delegates(c, name) for c in between)

    found, pending, seen = [], [target], set[int]()
    for parent in pending:
        children: list[type] = type.__subclasses__(parent)
        children = [c for c in children if id(c) not in seen]
        seen.update(map(id, children))
        pending += children
        found += [c for c in children if hides(c) and (name in vars(c) or not hides(parent))]
    return found


def _delegates(cls: type, name: str) -> bool:
    function = inspect.unwrap(declared(vars(cls)[name])[1])
    if not isinstance(function, FunctionType):
        return False
    used = {*function.__code__.co_names, *function.__code__.co_freevars}
    return name in used and not used.isdisjoint({"super", *(c.__name__ for c in cls.__mro__[1:])})
