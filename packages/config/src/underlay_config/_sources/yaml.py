"""YAML, built from the events of PyYAML's safe parser.

Its loader would decide that `no` is False and `1e-4` is text before anyone knows the option's type,
and would neither refuse a repeated key nor limit what aliases expand to.
"""

import itertools
import re
from collections.abc import Iterator
from types import NoneType
from typing import Any

from .._values.data import MAX_DEPTH, TOO_DEEP
from .._values.parsing import BOOLEANS, from_data, to_int
from .._values.printing import brief
from .._values.types import ANY, COLLECTIONS, Kind
from .formats import nested, quote_line

_INT = re.compile(r"[-+]?(\d[\d_]*|0x[\da-fA-F_]+|0o[0-7_]+|0b[01_]+)", re.ASCII)
_FLOAT = re.compile(r"[-+]?(\d[\d_]*(\.[\d_]*)?|\.\d[\d_]*)([eE][-+]?\d+)?", re.ASCII)
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF|nan|NaN|NAN)")
_NULLS = ("", "~", "null", "Null", "NULL")
_TAGS = {"int": int, "float": float, "bool": bool, "null": NoneType}


class _Unquoted(str):
    """A scalar whose meaning waits for the option's type."""


class _Placeholder(str):
    """A scalar that Hydra and OmegaConf would fill in."""


def _is_placeholder(text: str) -> bool:
    return text == "???" or ("${" in text and text.isprintable())


def _library() -> Any:
    try:
        import yaml
    except ImportError:
        raise ImportError("YAML files need PyYAML; run `pip install pyyaml`") from None
    return yaml


def parse_yaml(text: str, limit: int) -> Any:
    """The document, with at most `limit` characters after aliases are expanded. See `resolve`."""
    yaml = _library()
    events = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    try:
        return _Builder(events, limit).document()
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        if mark is None:
            raise ValueError(f"not valid YAML: {str(error).splitlines()[0]}") from None
        line = min(mark.line, text.count("\n")) + 1
        cause = ", ".join(filter(None, (error.context, error.problem)))
        if "\xa0" in text:  # From a web page. The parser stumbles on a later line.
            first = text.count("\n", 0, text.index("\xa0")) + 1
            cause += f" (line {first} has a no-break space, which YAML takes for text)"
        if "nesting" in cause:  # libyaml reads ahead, and may reach a limit of its own first.
            raise ValueError(f"line {line}: the YAML is {TOO_DEEP}") from None
        raise ValueError(f"not valid YAML: line {line}: {cause}{quote_line(text, line)}") from None


