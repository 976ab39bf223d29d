"""Reading a TOML or JSON file into a table, within limits of size and nesting."""

import io
import json
import os
import re
import tomllib
from typing import Any

from .._values.data import MAX_DEPTH, TOO_DEEP
from .._values.messages import suggestion

MAX_BYTES = 1 << 20

# tomllib takes quadratic time and memory over a long dotted key, so those are looked for first.
# Closing quotes are optional, so that an unclosed string is scanned once.
_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]|\\.)*+"?'
    r"|'''(?:[^']|'(?!''))*+'{0,5}|'[^'\n]*+'?|#[^\n]*+",
    re.DOTALL,
)
_LONG_KEY = re.compile(rf"(?:\.[\w \t-]*+){{{MAX_DEPTH}}}")


def read_table(path: str, table: str | None) -> dict[str, Any]:
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in (".toml", ".json"):
        raise ValueError("expected a file whose name ends in .toml or .json")
    with open(os.path.expanduser(path), "rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"a config file may be at most {MAX_BYTES >> 20} MiB")
    try:
        found = parse_json(data) if suffix == ".json" else _parse_toml(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8; save the file as UTF-8") from None
    if table is None and os.path.basename(path) == "pyproject.toml":
        raise KeyError('name the table that holds the options, as in table="tool.mylib"')
    if not isinstance(found, dict):
        raise TypeError(f"expected a table of options, got a {type(found).__name__}")
    for name in table.split(".") if table else ():
        if name not in found:
            raise KeyError(f"there is no table {table!r}: no {name!r}{suggestion(name, found)}")
        found = found[name]
        if not isinstance(found, dict):
            raise TypeError(f"{table!r} is not a table: {name!r} is a {type(found).__name__}")
    return found


def parse_json(data: bytes) -> Any:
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
    return _quote(error.doc[error.pos :], 1)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key {key!r} is given twice")
        table[key] = value
    return table


def _parse_toml(data: bytes) -> dict[str, Any]:
    text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    if _LONG_KEY.search(_STRING_OR_COMMENT.sub("s", text)):
        raise ValueError(f"a key is {TOO_DEEP}")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError(f"the TOML is {TOO_DEEP}") from None
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        raise ValueError(
            f"not valid TOML: {error}{_quote(text, int(line[1])) if line else ''}"
        ) from None


def _quote(text: str, number: int) -> str:
    """The line at fault, with invisible and look-alike characters spelled out."""
    line = text.split("\n", number)[number - 1]
    return f", at {line[:80]!a}"
