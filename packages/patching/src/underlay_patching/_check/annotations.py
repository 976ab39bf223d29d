"""Annotations in a form where two spellings of one type are equal."""

import builtins
import inspect
import sys
import types
import typing
from collections import ChainMap
from collections.abc import Hashable, Mapping
from typing import Any, TypedDict, Unpack

from .._libraries import torch


class _AnyKeywords(TypedDict, total=False):
    pass


KWARGS_TYPE: Any = Unpack[_AnyKeywords]
"""An annotation for `**kwargs` that equals every `Unpack[SomeTypedDict]`."""


class _Unresolved(type):
    """Stands for a name that exists only under `TYPE_CHECKING`."""

    def __getattr__(cls, name: str) -> "_Unresolved":
        if name.startswith("_"):
            raise AttributeError(name)
        return _Unresolved(name, (), {})

    def __getitem__(cls, arguments: Any) -> types.GenericAlias:
        return types.GenericAlias(cls, arguments)


class _Scope(ChainMap[str, Any]):
    def __missing__(self, name: str) -> Any:
        return sys.modules.get(name) or _Unresolved(name, (), {})


def canonicalize_annotation(a: object) -> Hashable:
    """A hashable form of an annotation, equal for two spellings of one type.

    Strings are evaluated, as `typing.get_type_hints` does. Use the result only to compare.

    >>> from typing import List, Optional
    >>> canonicalize_annotation(Optional[List[int]]) == canonicalize_annotation("None | list[int]")
    True
    """
    form: Hashable = canonical(a, {})
    return form


def namespace_of(function: Any) -> Mapping[str, Any]:
    """Where the strings among a function's annotations were written."""
    inner = inspect.unwrap(function)  # `functools.wraps` lends annotations too
    module = sys.modules.get(getattr(inner, "__module__", ""))
    return getattr(inner, "__globals__", None) or getattr(module, "__dict__", {})


def canonical(annotation: Any, scope: Mapping[str, Any], within: tuple[object, ...] = ()) -> Any:
    """Classes, in tuples for generics and frozensets for unions. An unknown name is a string."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        if annotation in within:  # a recursive alias
            return annotation
        try:
            value = eval(annotation.strip(), {}, _Scope(dict(scope), vars(builtins), vars(typing)))
        except Exception:
            return "".join(annotation.split())
        return canonical(value, scope, (*within, annotation))
    if isinstance(annotation, _Unresolved):
        return annotation.__name__
    if isinstance(annotation, list):  # the parameters of a Callable
        return tuple(canonical(item, scope, within) for item in annotation)
    if annotation is None:
        return type(None)

    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is None:
        return (
            torch.plain_type(annotation) if isinstance(annotation, Hashable) else repr(annotation)
        )
    if origin is typing.Annotated:
        return canonical(arguments[0], scope, within)
    if origin is typing.Literal:
        return typing.Literal, frozenset((type(value), repr(value).encode()) for value in arguments)
    parts = tuple(canonical(item, scope, within) for item in arguments)
    if origin in (typing.Union, types.UnionType):
        members = frozenset().union(*(p if isinstance(p, frozenset) else {p} for p in parts))
        return members if len(members) > 1 else next(iter(members))
    # By name and by attribute, as typing_extensions has an Unpack and a TypedDict of its own.
    is_unpack = getattr(origin, "_name", None) == "Unpack"
    if is_unpack and (isinstance(parts[0], str) or hasattr(parts[0], "__total__")):
        return Unpack, dict
    origin = Unpack if is_unpack else canonical(origin, scope, within)
    return (origin, *parts) if parts else origin


def same_type(left: Any, right: Any) -> bool:
    """Compare canonical forms; by bare names, if one holds a name that could not be resolved."""
    return bool(left == right) or (_has_unresolved((left, right)) and _names(left) == _names(right))


def _has_unresolved(form: Any) -> bool:
    if isinstance(form, (tuple, frozenset)):
        return any(map(_has_unresolved, form))
    return isinstance(form, str)


def _names(form: Any) -> Any:
    if isinstance(form, (tuple, frozenset)):
        return type(form)(map(_names, form))
    return getattr(form, "__name__", form)
