"""Python values to the bytes of a type, for BufferBuilder and pack_bits."""

import math
import struct
from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from .dtypes import BFLOAT, COMPLEX, DType

_ERRORS = (struct.error, ArithmeticError, TypeError, ValueError)
Packer = Callable[[list[Any]], bytes]


def encode(values: Iterable[Any], dtype: DType, pack: Packer) -> bytes:
    """`pack(values)`, with an error that names the first value that does not fit."""
    values = list(values)
    try:
        return pack(values)
    except _ERRORS:
        for position, value in enumerate(values):
            try:
                pack([value])
            except _ERRORS as error:
                raise ValueError(
                    f"{dtype.name} cannot hold {value!r}, at position {position}: {error}"
                ) from None
        raise


def number(value: Any) -> complex:
    if isinstance(value, str):
        raise TypeError(f"expected a number, not {value!r}")
    return complex(value)


def packer(dtype: DType) -> Packer:
    if codec := dtype.codec:
        return lambda values: b"".join(map(codec.encode, values))
    if dtype.code == BFLOAT:
        return lambda values: _pack("H", [_bfloat16(value) for value in values])
    if dtype.code == COMPLEX:
        part = {4: "e", 8: "f", 16: "d"}[dtype.itemsize]
        return lambda values: _pack(
            part, [x for z in map(number, values) for x in (z.real, z.imag)]
        )
    return lambda values: _pack(str(dtype.format), values)


def _pack(letter: str, values: list[Any]) -> bytes:
    # "=" makes struct refuse a float that is too large, where the native mode gives infinity.
    return struct.pack(f"={len(values)}{letter}", *values)


def _bfloat16(value: float) -> int:
    if math.isfinite(value):
        # Rounded once, to eight digits: going through float32 would round twice.
        unit = max(math.frexp(value)[1] - 8, -133)
        value = math.copysign(math.ldexp(round(math.ldexp(value, -unit)), unit), value)
    return int.from_bytes(struct.pack(">f", value)[:2])


@cache
def float8_packer(name: str, decode_all: Callable[[str], list[float]]) -> Packer:
    """Rounds by searching the values that the kernels decode, so the two cannot disagree."""
    values = decode_all(name)
    codes = {repr(value): code for code, value in enumerate(values)}
    ladder = sorted(value for value in values if 0 <= value < math.inf and repr(value) != "-0.0")
    ladder.append(2 * ladder[-1] - ladder[-2])  # the rung at which rounding overflows

    def code_of(value: float) -> int:
        if math.isfinite(value):
            rung = min(max(bisect_left(ladder, abs(value)), 1), len(ladder) - 1)
            middle = (ladder[rung - 1] + ladder[rung]) / 2
            rung -= abs(value) < middle or (abs(value) == middle and rung % 2 == 1)
            value = math.copysign(ladder[rung], value) if value else value
            if value == 0 and "-0.0" not in codes:
                value = 0.0
        if repr(float(value)) not in codes:
            raise OverflowError("it is out of range")
        return codes[repr(float(value))]

    return lambda values: bytes(map(code_of, values))
