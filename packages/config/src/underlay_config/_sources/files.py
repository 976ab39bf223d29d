"""Config files: loading, saving and comparing them."""

import functools
import io
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from typing import Any

from .._state.cell import Cell, Setting
from .._state.scope import Scope
from .._values.data import MAX_DEPTH, TOO_DEEP, copy_value, path_class
from .._values.messages import located, suggestion
from .._values.option import Rules
from .._values.printing import brief, canonical
from .._values.types import COLLECTIONS
from . import saved
from .formats import parse_json, parse_toml, write_json, write_toml
from .saved import is_tagged, read_tagged, tagged, untagged
from .yaml import parse_yaml, resolve, write_yaml

MAX_BYTES = 1 << 20
_YAML = (".yaml", ".yml")
_FORMATS = {".toml": "toml", ".json": "json"} | dict.fromkeys(_YAML, "yaml")
_WRITERS = {"toml": write_toml, "json": write_json, "yaml": write_yaml}
_SAVED_START = f'{{"format": "{saved.FORMAT}"'.encode()
# JSON has no comments, and a key would trip other readers. A file with no version is version 1.
_HEADING = f"# {saved.FORMAT}, format version "
_HYDRA = {
    "defaults": "Hydra's `defaults` list is not followed, so load each file, the general one first",
    "hydra": "Hydra's own settings mean nothing here, so delete that block",
}


def read_file(scope: Scope, path: str, table: str | None = None) -> dict[Cell, Setting]:
    """What a file says, checked. Changes nothing."""
    with located(path):
        values, is_exact = _read_table(path, table)
        values = {key: value for key, value in values.items() if not _is_aside(scope, key, path)}
        for key, advice in _HYDRA.items():
            if key in values and not scope.has(key):
                raise KeyError(f"{scope.label} has no option {key!r}; {advice}")
        changes = scope.check(values, read_tagged if is_exact else _meaning)
    return {cell: Setting(value, "file", path) for cell, value in changes.items()}


def _is_aside(scope: Scope, key: object, path: str) -> bool:
    """Whether a top-level key is only a place to define anchors, as in Compose and GitLab files."""
    if not (isinstance(key, str) and key.startswith(("x-", ".")) and path.lower().endswith(_YAML)):
        return False
    return not scope.has(key.replace("-", "_").partition(".")[0])


def _meaning(rules: Rules, data: object) -> Any:
    if is_tagged(data):
        return read_tagged(rules, resolve(data))
    with located(rules.label):
        data = resolve(data, rules.written)
    return rules.from_file(data)


def _read_table(path: str, table: str | None) -> tuple[dict[str, Any], bool]:
    """The options in a file, and whether `save_config` wrote them."""
    with open(os.path.expanduser(path), "rb") as file:
        data = file.read(MAX_BYTES + 1)
    found = _parse(data, "json" if data.startswith(_SAVED_START) else _format_of(path))
    if table is None and os.path.basename(path) == "pyproject.toml":
        raise KeyError('name the table that holds the options, as in table="tool.mylib"')
    if not isinstance(found, dict):
        raise TypeError(f"expected a table of options, got {brief(resolve(found))}")
    for name in table.split(".") if table else ():
        if name not in found:
            nearest = suggestion(name, map(str, found))
            raise KeyError(f"there is no table {table!r}: no {name!r}{nearest}")
        found = found[name]
        if not isinstance(found, dict):
            raise TypeError(f"{table!r} is not a table: {name!r} is {brief(resolve(found))}")
    return (saved.saved_options(resolve(found)), True) if saved.is_saved(found) else (found, False)


def _format_of(path: str) -> str:
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in _FORMATS:
        raise ValueError("expected a file whose name ends in .yaml, .yml, .toml or .json")
    return _FORMATS[suffix]


def _parse(data: bytes, format: str) -> Any:
    if len(data) > MAX_BYTES:
        raise ValueError(f"a config file may be at most {MAX_BYTES >> 20} MiB")
    try:
        if format == "json":
            return parse_json(data)
        text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8; save the file as UTF-8") from None
    if version := re.match(rf"{_HEADING}(\d+)", text):
        saved.check_version(int(version[1]))
    return parse_toml(text) if format == "toml" else parse_yaml(text, MAX_BYTES)


