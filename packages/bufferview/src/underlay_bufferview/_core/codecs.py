"""Python values for the types that are not machine numbers."""

import struct
import sys
from typing import Any, NamedTuple


class Bytes(NamedTuple):
    size: int

    def decode(self, data: bytes) -> bytes:
        return data

    def encode(self, value: Any) -> bytes:
        data = memoryview(value).tobytes()
        if len(data) != self.size:
            raise ValueError(f"expected {self.size} bytes, not {len(data)}")
        return data


class Fields(NamedTuple):
    """A tuple of integers, or one alone."""

    format: str

    def decode(self, data: bytes) -> object:
        fields = struct.unpack(self.format, data)
        return fields if len(fields) > 1 else fields[0]

    def encode(self, value: Any) -> bytes:
        return struct.pack(self.format, *(value if len(self.format) > 1 else [value]))


class Decimals(NamedTuple):
    size: int
    precision: int
    scale: int

    def decode(self, data: bytes) -> object:
        from decimal import Decimal

        # From text, which is exact whatever the precision of the current context.
        return Decimal(f"{int.from_bytes(data, sys.byteorder, signed=True)}e{-self.scale}")

    def encode(self, value: Any) -> bytes:
        from decimal import Context, Decimal, Inexact, InvalidOperation

        exact = Context(self.precision, traps=[Inexact, InvalidOperation])
        try:
            units = int(exact.quantize(exact.scaleb(value, self.scale), Decimal(1)))
        except ArithmeticError:
            raise ValueError(
                f"it needs more than {self.precision} digits, or more places"
            ) from None
        return units.to_bytes(self.size, sys.byteorder, signed=True)
