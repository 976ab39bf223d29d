"""The format of `save_config`: JSON, with a tag on each value that JSON lacks."""

import json
import math
from collections.abc import Iterator
from enum import Enum, Flag
from itertools import chain
from pathlib import Path
from typing import Any

from .._state.scope import Scope
from .._values.data import MAX_DEPTH, TOO_DEEP, base_type
from .._values.messages import located
from .._values.printing import canonical, enum_name
from .._values.types import Kind
from .files import parse_json

FORMAT = "underlay-config"
VERSION = 1
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}


def encode(values: dict[str, Any]) -> bytes:
    options = {name: _tagged(value) for name, value in sorted(values.items())}
    return json.dumps({"format": FORMAT, "version": VERSION, "options": options}).encode()


def _tagged(value: Any) -> Any:
    cls = base_type(value)
    if isinstance(value, Enum):
        return {"enum": [enum_name(cls), value.value if isinstance(value, Flag) else value.name]}
    if cls is list:
        return [_tagged(item) for item in value]
    if cls is dict:
        return {"dict": [[_tagged(key), _tagged(item)] for key, item in value.items()]}
    if cls in _COLLECTIONS.values():
        items = value if cls is tuple else sorted(value, key=canonical)
        return {cls.__name__: [_tagged(item) for item in items]}
    if cls is Path:
        return {"path": value.as_posix()}
    if cls is bytes:
        return {"bytes": value.hex()}
    if cls is float and not math.isfinite(value):
        return {"float": repr(value)}
    if cls is int and value.bit_length() > 64:
        return {"int": hex(value)}
    return value


def decode(saved: object, scope: Scope) -> dict[str, Any]:
    """The values in a saved config, yet to be checked."""
    if not isinstance(saved, (bytes, bytearray, memoryview)):
        raise TypeError(
            f"expected the bytes from save_config() or a dict, got {type(saved).__name__}; "
            "load_file() reads a file"
        )
    with located("not a config from save_config()"):
        if saved[:1] == b"\x80":
            raise ValueError("it is a pickle, which could run code; if you trust it, unpickle it")
        document = parse_json(bytes(saved))
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ValueError(f'it lacks "format": "{FORMAT}"')
    if document.get("version") != VERSION:
        raise ValueError(
            f"the config was saved in format version {document.get('version')!r}, and this "
            f"release reads version {VERSION}; upgrade underlay-config"
        )
    if not isinstance(document.get("options"), dict):
        raise ValueError("the saved config is damaged: it has no options")
    values = {}
    for name, data in document["options"].items():
        rules = scope.find(name).cell.rules
        try:
            values[name] = _untagged(data, rules.written, 0)
        except (TypeError, ValueError) as error:
            raise ValueError(f"the saved value of {rules.label} is unreadable: {error}") from None
    return values


def _untagged(data: Any, kind: Kind, depth: int) -> Any:
    def inner(item: Any) -> Any:
        return _untagged(item, kind, depth + 1)

    if depth > MAX_DEPTH:
        raise ValueError(f"it is {TOO_DEEP}")
    if isinstance(data, list):
        return [inner(item) for item in data]
    if not isinstance(data, dict):
        return data
    match list(data.items()):
        case [(tag, list(items))] if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](map(inner, items))
        case [("dict", list(pairs))]:
            return {inner(key): inner(item) for key, item in pairs}
        case [("path", str(text))]:
            return Path(text)
        case [("bytes", str(text))]:
            return bytes.fromhex(text)
        case [("float", str(text))]:
            return float(text)
        case [("int", str(text))]:
            return int(text, 16)
        case [("enum", [str(name), str() | int() as member])]:
            return _member(name, member, kind)
    raise ValueError(f"unknown tag {list(data)[:3]}")


def _member(name: str, member: str | int, kind: Kind) -> Enum:
    """Looks only among the enums that exist already, as importing one would run code."""
    # A reload leaves older classes of the same name, so the option's own type comes first.
    for cls in chain(_classes_in(kind), _descendants(Enum)):
        if issubclass(cls, Enum) and enum_name(cls) == name:
            if issubclass(cls, Flag) and isinstance(member, int):
                return cls(member)
            if isinstance(member, str) and member in cls.__members__:
                return cls[member]
            raise ValueError(f"{name} has no member {member!r}")
    raise ValueError(f"the enum {name} is not defined; import its module first")


def _classes_in(kind: Kind) -> Iterator[type]:
    for form in kind:
        yield form.cls
        for items in form.items:
            yield from _classes_in(items)


def _descendants(cls: type) -> Iterator[type]:
    children: list[type] = cls.__subclasses__()
    for child in reversed(children):
        yield child
        yield from _descendants(child)
