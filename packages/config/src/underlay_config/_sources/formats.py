"""JSON and TOML: text to a table and back."""

import functools
import json
import re
from itertools import chain
from typing import Any

from .._values.data import MAX_DEPTH, TOO_DEEP

# tomllib takes quadratic time and memory over a long dotted key, so those are looked for first.
# Closing quotes are optional, so that an unclosed string is scanned once.
_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]|\\.)*+"?'
    r"|'''(?:[^']|'(?!''))*+'{0,5}|'[^'\n]*+'?|#[^\n]*+",
    re.DOTALL,
)
_LONG_KEY = re.compile(rf"(?:\.[\w \t-]*+){{{MAX_DEPTH}}}")


def parse_json(data: str | bytes) -> Any:
    try:
        return json.loads(data, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise ValueError(f"the JSON is {TOO_DEEP}") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON: {error}{_json_hint(error)}") from None


def _json_hint(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not before and not after:
        return "; the file is empty"
    if after.startswith(("//", "/*", "#")):
        return "; JSON has no comments, but TOML has"
    if before.endswith(",") and after.startswith(("}", "]")):
        return "; JSON allows no comma after the last item"
    return quote_line(error.doc[error.pos :], 1)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key {key!r} is given twice")
        table[key] = value
    return table


def parse_toml(text: str) -> dict[str, Any]:
    import tomllib

    if _LONG_KEY.search(_STRING_OR_COMMENT.sub("s", text)):
        raise ValueError(f"a key is {TOO_DEEP}")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError(f"the TOML is {TOO_DEEP}") from None
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        raise ValueError(
            f"not valid TOML: {error}{quote_line(text, int(line[1])) if line else ''}"
        ) from None


def quote_line(text: str, number: int) -> str:
    """The line at fault, with invisible and look-alike characters spelled out."""
    line = text.split("\n", number)[number - 1]
    return f", at {line[:80]!a}"


def nested(values: dict[str, Any]) -> dict[str, Any]:
    """Values by dotted name, as a table with a table for each section."""
    top: dict[str, Any] = {}
    for name, value in values.items():
        *sections, key = name.split(".")
        functools.reduce(lambda table, part: table.setdefault(part, {}), sections, top)[key] = value
    return top


def write_json(values: dict[str, Any]) -> str:
    return json.dumps(nested(values), indent=2, ensure_ascii=False) + "\n"


def write_toml(values: dict[str, Any]) -> str:
    """The standard library has no writer."""
    tables: dict[str, list[str]] = {"": []}
    for name, value in values.items():
        *sections, key = map(_toml_key, name.split("."))
        heading = f"\n[{'.'.join(sections)}]\n" if sections else ""
        tables.setdefault(heading, [heading]).append(f"{key} = {_toml_value(value)}\n")
    return "".join(chain(*tables.values())).lstrip("\n")


def _toml_key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _toml_value(key)


def _toml_value(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_toml_value, value))}]"
    if isinstance(value, dict):
        pairs = (f"{_toml_key(key)} = {_toml_value(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, float):
        return repr(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
