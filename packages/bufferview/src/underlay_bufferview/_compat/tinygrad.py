"""tinygrad's helpers for going between memoryviews and ctypes."""

import ctypes
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeVar

from .. import _core
from .._core import dtypes

_T = TypeVar("_T")
_BYTE = dtypes.named("uint8")


def flat_mv(mv: Any) -> memoryview:
    """The bytes of a contiguous buffer as a flat memoryview, even if its shape has a zero.

    >>> flat_mv(memoryview(bytes(8)).cast("i", (2, 1))).shape
    (8,)
    """
    whole = memoryview(mv)
    if not whole.c_contiguous:
        raise BufferError("the buffer is not contiguous; use view(x).copy()")
    flat = _core.describe(mv_address(whole), (whole.nbytes,), None, _BYTE, whole, whole.readonly)
    return memoryview(flat)


def mv_address(mv: Any) -> int:
    """The address of a buffer's first element, even if it is read-only or empty.

    >>> data = memoryview(b"abc")
    >>> mv_address(data[1:]) - mv_address(data)
    1
    """
    return _core.from_buffer(mv, _BYTE).address


def from_mv(mv: Any, to_type: Any = ctypes.c_char) -> "ctypes.Array[Any]":
    """A ctypes array of `to_type` on all the bytes of a writable buffer, which it keeps alive.

    >>> import ctypes
    >>> len(from_mv(memoryview(bytearray(8)), ctypes.c_int16))
    4
    """
    flat, size = flat_mv(mv), ctypes.sizeof(to_type)
    if flat.readonly:
        raise BufferError("ctypes cannot keep memory read-only; use mv_address(x) or bytearray(x)")
    if not size or len(flat) % size:
        raise ValueError(f"{len(flat)} bytes are not a whole number of {to_type.__name__}")
    array: ctypes.Array[Any] = (to_type * (len(flat) // size)).from_buffer(flat)
    return array


def to_mv(address: int, size: int) -> memoryview:
    """A writable memoryview of `size` bytes at `address`. You must keep that memory alive.

    >>> data = bytearray(b"abc")
    >>> bytes(to_mv(mv_address(data), 2))
    b'ab'
    """
    return memoryview(_core.BufferView.from_address(address, size, owner=None))


def to_char_p_p(
    list_of_bytes: Iterable[bytes], to_type: Any = ctypes.c_char
) -> "ctypes.Array[Any]":
    """A `char **`: an array of pointers to zero-terminated copies, which it keeps alive.

    >>> import ctypes
    >>> ctypes.string_at(to_char_p_p([b"-O2", b"-g"])[1])
    b'-g'
    """
    items = list(list_of_bytes)
    for item in items:
        if not isinstance(item, bytes):  # an int would be taken for a size
            raise TypeError(f"expected a list of bytes, but it holds {item!r}; encode any text")
    pointer = ctypes.POINTER(to_type)
    pointers = [ctypes.cast(ctypes.create_string_buffer(item), pointer) for item in items]
    array: ctypes.Array[Any] = (pointer * len(pointers))(*pointers)
    return array


def init_c_struct_t(fields: Iterable[tuple[Any, ...]]) -> type[ctypes.Structure]:
    """A packed `Structure` class with these `(name, type)` fields; for equal fields, the same one.

    >>> import ctypes
    >>> ctypes.sizeof(init_c_struct_t([("tag", ctypes.c_uint8), ("size", ctypes.c_uint32)]))
    5
    """
    return _structure(tuple(map(tuple, fields)))


@cache
def _structure(fields: tuple[tuple[Any, ...], ...]) -> type[ctypes.Structure]:
    # Packing has always implied the "ms" layout; from Python 3.14 it warns unless that is said.
    return type("CStruct", (ctypes.Structure,), {"_pack_": 1, "_layout_": "ms", "_fields_": fields})


def init_c_var(var: _T, fill: Callable[[_T], object]) -> _T:
    """Call `fill(var)` and return `var`: for C functions that write to an argument.

    >>> import ctypes
    >>> init_c_var(ctypes.c_uint8(), lambda out: ctypes.memset(ctypes.byref(out), 7, 1)).value
    7
    """
    fill(var)
    return var