def write_file(path: str, values: dict[str, tuple[Rules, Any]]) -> None:
    """Write checked values so that `read_file` gives them back, or leave the file as it was."""
    with located(path):
        format = _format_of(path)
        table = {name: _written(rules, value, format) for name, (rules, value) in values.items()}
        heading = "" if format == "json" else f"{_HEADING}{saved.VERSION}\n"
        data = (heading + _WRITERS[format](table)).encode()
        _parse(data, format)  # A file past the limits could not be loaded.
    target = os.path.realpath(os.path.expanduser(path))
    os.makedirs(os.path.dirname(target), exist_ok=True)
    # Every rank of a job may be saving the same file.
    scratch = os.path.join(os.path.dirname(target), f".{os.urandom(8).hex()}.tmp")
    try:
        with open(scratch, "xb") as file:
            with suppress(FileNotFoundError):
                os.chmod(scratch, os.stat(target).st_mode & 0o777)
            file.write(data)
        os.replace(scratch, target)
    finally:
        with suppress(FileNotFoundError):
            os.remove(scratch)


def _written(rules: Rules, value: Any, format: str) -> Any:
    """The value as a person would write it, if that reads back the same; otherwise with tags."""
    with located(rules.label):
        exact = tagged(value, "!")
    with suppress(TypeError, ValueError):
        plain = _plain(value, format)
        json.dumps(plain, allow_nan=format != "json")
        if canonical(rules.check(_meaning(rules, plain))) == canonical(value):
            return plain
    return exact if is_tagged(exact) else {"!exact": exact}


def _plain(value: Any, format: str) -> Any:
    if isinstance(value, Enum):
        return value.name or str(value.value)
    if isinstance(value, dict):
        keys = (_plain(key, format) for key in value)
        items = (_plain(item, format) for item in value.values())
        as_key = str if format != "yaml" else lambda key: str(key) if isinstance(key, list) else key
        return dict(zip(map(as_key, keys), items, strict=True))
    if isinstance(value, COLLECTIONS):
        ordered = value if isinstance(value, (list, tuple)) else sorted(value, key=canonical)
        return [_plain(item, format) for item in ordered]
    if isinstance(value, path_class()):
        return value.as_posix()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "none" if value is None and format == "toml" else value


def diff_config_files(
    first: str | os.PathLike[str],
    second: str | os.PathLike[str],
    *,
    table: str | None = None,
    config: Any = None,
) -> dict[str, tuple[Any, Any]]:
    """The options that two config files give different values, as `{name: (first, second)}`.

    The files may be in different formats, and their layout does not count. `...` stands for an
    option that a file leaves out. With a config module as `config`, values are read and checked as
    its options' types, and an option that is left out has its default.

    >>> from pathlib import Path
    >>> _ = Path("a.toml").write_text("seed = 1\\ntrain.lr = 1e-3")
    >>> _ = Path("b.json").write_text('{"train": {"lr": 0.001, "steps": 5}, "seed": 2}')
    >>> diff_config_files("a.toml", "b.json")
    {'seed': (1, 2), 'train.steps': (Ellipsis, 5)}
    """
    paths = os.fsdecode(first), os.fsdecode(second)
    text: Callable[[Any], str] = canonical
    if config is None:
        one, two = (_untyped(path, table) for path in paths)
        format = "toml" if any(path.lower().endswith(".toml") for path in paths) else "json"
        text = functools.partial(_comparable, format=format)
    else:
        one, two = (_typed(config.__scope__, path, table) for path in paths)
    pairs = {name: (one.get(name, ...), two.get(name, ...)) for name in sorted({*one, *two})}
    return {name: pair for name, pair in pairs.items() if text(pair[0]) != text(pair[1])}


def _typed(scope: Scope, path: str, table: str | None) -> dict[str, Any]:
    found = {cell: setting.value for cell, setting in read_file(scope, path, table).items()}
    return {name: found.get(cell, cell.rules.default) for name, cell in scope.cells.items()}


def _untyped(path: str, table: str | None) -> dict[str, Any]:
    def leaves(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
        if depth > 2 * MAX_DEPTH:
            raise ValueError(f"it is {TOO_DEEP}")
        if is_tagged(value) or (is_exact and depth == 1):
            value = untagged(value, None)
        if isinstance(value, dict) and (value or not name):
            for key, item in value.items():
                yield from leaves(f"{name}.{str(key).replace('-', '_')}", item, depth + 1)
        else:
            yield name[1:], copy_value(value)

    with located(path):
        found, is_exact = _read_table(path, table)
        return dict(leaves("", {str(key): resolve(item) for key, item in found.items()}, 0))


def _comparable(value: Any, format: str) -> str:
    """Text without the differences that only an option's type would settle, such as 1 and 1.0."""
    value = _plain(value, format)
    if isinstance(value, dict):
        pairs = sorted(f"{key!r}: {_comparable(item, format)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(_comparable(item, format) for item in value)}]"
    return canonical(int(value) if isinstance(value, float) and value.is_integer() else value)
