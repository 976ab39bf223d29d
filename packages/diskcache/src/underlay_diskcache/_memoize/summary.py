"""A few words for each argument of a call, by which people can tell its entry from the others.

No object's own `repr` is called, as it may be slow, huge, or hold a password.
"""

import dataclasses
import datetime
import enum
import itertools
import numbers
import os
import re
from argparse import Namespace
from collections.abc import Iterable
from functools import lru_cache
from inspect import Parameter
from types import SimpleNamespace
from typing import Any

from .._keys import Binder, below

_WIDTH = 60  # Of a text. A container has twice as much.
_MEMBERS = 6
_DEPTH = 2
_CREDENTIALS = """
    apikey auth authorization bearer connection_string cookie cookies credential credentials creds
    dsn jwt key pass passphrase passwd password passwords pat pin pw pwd secret secrets token
"""
# The end of a name counts, as in `hf_token`, and so does its start, as in `secret_name`.
_CREDENTIAL = re.compile(
    rf"(?<![a-z])({'|'.join(_CREDENTIALS.split())})(?![a-z])|(api|access|secret).?keys?|password"
    r"|(auth|access|api|hf)token|secret(?!ar)"
)
# In text: what comes before a URL's host, its query, and the keys of well-known services.
_IN_TEXT = re.compile(r"(?<=://)[^/\s]*(?=@)|(?<=\?)\S*=\S*|(?<=Bearer )\S+|\b(sk-|hf_|ghp_)\S{8,}")


@lru_cache(maxsize=1024)
def is_credential(name: str) -> bool:
    """Tell whether a name, or any part of a dotted one, is of the kind that credentials have."""
    return _CREDENTIAL.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()) is not None


def _is_secret(name: object) -> bool:
    return isinstance(name, str) and is_credential(name)


def summarize_call(binder: Binder, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, str]:
    """Summarize the arguments, but for those that are ignored or named like credentials."""
    try:
        values = binder.bind(*args, **kwargs)
    except TypeError:  # A decorator changes them, and so they have no names to judge them by.
        return {}
    named: dict[str, str] = {}
    for label, value, skip in zip(binder.labels, values, binder.skips, strict=True):
        if is_credential(name := label.partition(" ")[2]):
            continue
        kind = binder.signature.parameters[name].kind
        if kind is Parameter.VAR_KEYWORD:
            shown = _shown(value.items(), skip)
            named |= {each: summarize(part, inner) for each, part, inner in shown}
        elif kind is not Parameter.VAR_POSITIONAL or value:
            named[name] = summarize(value, skip)
    return named


def summarize(value: Any, skip: Any = frozenset(), depth: int = 0) -> str:
    """Return a short text for any value, without the paths in `skip`."""
    try:
        return _cut(_describe(value, skip, depth), 2 * _WIDTH)
    except Exception:  # Even `shape` is the object's own code.
        return type(value).__name__


def _describe(value: Any, skip: Any, depth: int) -> str:
    kind = type(value).__name__
    if isinstance(value, enum.Enum):
        return f"{kind}.{value.name}"
    if isinstance(value, str | os.PathLike):
        text = str.__str__(os.fsdecode(value))[: 20 * _WIDTH]
        return repr(_cut(_IN_TEXT.sub("***", text), _WIDTH))
    if value is None or isinstance(value, numbers.Number | datetime.date | range):
        return str(value)
    if isinstance(value, bytes | bytearray):
        return f"{len(value):,} bytes"
    if callable(value) and isinstance(getattr(value, "__qualname__", None), str):
        return str(value.__qualname__)
    if hasattr(type(value), "as_py"):  # One element of an Arrow column.
        return _describe(value.as_py(), skip, depth)
    if hasattr(type(value), "shape"):
        if not len(value.shape) and hasattr(value, "item"):
            return str(value.item())
        dtype = f", {value.dtype}".replace("torch.", "") if hasattr(type(value), "dtype") else ""
        return f"{kind}({'x'.join(map(str, value.shape))}{dtype})"
    members: Iterable[tuple[Any, Any]]
    if type(value) is dict:
        start, members, end = "{", value.items(), "}"
    elif type(value) in (list, tuple, set, frozenset):
        if len(value) == 2 and type(value) is tuple and _is_secret(value[0]):  # A header.
            return f"({summarize(value[0])}, ***)"
        start, end = "[]" if kind == "list" else "()" if kind == "tuple" else "{}"
        members = ((str(at), member) for at, member in enumerate(value))
    elif (fields := _fields(value)) is not None:
        start, members, end = f"{kind}(", fields.items(), ")"
    else:
        return kind
    if depth >= _DEPTH:
        return f"{start}...{end}"
    texts = []
    for name, member, inner in itertools.islice(_shown(members, skip), _MEMBERS + 1):
        label = f"{summarize(name)}: " if type(value) is dict else f"{name}=" if start[1:] else ""
        texts.append(label + summarize(member, inner, depth + 1))
    if len(texts) > _MEMBERS:
        texts[_MEMBERS:] = ["..." if start[1:] else f"... {len(value):,} in all"]
    return start + ", ".join(texts) + end


def _fields(value: Any) -> dict[str, Any] | None:
    """Return the fields of an object that is only a record of them."""
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.repr}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    is_record = isinstance(value, Namespace | SimpleNamespace) or hasattr(type(value), "model_dump")
    return vars(value) if is_record else None


def _shown(members: Iterable[tuple[Any, Any]], skip: Any) -> Iterable[tuple[Any, Any, Any]]:
    for name, member in members:
        inner = below(skip, name)
        if () not in inner and not _is_secret(name):
            yield name, member, inner


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."
