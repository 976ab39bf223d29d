"""Cutting the result of a batch into the rows that are stored, and joining rows into a result.

A row of a plain tensor or array is stored as `bytes`: a line of JSON with its library, type and
shape, and then its data. 100,000 of those join far faster than as many arrays. Any other row is a
tuple of its kind and its value; an element of a list that is neither of these is stored as itself.
"""

import copy
import json
from typing import Any

from .._libraries.registry import adapter, file_for


def split(result: Any, count: int, function: str, keep_graph: bool) -> list[Any]:
    """Return the rows of a batch. With `keep_graph`, joining them keeps a tensor's gradient."""
    name = file_for(type(result), "is_array")
    library = name if name and adapter(name).is_array(result) else None
    if not (isinstance(result, list) or (library and result.ndim)):
        what = "a 0-d array" if library else f"a {type(result).__name__}"
        raise TypeError(
            f"with each=, `{function}` must return a list, an array or a tensor with one row for "
            f"each item, not {what}. For several outputs, return a list of tuples."
        )
    if len(result) != count:
        raise ValueError(
            f"with each=, `{function}` must return one row for each item: it was given {count} "
            f"and returned {len(result)}"
        )
    if library is None:
        return [("list", row) if type(row) in (bytes, tuple) else row for row in result]
    arrays = adapter(library)
    if keep_graph or not (raw := arrays.to_raw(result)):
        return [(library, row) for row in arrays.split(result)]
    *description, data = raw
    header = json.dumps([library, *description, list(result.shape[1:])]).encode() + b"\n"
    size = len(data) // count
    return [header + data[row * size : (row + 1) * size] for row in range(count)]


def spread(by_digest: dict[bytes, Any], digests: list[bytes]) -> list[Any]:
    """Return each item's row. An item that repeats gets a copy, as the caller may edit a row."""
    unused = dict(by_digest)
    return [unused.pop(each) if each in unused else _copy(by_digest[each]) for each in digests]


def _copy(row: Any) -> Any:
    if type(row) is bytes:
        return row
    try:
        return copy.deepcopy(row)
    except Exception:  # Then it could not be stored either, and a warning has said so.
        return row


def join(rows: list[Any], function: str) -> Any:
    """Return rows as one list, array or tensor."""
    types = set(map(type, rows))
    if types.isdisjoint((bytes, tuple)):
        return rows
    if types == {bytes}:
        header = _header(rows[0])
        if all(row.startswith(header) for row in rows):
            return _from_raw(header, rows)
    pairs = [_opened(row) for row in rows]
    kinds = {kind for kind, _ in pairs}
    if kinds == {"list"}:
        return [row for _, row in pairs]
    shapes = {(kind, None if kind == "list" else tuple(row.shape[1:])) for kind, row in pairs}
    if len(shapes) > 1:
        shown = sorted(kind if shape is None else f"{kind} {shape}" for kind, shape in shapes)
        raise ValueError(
            f"with each=, the rows of `{function}` must be alike in every batch, but they are "
            f"{' and '.join(shown[:3])}. For rows of different lengths, return a list. The rows "
            "that are stored stay until the function changes, or its clear() is called."
        )
    return adapter(kinds.pop()).concatenate([row for _, row in pairs])


def _header(row: bytes) -> bytes:
    return row[: row.index(b"\n") + 1]


def _from_raw(header: bytes, rows: list[bytes]) -> Any:
    library, *description, shape = json.loads(header)
    arrays, start = adapter(library), len(header)
    size = len(rows[0]) - start
    data, offset = arrays.allocate(size * len(rows)), 0
    for row in rows:
        data[offset : offset + size] = row[start:]
        offset += size
    return arrays.from_raw(*description, data, [len(rows), *shape])


def _opened(row: Any) -> tuple[str, Any]:
    if type(row) is bytes:
        header = _header(row)
        return json.loads(header)[0], _from_raw(header, [row])
    return row if type(row) is tuple else ("list", row)
