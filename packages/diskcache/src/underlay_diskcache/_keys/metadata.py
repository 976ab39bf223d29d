"""Docstrings, annotations and the order of definitions, which count where they can be seen.

Calling a function shows none of them, so plans leave them out, and a new docstring keeps its
entries. They count for all the code that a call reaches if that code asks for them, and for a
function or class that is *handed* to a library, which may make a prompt or a schema of them.
"""

import inspect
import re
import sys
import typing
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, Literal

from .._libraries.registry import BLIND_TO_METADATA, STANDARD_READERS
from .bytecode import nested
from .dataflow import ANYTHING, GLOBALS
from .definitions import (
    annotations_of,
    holds_users_code,
    is_definition,
    name_of,
    owner_of,
    unwrapped,
)
from .installed import Library, library_named
from .namespaces import variables_of
from .plan import Plan, variable_of
from .tokens import ATOMS
from .walker import Variable

HANDED = "<handed>"
"""In place of a variable's name, for a definition that a library is known to hold."""

Part = tuple[object, str, Any]
"""A mark that tells it from all others, a label and a value."""


def _source(definition: Any) -> str | None:
    try:
        return inspect.getsource(definition)
    except (OSError, TypeError):
        return None


_RARE = ("__orig_bases__", "__parameters__", "__type_params__", "__dataclass_params__")
# Each kind, the names by which code asks for it, and how we do.
_REFLECTION: list[tuple[str, frozenset[str], Callable[[Any], Any]]] = [
    ("docstring", frozenset({"__doc__", "getdoc"}), lambda each: each.__doc__),
    (
        "annotations",
        frozenset({"__annotations__", "get_annotations", "get_type_hints", "signature"}),
        lambda each: annotations_of(each) if inspect.isfunction(each) else None,
    ),
    (
        "subclasses",
        frozenset({"__subclasses__"}),
        lambda each: type.__subclasses__(each) if isinstance(each, type) else None,
    ),
    (
        "declaration",
        frozenset({*_RARE, "get_original_bases"}),
        lambda each: [repr(vars(each)[name]) for name in _RARE if name in vars(each)],
    ),
    ("source", frozenset({"getsource", "getsourcelines", "getcomments"}), _source),
]
_ANNOTATED = _REFLECTION[1][1]
# These read them though their libraries otherwise do not.
_READING = frozenset({"help", "script", "custom_op", "singledispatch", "jitclass"})
_ANY_CLASS = frozenset({"cls", "__class__", "__mro__", "__bases__", "__subclasses__"})
ASKING = _READING.union(*(names for _, names, _ in _REFLECTION))
"""The names that code must mention for any of this to count, unless it has a library that reads."""


def reads_metadata(library: Library | None) -> bool:
    """Tell whether a library may read docstrings and annotations, as any but a known one may."""
    if library is None or library.top.startswith("underlay"):
        return False
    if library.standard:
        return library.top in STANDARD_READERS
    return library.top not in BLIND_TO_METADATA


def metadata(plans: list[Plan], has_reader: bool, variables: list[Variable]) -> Iterator[Part]:
    """Yield what counts. `has_reader` tells whether one of the key's libraries may read any."""
    asked = {name for plan in plans for name in plan.names & ASKING}
    definitions = [each for plan in plans for each in plan.definitions]
    flows = [each for plan in plans for each in plan.flows]
    known = {id(each) for each in definitions}
    classes = [each for each in definitions if isinstance(each, type)]
    has_reader = has_reader or not asked.isdisjoint(_READING)
    asks_annotations = not asked.isdisjoint(_ANNOTATED)

    for kind, names, look in _REFLECTION:
        for each in () if names.isdisjoint(asked) else definitions:
            yield (kind, id(each)), f"{kind} {name_of(each)[1]}", look(each)

    handed: list[Any] = []
    if has_reader or any(plan.lists_attributes for plan in plans):
        passed = {HANDED}.union(*(flow.passed for _, flow in flows))
        handed += [each for plan in plans for name, each in plan.held if name in passed]
        handed += _in_variables(
            variables, {name for _, flow in flows for name in flow.used} - passed
        )
        handed += definitions if ANYTHING in passed else classes if passed & _ANY_CLASS else []
    for each in handed:
        if isinstance(each, type | ModuleType) and id(each) in known:
            yield from _orders(each, known)

    named: list[tuple[str, Any]] = []  # The globals that annotations name in text.
    for function, flow in flows:
        namespace = function.__globals__
        if GLOBALS in flow.passed:
            yield ("order", id(namespace)), "order globals", variables_of(namespace)
        if (has_reader or "__doc__" in asked or "getdoc" in asked) and (
            texts := _inner_docstrings(flow.passed_code if has_reader else [function.__code__])
        ):
            yield ("inner", id(function)), f"docstring {function.__qualname__}.<locals>", texts
        if flow.passed_code and (has_reader or asks_annotations):
            named += _named_in(flow.annotations, namespace)

    if has_reader:
        handed += [value for _, value in named if isinstance(value, type)]
        handed = _with_members([*handed, *filter(_serves_a_library, classes)], known)
        yield from (part for each in handed for part in _descriptions(each))
        for each in handed:  # `inspect.signature` goes there, even if the wrapper does not.
            inner = vars(each).get("__wrapped__")
            if holds_users_code(inner) and id(unwrapped(inner)) not in known:
                yield ("wrapped", id(each)), f"attribute {name_of(each)[1]}.__wrapped__", inner

    for each in definitions if asks_annotations else classes + handed if has_reader else ():
        named += _named_in_text(each)
    for name, value in named:
        if id(value) not in known or name.rpartition(".")[2] != value.__name__:
            yield ("named", name, id(value)), f"global {name}", value


