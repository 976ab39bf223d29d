"""Values as people write them, in a file or a variable, turned into an option's type."""

import os
from enum import Enum, Flag
from types import NoneType
from typing import Any

from .data import TOO_DEEP, copy_value, path_class
from .printing import brief
from .types import ANY, COLLECTIONS, Form, Kind, conform, name_of, preference

BOOLEANS = {"true": True, "yes": True, "on": True, "1": True}
BOOLEANS |= {"false": False, "no": False, "off": False, "0": False}


def from_data(value: object, kind: Kind) -> Any:
    """A value from a file, which has no paths, enums, bytes, tuples or sets."""
    return conform(copy_value(value), kind, _convert)


def from_text(text: str, kind: Kind) -> Any:
    """A value from one line of text, such as an environment variable."""
    failures = []
    takes_text = any(form.cls is str and not form.only for form in kind)
    for form in sorted(kind, key=preference):
        if form.cls is NoneType and takes_text:
            continue
        try:
            return conform(_parse(text, form), (form,))
        except (TypeError, ValueError) as error:
            if form.cls is not NoneType:
                failures.append(str(error))
    if len(failures) == 1:
        raise ValueError(failures[0])
    raise ValueError(f"expected {name_of(kind)}, got {brief(text)}")


def to_int(text: str) -> int:
    """Decimal, even with leading zeros, unless it has the prefix of another base."""
    return int(text, 0 if text.lstrip("+-")[:2].lower() in ("0x", "0o", "0b") else 10)


def _convert(value: Any, form: Form) -> Any:
    if issubclass(form.cls, Enum):
        return value if value is None else _member(form.cls, value)
    if form.cls is int and isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)  # Such as 1e6.
    if isinstance(value, list) and form.cls in COLLECTIONS:
        return form.cls(_hashable(item) if form.cls is not tuple else item for item in value)
    if isinstance(value, str):
        if issubclass(form.cls, path_class()):
            return _path(value)
        if form.cls is bytes:
            return value.encode(errors="surrogateescape")
        if form.cls is NoneType and value.lower() in ("none", "null"):  # TOML has no null.
            return None
    return value


def _hashable(item: object) -> object:
    return tuple(map(_hashable, item)) if isinstance(item, list) else item


def _path(text: str) -> object:
    if any(character < " " for character in text):
        raise ValueError(
            f"the path {brief(text)} has a control character; "
            "write a Windows path with forward slashes or doubled backslashes"
        )
    return path_class()(os.path.expanduser(text))


def _member(cls: type[Enum], written: object) -> Enum:
    """The member with this name or value; failing that, with this name in another case."""
    members = cls.__members__
    found = {
        member
        for name, member in members.items()
        if written in (name, f"{cls.__name__}.{name}") or str(written) == str(member.value)
    } or {member for name, member in members.items() if name.lower() == str(written).lower()}
    if len(found) == 1:
        return found.pop()
    if found:
        names = " or ".join(sorted(f"{cls.__name__}.{member.name}" for member in found))
        raise ValueError(f"{brief(written)} is ambiguous; write {names}")
    if issubclass(cls, Flag) and isinstance(written, str) and "|" in written:
        combined = cls(0)
        for part in written.split("|"):
            combined |= cls(_member(cls, part.strip()))
        return combined
    raise ValueError(f"expected a {cls.__name__} ({', '.join(members)}), got {brief(written)}")


def _parse(text: str, form: Form) -> Any:
    if form.cls is bool:
        if text.lower() not in BOOLEANS:
            raise ValueError(f"expected 1/0, true/false, yes/no or on/off, got {brief(text)}")
        return BOOLEANS[text.lower()]
    if form.cls in (int, float):
        try:
            return to_int(text) if form.cls is int else float(text)
        except ValueError:
            raise ValueError(f"expected {form.cls.__name__}, got {brief(text)}") from None
    if form.cls is dict:
        return from_data(_bracketed(text, '{"key": 1}'), (form,))
    if form.cls not in COLLECTIONS:
        return _convert(text, form)
    if text[:1] + text[-1:] in ("[]", "()"):  # Splitting would leave brackets in the items.
        return from_data(_bracketed(text, 'a,b or ["a", "b"]'), (form,))
    parts = [part.strip() for part in text.removesuffix(",").split(",")]
    if "" in parts:
        raise ValueError(f"there is an empty item in {brief(text)}")
    if form.fixed and len(parts) != len(form.items):
        raise ValueError(f"expected {len(form.items)} items with commas between, got {brief(text)}")
    kinds = form.items if form.fixed else (form.items or (ANY,)) * len(parts)
    return form.cls(map(from_text, parts, kinds))


def _bracketed(text: str, example: str) -> object:
    """A list or dict written as in JSON or as in Python."""
    import ast
    import json

    try:
        try:
            return json.loads(text)
        except ValueError:
            value = ast.literal_eval(text)
            return list(value) if isinstance(value, tuple) else value
    except (RecursionError, MemoryError):
        raise ValueError(f"the value is {TOO_DEEP}") from None
    except (SyntaxError, TypeError, ValueError):
        raise ValueError(f"expected something like {example}, got {brief(text)}") from None
