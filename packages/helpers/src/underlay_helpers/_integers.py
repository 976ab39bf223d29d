"""Integer and bit arithmetic."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any, overload

    from ._generic import T


def is_symbolic(x: object) -> bool:
    """Whether `x` stands for a number that is not known yet, in torch, tinygrad or sympy."""
    return type(x).__name__ in ("SymInt", "UOp") or bool(getattr(x, "free_symbols", None))


def _is_symbol(x: object) -> bool:
    """Whether `x` is torch's or sympy's: it has no fixed width, and divides as Python's ints do."""
    return not hasattr(x, "dtype") and (is_symbolic(x) or hasattr(x, "free_symbols"))


def _abs(x: Any) -> Any:
    return abs(x) if hasattr(x, "__abs__") else x.abs()


def _bits(x: Any, start: int, count: int) -> Any:
    if not isinstance(x, int) and _is_symbol(x):  # A symbol's `&` is logic's, or is missing.
        return x // (1 << start) % (1 << count)
    return (x >> start if start else x) & ((1 << count) - 1)


if TYPE_CHECKING:

    @overload
    def ceildiv(n: float, d: float) -> int: ...
    @overload
    def ceildiv(n: Any, d: Any) -> Any: ...


def ceildiv(n: Any, d: Any) -> Any:
    """`n / d` rounded up: exact for ints of any size, an `int` for floats, symbolic for symbols.

    >>> ceildiv(7, 2), ceildiv(-7, 2), ceildiv(7.5, 2)
    (4, -3, 4)
    """
    # With no comparison, which would pin a traced size to one outcome.
    if (isinstance(n, int) and isinstance(d, int)) or _is_symbol(d):
        return -(n // -d)
    if _is_symbol(n):
        return -(-n // d)
    # With no negation, which wraps around for unsigned types, and no `==`, which tinygrad takes
    # for `is`. A `Decimal` divides toward zero, as older releases of tinygrad do, so a quotient
    # whose remainder and divisor differ in sign is rounded up already.
    rest = n % d
    result = n // d + (((rest > 0) & (d > 0)) | ((rest < 0) & (d < 0)))
    is_float = isinstance(result, float) or (
        hasattr(result, "is_integer") and not hasattr(result, "__index__")
    )
    return int(result) if is_float else result


def round_up(n: int, m: int) -> int:
    """The least multiple of `m` that is not below `n`. The sign of `m` does not matter.

    >>> round_up(5, 4), round_up(4, -4)
    (8, 4)
    """
    return ceildiv(n, _abs(m)) * _abs(m)  # type: ignore[no-any-return]


def round_down(n: int, m: int) -> int:
    """The greatest multiple of `m` that is not above `n`. The sign of `m` does not matter.

    >>> round_down(7, 4), round_down(-1, 4)
    (4, -4)
    """
    rest = n % _abs(m)
    # A `Decimal`'s remainder can be negative, and no array's.
    if not (isinstance(rest, int) or _is_symbol(rest)) and (rest < 0) is True:
        rest += abs(m)
    return n - rest  # type: ignore[no-any-return]


def cdiv(a: int, b: int) -> int:
    """C's division, which truncates toward zero; 0 for a zero divisor.

    >>> cdiv(-7, 2), cdiv(7, 0)
    (-3, 0)
    """
    if b == 0:
        return 0
    return ceildiv(a, b) if bool(a < 0) != bool(b < 0) else a // b


def cmod(a: int, b: int) -> int:
    """C's remainder, which has the sign of `a`; `a` for a zero divisor.

    >>> cmod(-7, 2), cmod(7, 0)
    (-1, 7)
    """
    return a - cdiv(a, b) * b


def lo32(x: Any) -> Any:
    """The low half of a 64-bit value, for anything with `&`.

    >>> hex(lo32(0x1_0000_0002))
    '0x2'
    """
    return _bits(x, 0, 32)


def hi32(x: Any) -> Any:
    """The high half of a 64-bit value, unsigned, for anything with `&` and `>>`.

    >>> hex(hi32(0x1_0000_0002)), hex(hi32(-1))
    ('0x1', '0xffffffff')
    """
    return _bits(x, 32, 32)


def data64(x: Any) -> tuple[Any, Any]:
    """`(hi32(x), lo32(x))`."""
    return hi32(x), lo32(x)


def data64_le(x: Any) -> tuple[Any, Any]:
    """`(lo32(x), hi32(x))`."""
    return lo32(x), hi32(x)


def getbits(value: int, start: int, end: int) -> int:
    """Bits `start` to `end` of `value`, both included, counting from the lowest.

    >>> bin(getbits(0b110100, 2, 4))
    '0b101'
    """
    if not 0 <= start <= end:
        raise ValueError(f"expected 0 <= start <= end, got start={start} and end={end}")
    return _bits(value, start, end - start + 1)  # type: ignore[no-any-return]


def i2u(bits: int, value: int) -> int:
    """The two's complement of `value` as an unsigned number; a `ValueError` if it does not fit.

    >>> i2u(8, -1), i2u(8, 200)
    (255, 200)
    """
    low, limit = -(1 << bits) // 2, 1 << bits
    if not low <= value < limit:
        raise ValueError(f"{value} does not fit in {bits} bits, which hold {low} to {limit - 1}")
    return (value if is_symbolic(value) else int(value)) % limit


def polyN(x: T, coefficients: Iterable[Any]) -> T:
    """The polynomial at `x` by Horner's rule, highest power first; 0 for no coefficients.

    >>> polyN(10, [1, 2, 3]), polyN(2**53 + 1, [1, 0])
    (123, 9007199254740993)
    """
    # Starting from 0.0 would round large ints, and turn an infinite x into NaN.
    rest = iter(coefficients)
    result: Any = next(rest, 0)
    for coefficient in rest:
        result = result * x + coefficient
    return result  # type: ignore[no-any-return]


def pad_bytes(data: bytes, align: int) -> bytes:
    """`data` with zeros appended up to a multiple of `align` bytes.

    >>> pad_bytes(b"abc", 4)
    b'abc\\x00'
    """
    if align < 1:
        raise ValueError(f"expected an alignment of at least 1, got {align}")
    return data + bytes(-len(data) % align)