def _in_variables(variables: list[Variable], only_called: set[str]) -> Iterator[Any]:
    """Yield the definitions in values, but for tables of them that code only calls into."""
    for label, value, held in variables:
        members = value if type(value) in (list, tuple) else [value]
        members = list(value.values()) if type(value) is dict else members
        direct = [each for each in members if type(each) not in ATOMS and is_definition(each)]
        if variable_of(label) not in only_called:
            yield from held or direct  # A second name for a value is not walked.
        elif len(direct) < len(held):
            yield from held


def _orders(definition: Any, known: set[int]) -> Iterator[Part]:
    if isinstance(definition, type) and any(map(_is_from_a_reader, definition.__mro__)):
        return  # The library took the order when the class was made, and keeps it in an attribute.
    for each in getattr(definition, "__mro__", [definition]):
        if id(each) in known:
            names = [name for name in variables_of(dict(vars(each))) if name[:2] != "__"]
            if names != sorted(names):
                yield ("order", id(each)), f"order {name_of(each)[1] or each.__name__}", names


def _is_from_a_reader(cls: type) -> bool:
    return reads_metadata(owner_of(cls))


def _serves_a_library(cls: type) -> bool:
    """Tell whether a class is a library's kind of model or tool, or its instances can be tools."""
    owners = [library_named(base.__module__) for base in cls.__mro__]
    if any(each and each.top in BLIND_TO_METADATA for each in owners):
        return False
    is_tool = "__call__" in vars(cls) or _is_from_a_reader(type(cls))
    return is_tool or "__pydantic_fields__" in vars(cls) or any(map(reads_metadata, owners))


def _with_members(handed: list[Any], known: set[int]) -> list[Any]:
    """Add what a library gets to from these: bases, methods and the classes in annotations."""
    found = {}
    for each in handed:  # It grows.
        each = unwrapped(each.__func__ if type(each) in (staticmethod, classmethod) else each)
        if id(each) in found:
            continue
        if isinstance(each, FunctionType) and hasattr(each, "__wrapped__"):
            handed.append(each.__wrapped__)
        if id(each) not in known:
            continue
        found[id(each)] = each
        handed += [part for part in _parts(annotations_of(each).values()) if isinstance(part, type)]
        handed += [value for _, value in _named_in_text(each) if isinstance(value, type)]
        if not isinstance(each, FunctionType):
            members = (part for _, part in sorted(vars(each).items()))
            handed += [
                *getattr(each, "__bases__", ()),
                *(part.fget if type(part) is property else part for part in members),
            ]
    return list(found.values())


def _descriptions(definition: Any) -> Iterator[Part]:
    name, text = name_of(definition)[1], definition.__doc__
    if isinstance(definition, FunctionType):
        code = definition.__code__
        if "<" in code.co_filename and "__create_fn__" in code.co_qualname:
            return  # A dataclass made it from the fields.
        if annotations := annotations_of(definition):
            yield ("annotations", id(definition)), f"annotations {name}", annotations
        if signature := vars(definition).get("__signature__"):
            yield ("signature", id(definition)), f"annotations {name}", signature
    # A dataclass with no docstring is given its signature, which can hold addresses.
    if text and not str(text).startswith(f"{definition.__name__}("):
        yield ("docstring", id(definition)), f"docstring {name}", text


def _inner_docstrings(codes: Iterable[CodeType]) -> list[str]:
    """Return the docstrings of the functions and classes that some code is, or defines."""
    texts = []
    for code in (each for outer in codes for each in nested(outer)):
        if not code.co_flags & inspect.CO_OPTIMIZED:
            # A class's comes after its name.
            constants = [each for each in code.co_consts if type(each) is str]
            texts += constants[1:2] if "__doc__" in code.co_names else []
        elif "<locals>" in code.co_qualname and not code.co_name.startswith("<"):
            has_one = code.co_flags & getattr(inspect, "CO_HAS_DOCSTRING", -1)
            texts += [each for each in code.co_consts[:1] if has_one and type(each) is str]
    return texts


def _parts(annotations: Iterable[Any]) -> Iterator[Any]:
    for each in annotations:
        yield getattr(each, "__forward_arg__", each)
        if getattr(each, "__origin__", None) is not Literal and not isinstance(each, type):
            arguments = getattr(each, "__args__", ())
            yield from _parts(arguments if type(arguments) is tuple else ())


def _named_in_text(definition: Any) -> Iterator[tuple[str, Any]]:
    """Return the user's globals that a definition's annotations name in text, with their names."""
    home = sys.modules.get(getattr(definition, "__module__", ""))
    namespace = getattr(definition, "__globals__", None) or getattr(home, "__dict__", {})
    return _named_in(_parts(annotations_of(definition).values()), namespace)


def _named_in(texts: Iterable[Any], namespace: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for text in texts:
        if type(text) is not str:
            continue
        # In quotes, a word is a class that is defined later, or else just text.
        for index, piece in enumerate(re.split("['\"]", text)):
            for name in re.findall(r"[^\W\d][\w.]*", piece):
                first, *attributes = name.split(".")
                value = namespace.get(first)
                while attributes and isinstance(value, ModuleType) and owner_of(value) is None:
                    value = vars(value).get(attributes.pop(0))
                is_quoted = index % 2 == 1
                if isinstance(value, type):
                    is_alias = value.__name__ != first and "." not in name
                    counts = is_alias or owner_of(value) is None
                elif is_definition(value):
                    counts = not is_quoted and owner_of(value) is None
                else:
                    counts = not (
                        is_quoted or value is None or value is getattr(typing, name, None)
                    )
                if counts:
                    yield name, value
