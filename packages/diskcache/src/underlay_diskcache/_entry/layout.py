"""Where the arrays of one value lie in an entry's data, and the table that says so."""

import ctypes
import json
from typing import Any

from .._libraries.protocol import MOST_DIMENSIONS, Array, extent
from .._libraries.registry import adapter

ALIGNMENT = 64
_WIDEST_ITEM = 16


def lay_out(arrays: list[Array]) -> tuple[bytes, list[bytes | memoryview]]:
    """The table, and the data as views of the arrays' own memory.

    Arrays that overlap are stored as one stretch, so that they overlap again when loaded, unless
    the stretch is larger than they are: then those with gaps are copied out, and the gaps dropped.
    """
    arrays = list(arrays)
    for start, end, members in _stretches(arrays):
        if end - start > sum(arrays[member].nbytes for member in members):
            for member in members:
                low, high = arrays[member].span
                if high - low > arrays[member].nbytes:
                    arrays[member] = arrays[member].compact()
    offsets = [0] * len(arrays)
    chunks: list[bytes | memoryview] = []
    position = 0
    for start, end, members in _stretches(arrays):
        # A stretch may begin with a view of odd bytes; its wider members must stay aligned.
        skew = start % min(max(arrays[member].itemsize for member in members), _WIDEST_ITEM)
        padding = -position % ALIGNMENT + (skew if len(members) > 1 else 0)
        position += padding
        for member in members:
            offsets[member] = position + arrays[member].address - start
        memory = (ctypes.c_char * (end - start)).from_address(start)
        memory.owners = [arrays[member].owner for member in members]  # type: ignore[attr-defined]
        chunks += [bytes(padding), memoryview(memory).cast("B")]
        position += end - start
    table = [
        [array.library, array.dtype, array.shape, array.strides, offset, array.options]
        for array, offset in zip(arrays, offsets, strict=True)
    ]
    return json.dumps(table, separators=(",", ":")).encode(), chunks


def _stretches(arrays: list[Array]) -> list[tuple[int, int, list[int]]]:
    stretches: list[tuple[int, int, list[int]]] = []
    for (start, end), member in sorted((array.span, i) for i, array in enumerate(arrays)):
        if stretches and start < min(end, stretches[-1][1]):
            first, last, members = stretches[-1]
            members.append(member)
            stretches[-1] = first, max(last, end), members
        elif start < end:
            stretches.append((start, end, [member]))
    return stretches


def load_arrays(table: bytes, data: memoryview) -> list[Any]:
    """The arrays of a table, over `data`. The table may be hostile: each is kept inside `data`."""
    arrays = []
    for library, dtype, shape, strides, offset, options in json.loads(table):
        if len(shape) > MOST_DIMENSIONS:
            raise ValueError("an array has too many dimensions")
        numbers = [*shape, *strides, offset]
        if not all(type(n) is int and abs(n) < 2**62 for n in numbers) or min([*shape, offset]) < 0:
            raise ValueError("an array's shape, strides or offset are out of range")
        module = adapter(library)
        dtype, itemsize = module.parse_dtype(dtype)
        low, high = extent(shape, strides, itemsize)
        if offset + low < 0 or offset + high > len(data):
            raise ValueError("an array reaches outside its entry")
        memory = data[offset + low : offset + high]
        arrays.append(module.load(memory, dtype, shape, strides, -low, options))
    return arrays


def aligned_buffer(size: int) -> memoryview:
    """Writable memory that is aligned as a map would be."""
    buffer = bytearray(size + ALIGNMENT)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(buffer)) % ALIGNMENT
    return memoryview(buffer)[start : start + size]
