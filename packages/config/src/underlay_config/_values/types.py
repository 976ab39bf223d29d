"""An option's type: read from its annotation or its default, and checked against values."""

import os
import types
import typing
from collections import abc
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, NamedTuple

from .data import FUNCTION, SCALARS, base_type, path_class
from .printing import brief

COLLECTIONS = (list, tuple, set, frozenset)


class Form(NamedTuple):
    """One alternative of a type. `cls` is `object` for any value."""

    cls: type
    items: tuple["Kind", ...] = ()  # Of each item; of a dict's keys and values; or of each place.
    fixed: bool = False  # A tuple with one type for each place.
    only: tuple[object, ...] = ()  # The values of a Literal.


Kind = tuple[Form, ...]
ANY: Kind = (Form(object),)
UNKNOWN: Kind = (Form(object), Form(FUNCTION))  # Of a type that only a type checker can see.
_SCALAR_KINDS = {cls: ANY if cls is types.NoneType else (Form(cls),) for cls in SCALARS}
Convert = Callable[[Any, Form], Any]

_PREFERENCE = {int: 0, float: 1, bool: 2, types.NoneType: 4, bytes: 7, str: 8, object: 8}
_ABSTRACT: dict[object, tuple[type, ...]] = {
    abc.Sequence: (list, tuple),
    abc.MutableSequence: (list,),
    abc.Set: (set, frozenset),
    abc.MutableSet: (set,),
    abc.Mapping: (dict,),
    abc.MutableMapping: (dict,),
    abc.Collection: COLLECTIONS,
    abc.Iterable: COLLECTIONS,
}


class _Unresolved(type):
    def __getattr__(cls, name: str) -> type:
        if name.startswith("_"):
            raise AttributeError(name)
        return cls

    def __getitem__(cls, _: object) -> type:
        return cls


class Unresolved(metaclass=_Unresolved):
    """Stands for a name in an annotation that is not there at run time, as in `X.y[int] | None`."""


def from_annotation(
    annotation: Any, evaluate: Callable[[str], object], within: tuple[object, ...] = ()
) -> Kind:
    """The kind that an annotation means; empty for a bare `Final` or `ClassVar`."""

    def inner(part: Any) -> Kind:
        return from_annotation(part, evaluate, (*within, annotation))

    if annotation is Any or annotation in within:  # A recursive alias is followed once.
        return ANY
    if annotation is Unresolved:
        return UNKNOWN
    if annotation is typing.Final or annotation is typing.ClassVar:
        return ()
    if annotation is None:
        return (Form(types.NoneType),)
    if isinstance(annotation, (str, typing.ForwardRef)):
        text = annotation if isinstance(annotation, str) else annotation.__forward_arg__
        return inner(evaluate(text))
    for link in ("__supertype__", "__value__"):  # NewType, and the `type` statement.
        if hasattr(annotation, link):
            return inner(getattr(annotation, link))
    origin: Any = typing.get_origin(annotation) or annotation
    args = typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return tuple(form for arg in args for form in inner(arg))
    if origin in (typing.Final, typing.ClassVar, typing.Annotated):
        return inner(args[0])
    if origin is typing.Literal:
        classes = dict.fromkeys(map(type, args))
        return tuple(Form(c, only=tuple(a for a in args if type(a) is c)) for c in classes)
    if origin is tuple and hasattr(annotation, "__args__") and ... not in args:
        return (Form(tuple, tuple(map(inner, args)), fixed=True),)
    if origin is os.PathLike:
        from pathlib import Path

        return (Form(Path),)
    if typing.is_typeddict(origin):
        return (Form(dict),)
    if not isinstance(origin, type):
        return ANY
    if any("__call__" in vars(base) for base in origin.__mro__):
        return (Form(FUNCTION),)
    return tuple(
        Form(cls, tuple(inner(arg) for arg in args if arg is not ...))
        if cls is dict or cls in COLLECTIONS
        else Form(cls)
        for cls in _ABSTRACT.get(origin, (origin,))
    )


def from_default(default: object) -> Kind:
    """The kind of an option that has no annotation."""
    return _SCALAR_KINDS.get(type(default)) or (Form(base_type(default)),)


