"""Texts that may name the files of a reader that cannot be watched, such as another program."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import PurePath
from types import FunctionType
from typing import Any

from .._keys import nested
from .events import LIST, LOOK, NAMED, Event
from .exclusions import is_installed
from .files import Stamp, is_file, is_folder, stamp_of

_LONGEST = 4096
_MOST_IN_A_FOLDER = 200
_MOST_IN_A_TREE = 10_000
_LIKE_A_PATH = re.compile(r"[\w./~][^\s*?=:]{0,255}[./][A-Za-z][\w-]*")
_LIKE_A_GLOB = re.compile(r"[\w./-]*[*?][\w./*?-]*")


def texts_in(value: Any, depth: int = 3, width: int | None = None) -> Iterator[str]:
    """Yield the texts and paths in a value, down through plain containers and attributes."""
    if issubclass(type(value), str | PurePath):
        text = os.fspath(value)
        if 0 < len(text) < _LONGEST and "\n" not in text:
            yield text
    elif depth and not callable(value):
        if issubclass(type(value), dict):
            parts: Iterable[Any] = [*islice(value, width), *islice(value.values(), width)]
        elif type(value) in (list, tuple, set, frozenset):
            parts = tuple(islice(value, width))
        elif hasattr(type(value), "__dataclass_fields__") or "Namespace" in type(value).__name__:
            parts = tuple(getattr(value, "__dict__", {}).values())
        else:
            return
        for part in parts:
            if type(part) not in (int, float):
                yield from texts_in(part, depth - 1, width)


def constants_of(function: FunctionType) -> Iterator[str]:
    """Yield the texts among a function's constants, defaults, closure and globals."""
    for code in nested(function.__code__):
        yield from texts_in(code.co_consts)
        yield from texts_in([function.__globals__.get(name) for name in code.co_names])
    cells = [cell for cell in function.__closure__ or () if "empty" not in repr(cell)]
    held = [function.__defaults__, function.__kwdefaults__, *(c.cell_contents for c in cells)]
    yield from texts_in(held)


def files_named(texts: Iterable[str]) -> Iterator[tuple[str, Stamp]]:
    """Yield the texts that name a file, each with its stamp."""
    for text in set(texts):
        name = os.path.expanduser(text)
        if (stamp := stamp_of(name)) and is_file(stamp):
            yield name, stamp


def files_spelled(texts: set[str], folders: Iterable[str]) -> set[str]:
    """Return the files whose paths could be put together from `texts`, starting in `folders`.

    All the files of a small folder count if that folder is spelled, as a model's is.
    """
    parts = {part for text in texts for part in text.split("/")}
    suffixes = {part[part.rfind(".") :] for part in parts}
    found = set(texts)
    pending = dict.fromkeys(folders, False)
    pending |= {os.path.expanduser(text): True for text in texts if text.strip("./\\")}
    while pending:
        folder, is_spelled = pending.popitem()
        with suppress(OSError, ValueError), os.scandir(folder or ".") as listing:
            entries = list(islice(listing, _MOST_IN_A_TREE))
            for each in entries:
                path, (stem, suffix) = os.path.join(folder, each.name), os.path.splitext(each.name)
                is_named = each.name in parts or (stem in parts and suffix in suffixes)
                if is_named and each.is_dir():
                    pending[path] = True
                elif is_named or (is_spelled and len(entries) <= _MOST_IN_A_FOLDER):
                    found.add(path)
    return found


def globs_in(texts: Iterable[str]) -> set[str]:
    """Return the words that are globs with no wildcard in their folder, as in an SQL query."""
    words = (word for text in texts if "*" in text for word in re.split(r"""[\s'"]""", text))
    return {word for word in words if re.fullmatch(r"([\w./-]*/)?[\w.-]*\*[\w.-]+", word)}


def named_in(words: list[str], folder: str) -> Iterator[Event]:
    """Yield an event for each word of a command, to be run in `folder`, that may name a path."""
    import glob

    command = " ".join(words)
    is_shell = len(words) == 1 or os.path.basename(words[0]).endswith("sh")
    inner = [part for word in words for part in _split(word)]
    plain = {*words, *(inner if is_shell else ())}

    def exists(word: str) -> bool:
        return bool(word and stamp_of(os.path.join(folder, word)))

    for flag, module in pairwise(inner):
        for file in (".py", "/__main__.py") if flag == "-m" else ():
            if stamp := stamp_of(name := os.path.join(folder, module.replace(".", "/") + file)):
                yield Event(NAMED, name, stamp, command)
    for word in dict.fromkeys([*words, *inner]):
        # As in `--data=a.csv,b.csv` and `@arguments.txt`.
        for text in filter(None, {word, word.partition("=")[2], *re.split("[=,@]", word)}):
            name = os.path.join(folder, os.path.expanduser(os.path.expandvars(text)))
            stamp = stamp_of(name)
            if is_folder(stamp):
                # A dot beside a file is more often a pattern or a filter than a folder.
                is_dot = not text.strip("/.") and any(map(exists, plain - {word, words[0]}))
                if word in plain and text != os.sep and not is_dot:
                    yield Event(NAMED, name, stamp)
            elif stamp or (word in plain and _LIKE_A_PATH.fullmatch(text)):
                yield Event(NAMED, name, stamp, command)
            elif word in plain and _LIKE_A_GLOB.fullmatch(text):
                if not re.search(r"[*?]", parent := os.path.dirname(name)):
                    yield Event(LIST, parent or ".", None, (os.path.basename(name), ..., False))
                for each in glob.glob(name):
                    yield Event(NAMED, each, stamp_of(each), command)


def all_in(folder: str, whole: str) -> Iterator[Event]:
    """Yield events for a folder that a program was given, and so may have read or written."""
    count = 0
    for top, folders, files in os.walk(whole):
        name = folder + top[len(whole) :]
        folders[:] = [f for f in folders if f[0] != "." and not is_installed(os.path.join(top, f))]
        yield Event(LIST, name)
        if (count := count + len(files) + 1) > _MOST_IN_A_TREE:
            return
        for file in files:
            yield Event(LOOK, os.path.join(name, file), stamp_of(os.path.join(top, file)))


def _split(line: str) -> list[str]:
    """Return the words of what may be a line for a shell, but for the logs that it appends to."""
    import shlex

    lexer = shlex.shlex(line[:100_000], posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        return []
    return [word for sign, word in pairwise(["", *words]) if not sign.endswith(">>")]