class _Builder:
    def __init__(self, events: Iterator[Any], limit: int) -> None:
        self._events, self._limit = events, limit
        self._size = self._deepest = 0
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # Each value, its size and its height.

    def document(self) -> Any:
        found = []
        for event in self._events:
            if type(event).__name__ == "DocumentStartEvent":
                found.append(self._node(next(self._events), 0))
        found = [document for document in found if document is not None] or [{}]
        if len(found) > 1:
            raise ValueError("expected one YAML document, but there are more after `---`")
        return found[0]

    def _node(self, event: Any, depth: int) -> Any:
        kind = type(event).__name__
        if kind == "AliasEvent":
            if event.anchor not in self._anchors:
                raise _error(event, f"*{event.anchor} needs a finished &{event.anchor} above it")
            value, size, height = self._anchors[event.anchor]
            self._grow(event, size, depth + height)
            return value
        start, deepest, self._deepest = self._size, self._deepest, 0
        tag = (event.tag or "").replace("tag:yaml.org,2002:", "!!")
        if kind == "ScalarEvent":
            self._grow(event, len(event.value) + 1, depth)
            value = _scalar(event, tag)
        elif tag not in ("", "!!map", "!!seq"):
            raise _error(event, f"the tag {tag} is not supported; write plain data")
        else:
            self._grow(event, 1, depth + 1)
            value = self._table(depth + 1) if kind == "MappingStartEvent" else self._list(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._size - start, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _grow(self, event: Any, size: int, depth: int) -> None:
        self._size, self._deepest = self._size + size, max(self._deepest, depth)
        if depth > MAX_DEPTH + 1:
            raise _error(event, f"the YAML is {TOO_DEEP}")
        if self._size > self._limit:
            raise _error(event, f"with aliases expanded, it may be at most {self._limit >> 20} MiB")

    def _children(self) -> Iterator[Any]:
        return itertools.takewhile(lambda e: "End" not in type(e).__name__, self._events)

    def _list(self, depth: int) -> list[Any]:
        return [self._node(event, depth) for event in self._children()]

    def _table(self, depth: int) -> dict[Any, Any]:
        merged: dict[Any, Any] = {}
        own: dict[Any, Any] = {}
        for event in self._children():
            key, first = self._node(event, depth), next(self._events)
            value = self._node(first, depth)
            if isinstance(key, (list, dict)):
                raise _error(event, "a key must be a name or a number")
            if key in own:
                raise _error(event, f"the key {key!r} is given twice")
            if isinstance(key, _Unquoted) and key == "<<":
                for other in value if isinstance(value, list) else [value]:
                    if not isinstance(other, dict):
                        raise _error(event, "`<<` takes a table, or a list of tables")
                    merged |= {name: item for name, item in other.items() if name not in merged}
            else:
                own[key] = value
        return merged | own


def _error(event: Any, message: str) -> ValueError:
    return ValueError(f"line {event.start_mark.line + 1}: {message}")


def _scalar(event: Any, tag: str) -> object:
    if not tag and event.style in (None, "", '"') and _is_placeholder(event.value):
        return _Placeholder(event.value)
    if tag in ("!", "!!str") or (event.style and not tag):
        return event.value
    if not tag:
        return None if event.value in _NULLS else _Unquoted(event.value)
    value, cls = _implied(event.value), _TAGS.get(tag.removeprefix("!!"))
    if cls is float and type(value) is int:
        return float(value)
    if type(value) is not cls:
        raise _error(event, f"{tag} {brief(event.value)} is not supported; write plain data")
    return value


def _implied(text: str) -> Any:
    """What a scalar with no quotes means where any type would do."""
    if text in _NULLS:
        return None
    if _INT.fullmatch(text) and text.strip("_") == text:
        return to_int(text.replace("_", ""))
    if text in (text.lower(), text.upper(), text.title()) and text.lower() in BOOLEANS:
        return BOOLEANS[text.lower()]
    if _FLOAT.fullmatch(text):
        return float(text.replace("_", ""))
    return float(text.replace(".", "")) if _NOT_FINITE.fullmatch(text) else str(text)


def resolve(value: Any, kind: Kind = (), depth: int = 0) -> Any:
    """A parsed value for an option of this type: `no` and `1.10` stay text where text is wanted.

    Text that was probably not meant as text is refused, unless there is no `kind`.
    """
    if depth > 4 * MAX_DEPTH:  # Tags add levels.
        raise ValueError(f"the value is {TOO_DEEP}")
    if isinstance(value, list):
        return [resolve(item, _inside(kind, at), depth + 1) for at, item in enumerate(value)]
    if isinstance(value, dict):
        keys, items = _inside(kind, 0), _inside(kind, 1)
        table = {resolve(k, keys): resolve(item, items, depth + 1) for k, item in value.items()}
        if len(table) < len(value):
            raise ValueError(f"two keys mean the same in {brief(list(map(str, value)))}")
        return table
    if kind and isinstance(value, _Placeholder):
        raise ValueError(
            f"{brief(str(value))} would be filled in by Hydra or OmegaConf, but is not here; "
            "write the value itself, or put single quotes around it to keep it as text"
        )
    if not isinstance(value, (_Unquoted, _Placeholder)):
        return value
    text, implied = str(value), _implied(value)
    if not kind:
        return implied
    if any(text in form.only for form in kind) or (not _fits(implied, kind) and _fits(text, kind)):
        return text
    if text == "None" and _fits(None, kind) and from_data(text, kind) is not None:
        raise ValueError("None is only text in YAML; write null, or 'None' in quotes for the text")
    return implied


def _inside(kind: Kind, place: int) -> Kind:
    """The kind of an item: for a dict, 0 is a key and 1 a value."""
    found = (
        form.items[min(place, len(form.items) - 1)] if form.items else ANY
        for form in kind
        if form.cls in (object, dict, *COLLECTIONS)
    )
    return kind and (sum(found, ()) or ANY)


def _fits(value: object, kind: Kind) -> bool:
    try:
        from_data(value, kind)
    except (TypeError, ValueError):
        return False
    return True


def write_yaml(values: dict[str, Any]) -> str:
    yaml = _library()

    def text(dumper: Any, value: str) -> Any:
        is_plain = value.isprintable() and isinstance(_implied(value), str) and value != "None"
        quotes = "'" if _is_placeholder(value) else None if is_plain else '"'
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, quotes)

    def items(dumper: Any, value: list[Any]) -> Any:
        in_line = not any(isinstance(item, (list, dict)) for item in value)
        return dumper.represent_sequence("tag:yaml.org,2002:seq", value, in_line)

    dumper: Any = type("Dumper", (yaml.SafeDumper,), {"ignore_aliases": lambda *_: True})
    dumper.add_representer(str, text)
    dumper.add_representer(list, items)
    return str(yaml.dump(nested(values), None, dumper, allow_unicode=True, sort_keys=False))