def from_examples(values: abc.Iterable[Any]) -> Kind:
    """The kind that these values share, items included: a guide to reading text, not a rule."""
    values = list(values)
    forms = []
    for cls in dict.fromkeys(map(base_type, values)):
        items: tuple[Kind, ...] = ()
        alike = [value for value in values if base_type(value) is cls]
        if cls is dict or cls in COLLECTIONS:
            items = (from_examples(item for value in alike for item in value),)
        if cls is dict:
            items += (from_examples(item for value in alike for item in value.values()),)
        forms.append(Form(cls, items))
    return tuple(forms) or ANY


def classes_in(kind: Kind) -> Iterator[type]:
    """Each class that a kind mentions, at any depth."""
    for form in kind:
        yield form.cls
        for items in form.items:
            yield from classes_in(items)


def name_of(kind: Kind) -> str:
    return " | ".join(dict.fromkeys(map(_form_name, kind)))


def _form_name(form: Form) -> str:
    if form.cls is types.NoneType:
        return "None"
    if form.only:
        return " | ".join(map(repr, form.only))
    items = [name_of(kind) for kind in form.items]
    if items and form.cls is tuple and not form.fixed:
        items.append("...")
    return form.cls.__name__ + (f"[{', '.join(items)}]" if items else "")


def conform(value: Any, kind: Kind, convert: Convert | None = None) -> Any:
    """A copied value as `kind` holds it; TypeError or ValueError if it does not fit.

    An int becomes a float where only that fits. `convert` may turn a value into a form's class, or
    return it unchanged. A form that fits as it is wins over one that needs either.
    """
    if Form(type(value)) in kind:
        return value
    cls = base_type(value)
    failure: Exception | None = None
    for form in sorted(kind, key=lambda form: (not _is_instance(cls, form), preference(form))):
        try:
            fitted = value
            if not _is_instance(cls, form):
                if cls is int and form.cls is float:
                    return _to_float(value)
                fitted = convert(value, form) if convert else value
                if not _is_instance(base_type(fitted), form):
                    continue
            return _conform_contents(fitted, form, convert)
        except (TypeError, ValueError) as error:
            failure = failure or error
    got = "None" if value is None else f"{cls.__name__} {brief(value)}"
    raise failure or TypeError(f"expected {name_of(kind)}, got {got}")


def preference(form: Form) -> int:
    """The order in which the alternatives of a union try a written value: the pickiest first."""
    if issubclass(form.cls, path_class()):
        return 6
    return 3 if form.only or issubclass(form.cls, Enum) else _PREFERENCE.get(form.cls, 5)


def _is_instance(cls: type, form: Form) -> bool:
    if form.cls is int:  # IntEnum counts as int; bool does not.
        return issubclass(cls, int) and cls is not bool
    return form.cls in cls.__mro__ or (cls is path_class() and form.cls is type(cls()))


def _to_float(value: int) -> float:
    if value.bit_length() > 1023 or float(value) != value:
        raise ValueError(f"{brief(value)} has no exact float; write it as a float")
    return float(value)


def _conform_contents(value: Any, form: Form, convert: Convert | None) -> Any:
    if form.only and value not in form.only:
        raise ValueError(f"expected {_form_name(form)}, got {brief(value)}")
    if form.fixed:
        if len(value) != len(form.items):
            raise TypeError(f"expected {len(form.items)} items, got {brief(value)}")
        places = zip(value, form.items, strict=True)
        return tuple(conform(item, kind, convert) for item, kind in places)
    if not form.items or isinstance(value, Enum):
        return value
    if form.cls is not dict:
        return form.cls(conform(item, form.items[0], convert) for item in value)
    keys, items = form.items[0], form.items[-1]
    convert_key = convert and _number_key(convert)
    result = {conform(k, keys, convert_key): conform(v, items, convert) for k, v in value.items()}
    if len(result) != len(value):
        raise ValueError(f"two keys mean the same in {brief(value)}")
    return result


def _number_key(convert: Convert) -> Convert:
    """TOML and JSON have only strings for keys, so there alone a string may be a number."""

    def convert_key(key: Any, form: Form) -> Any:
        is_number = isinstance(key, str) and form.cls in (int, float)
        return form.cls(key) if is_number else convert(key, form)

    return convert_key
