"""Whether a result spells out a folder, and so would be wrong once that folder has moved."""

import os
import pickle
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from .texts import texts_in

_MOST_BYTES = 1 << 24
_MOST_TEXTS = 16


def _first_texts(result: Any) -> Iterator[str]:
    return islice(texts_in(result, width=_MOST_TEXTS), _MOST_TEXTS)


def names_a_path(result: Any) -> bool:
    """Tell, at a glance, whether a result holds an absolute path."""
    return not isinstance(result, int | float) and any(map(os.path.isabs, _first_texts(result)))


def folders_named_by(result: Any, folders: Iterable[str], thorough: bool = True) -> set[str]:
    """Return those of `folders` that occur in the result's first texts, or in its pickle."""
    text = "\0".join(_first_texts(result)).encode(errors="replace")
    if thorough:
        sink = _Sink(text)
        with suppress(Exception):  # It is full, or the store will say what cannot be pickled.
            _Pickler(sink, protocol=5).dump(result)
        text = bytes(sink)
    return {folder for folder in folders if os.fsencode(folder) in text}


class _Sink(bytearray):
    def write(self, data: Any) -> None:
        self.extend(memoryview(data).cast("B")[:_MOST_BYTES])
        if len(self) > _MOST_BYTES:
            raise OverflowError


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, os.PathLike) and not isinstance(value, type):
            return str, (os.fspath(value),)
        if hasattr(type(value), "__dlpack__") and str(getattr(value, "dtype", "")) != "object":
            return tuple, ()  # Numbers, which may be many and may be on a GPU.
        return NotImplemented
