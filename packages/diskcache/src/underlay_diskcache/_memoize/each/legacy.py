"""Rows as version 0.1 stored them, each in an entry of its own. They are read, and never written.

A row of a plain array is `bytes`: a line of JSON with its library, type, device if it is torch's,
and shape; then its data. Any other is a tuple of its kind and its value, or an element of a list.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from ..._entry.layout import load_arrays
from ..._keys import Key
from ..._runtime.errors import MISSING
from ..._tiers.local.catalog import split_digests
from ..._tiers.store import Store
from .items import Items
from .rows import columns_for

NOTE = "the inputs of some rows were not recorded, as an earlier release stored them"
_GROUP = 1024


def digests_of(items: Items, key: Key, positions: Sequence[int], current: bytes) -> list[bytes]:
    """Return the keys that the items at some positions had, given their `current` ones."""
    columns = columns_for(items.values)
    if positions and columns and columns.item_values(items.pick(positions[:1]).values):
        current = items.pick(positions).digests(key, as_objects=True)
    return split_digests(current)


def results(stored: Sequence[Any]) -> Iterator[tuple[list[int], Any]]:
    """Yield the positions of some of the rows that were found, and those rows as a result."""
    raw: defaultdict[bytes, list[int]] = defaultdict(list)
    listed = {}
    for position, row in enumerate(stored):
        if type(row) is bytes:
            raw[row[: row.find(b"\n") + 1]].append(position)
        elif type(row) is tuple and row[0] != "list":
            yield [position], row[1]
        elif row is not MISSING and not isinstance(row, BaseException):
            listed[position] = row[1] if type(row) is tuple else row
    if listed:
        yield list(listed), list(listed.values())
    for header, positions in raw.items():
        for start in range(0, len(positions), _GROUP):
            group = positions[start : start + _GROUP]
            try:
                yield group, _array(header, [stored[at][len(header) :] for at in group])
            except (ValueError, TypeError, LookupError, RuntimeError, AssertionError, ImportError):
                break  # Its library or device is not here.


def forget(store: Store, digests: list[bytes]) -> bool:
    """Delete these rows, and tell whether there were any."""
    found = zip(digests, store.load_many(digests, count=False), strict=True)
    return sum(store.delete(digest) for digest, row in found if row is not MISSING) > 0


def _array(header: bytes, rows: list[bytes]) -> Any:
    library, dtype, *device, shape = json.loads(header)
    shape = [len(rows), *shape]
    itemsize = len(rows[0]) // max(1, math.prod(shape[1:]))
    strides = [itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    options = {"device": device[0]} if device else {}
    table = json.dumps([[library, dtype, shape, strides, 0, options]]).encode()
    return load_arrays(table, memoryview(bytearray().join(rows)))[0]
