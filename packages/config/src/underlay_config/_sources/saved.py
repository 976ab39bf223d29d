"""The format of `save_config`: JSON, with a tag on each value that JSON lacks.

A file for people uses the same tags, with `!` in front, for a value that has no plainer form.
"""

import json
import math
from collections.abc import Callable, Iterator
from enum import Enum, Flag
from importlib import import_module
from itertools import chain
from typing import Any

from .._values.data import FUNCTION, MAX_DEPTH, TOO_DEEP, base_type, path_class
from .._values.messages import located
from .._values.option import Rules
from .._values.printing import brief, canonical, full_name
from .._values.types import Kind, classes_in
from .formats import parse_json

FORMAT = "underlay-config"
VERSION = 1
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_FROM_TEXT: dict[str, Callable[[str], object]] = {
    "path": lambda text: import_module("pathlib").Path(text),
    "bytes": bytes.fromhex,
    "float": float,
    "int": lambda text: int(text, 16),
}
_TAGS = (*_COLLECTIONS, *_FROM_TEXT, "dict", "enum", "none", "exact")


def encode(values: dict[str, Any]) -> bytes:
    options = {}
    for name, value in sorted(values.items()):
        with located(name):
            options[name] = tagged(value, "")
    return json.dumps({"format": FORMAT, "version": VERSION, "options": options}).encode()


def tagged(value: Any, mark: str) -> Any:
    cls = base_type(value)
    if cls is FUNCTION:
        raise TypeError(
            f"a function cannot be saved, and this holds {brief(value)}; "
            "to leave the option out, list it in _save_config_ignore"
        )
    if isinstance(value, Enum):
        member = value.value if isinstance(value, Flag) else value.name
        return {f"{mark}enum": [full_name(cls), member]}
    if cls is list:
        return [tagged(item, mark) for item in value]
    if cls is dict:
        return {f"{mark}dict": [tagged(list(pair), mark) for pair in value.items()]}
    if cls in _COLLECTIONS.values():
        items = list(value) if cls is tuple else sorted(value, key=canonical)
        return {mark + cls.__name__: tagged(items, mark)}
    if cls is path_class():
        return {f"{mark}path": value.as_posix()}
    if cls is bytes:
        return {f"{mark}bytes": value.hex()}
    if cls is float and not math.isfinite(value):
        return {f"{mark}float": repr(value)}
    if cls is int and value.bit_length() > 64:
        return {f"{mark}int": hex(value)}
    return {"!none": True} if mark and value is None else value  # TOML has no null.


def is_tagged(data: object) -> bool:
    """Whether a value in a file for people is written with a tag."""
    return isinstance(data, dict) and len(data) == 1 and any(f"!{tag}" in data for tag in _TAGS)


def decode(saved: object) -> dict[str, Any]:
    """The tagged values in the bytes from `save_config`."""
    if not isinstance(saved, (bytes, bytearray, memoryview)):
        raise TypeError(
            f"expected the bytes from save_config() or a dict, got {type(saved).__name__}; "
            "load_file() reads a file"
        )
    with located("not a config from save_config()"):
        if saved[:1] == b"\x80":
            raise ValueError("it is a pickle, which could run code; if you trust it, unpickle it")
        document = parse_json(bytes(saved))
        if not is_saved(document):
            raise ValueError(f'it lacks "format": "{FORMAT}"')
    return saved_options(document)


def is_saved(document: object) -> bool:
    return isinstance(document, dict) and document.get("format") == FORMAT


def check_version(version: object) -> None:
    if version != VERSION:
        raise ValueError(
            f"the config was saved in format version {version!r}, and this "
            f"release reads version {VERSION}; upgrade underlay-config"
        )


def saved_options(document: Any) -> dict[str, Any]:
    check_version(document.get("version"))
    if not isinstance(options := document.get("options"), dict):
        raise ValueError("the saved config is damaged: it has no options")
    return options


def read_tagged(rules: Rules, data: object) -> Any:
    try:
        return untagged(data, rules.written)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the saved value of {rules.label} is unreadable: {error}") from None


def untagged(data: Any, kind: Kind | None, depth: int = 0) -> Any:
    """The value that `tagged` wrote. With no `kind`, an enum's member stays a name."""

    def inner(item: Any) -> Any:
        return untagged(item, kind, depth + 1)

    if depth > MAX_DEPTH:
        raise ValueError(f"it is {TOO_DEEP}")
    if isinstance(data, list):
        return [inner(item) for item in data]
    if not isinstance(data, dict):
        return data
    match [(str(tag).removeprefix("!"), item) for tag, item in data.items()]:
        case [(tag, list(items))] if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](map(inner, items))
        case [("dict", list(pairs))]:
            return {inner(key): inner(item) for key, item in pairs}
        case [(tag, str(text))] if tag in _FROM_TEXT:
            return _FROM_TEXT[tag](text)
        case [("enum", [str(name), str() | int() as member])]:
            return _member(name, member, kind) if kind else member
        case [("none", True)]:
            return None
        case [("exact", value)]:
            return inner(value)
    raise ValueError(f"unknown tag {list(data)[:3]}")


def _member(name: str, member: str | int, kind: Kind) -> Enum:
    """Looks only among the enums that exist already, as importing one would run code."""
    # A reload leaves older classes of the same name, so the option's own type comes first.
    for cls in chain(classes_in(kind), _descendants(Enum)):
        if issubclass(cls, Enum) and full_name(cls) == name:
            if issubclass(cls, Flag) and isinstance(member, int):
                return cls(member)
            if isinstance(member, str) and member in cls.__members__:
                return cls[member]
            raise ValueError(f"{name} has no member {member!r}")
    raise ValueError(f"the enum {name} is not defined; import its module first")


def _descendants(cls: type) -> Iterator[type]:
    children: list[type] = cls.__subclasses__()
    for child in reversed(children):
        yield child
        yield from _descendants(child)
