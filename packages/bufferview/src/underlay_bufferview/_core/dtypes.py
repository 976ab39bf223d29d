"""The element types, and what each protocol calls them."""

import re
import sys
from functools import lru_cache
from typing import NamedTuple

from .codecs import Bytes, Decimals, Fields

# DLPack's type codes, and two for what it lacks.
OPAQUE, BIT, INT, UINT, FLOAT, BFLOAT, COMPLEX, BOOL, FLOAT8 = -2, -1, 0, 1, 2, 4, 5, 6, 7
NATIVE, FOREIGN = ("<", ">") if sys.byteorder == "little" else (">", "<")


class DType(NamedTuple):
    # The core reads the first three by position.
    code: int
    itemsize: int
    swap: int  # the size of the units whose bytes are in foreign order, or 0
    name: str
    format: str | None = None  # the buffer protocol's
    typestr: str | None = None  # the array interface's
    arrow: str | None = None  # the Arrow C interface's
    data_type: str | None = None  # nanoarrow's
    codec: Bytes | Decimals | Fields | None = None  # for an OPAQUE type


def _standard(code: int, size: int, format: str, arrow: str | None, data_type: str = "") -> DType:
    family = {INT: "int", UINT: "uint", FLOAT: "float", COMPLEX: "complex"}[code]
    name, typestr = f"{family}{8 * size}", f"{NATIVE if size > 1 else '|'}{family[0]}{size}"
    return DType(code, size, 0, name, format, typestr, arrow, arrow and (data_type or name))


def _interval(name: str, size: int, format: str, arrow: str) -> DType:
    return DType(OPAQUE, size, 0, name, format, None, arrow, name, Fields(format))


_FLOAT8_KINDS = [
    "e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu",
]  # fmt: skip
FIXED = [
    DType(BIT, 1, 0, "bit", arrow="b", data_type="bool"),
    DType(BOOL, 1, 0, "bool", "?", "|b1", data_type="uint8"),
    *(_standard(INT, 1 << rank, "bhiq"[rank], "csil"[rank]) for rank in range(4)),
    *(_standard(UINT, 1 << rank, "BHIQ"[rank], "CSIL"[rank]) for rank in range(4)),
    _standard(FLOAT, 2, "e", "e", "half_float"),
    _standard(FLOAT, 4, "f", "f", "float"),
    _standard(FLOAT, 8, "d", "g", "double"),
    DType(BFLOAT, 2, 0, "bfloat16"),
    *(DType(FLOAT8 + i, 1, 0, f"float8_{kind}") for i, kind in enumerate(_FLOAT8_KINDS)),
    DType(COMPLEX, 4, 0, "complex32"),
    _standard(COMPLEX, 8, "Zf", None),
    _standard(COMPLEX, 16, "Zd", None),
    _interval("interval_months", 4, "i", "tiM"),
    _interval("interval_day_time", 8, "ii", "tiD"),
    _interval("interval_month_day_nano", 16, "iiq", "tin"),
]
BY_NAME = {dtype.name: dtype for dtype in FIXED}
_BY_CODE = {(dtype.code, dtype.itemsize): dtype for dtype in FIXED if dtype.code >= 0}
_BY_ARROW = {dtype.arrow: dtype for dtype in FIXED}
_BY_TYPESTR = {dtype.typestr[1:]: dtype for dtype in FIXED if dtype.typestr}
_LETTERS = {
    **dict.fromkeys("bhilqn", INT),
    **dict.fromkeys("BHILQNP", UINT),
    **dict.fromkeys("efd", FLOAT),
    **dict.fromkeys(["Zf", "Zd", "F", "D"], COMPLEX),
    "?": BOOL,
}

ARROW_IDS = {
    "bool": 2, "uint8": 3, "int8": 4, "uint16": 5, "int16": 6, "uint32": 7, "int32": 8,
    "uint64": 9, "int64": 10, "half_float": 11, "float": 12, "double": 13, "binary": 15,
    "interval_months": 22, "interval_day_time": 23, "decimal128": 24, "decimal256": 25,
    "interval_month_day_nano": 38,
}  # fmt: skip


def _binary(size: int, letter: str = "V") -> DType | None:
    """`letter` is NumPy's: "S" hides trailing zero bytes, so it is kept only if it came so."""
    if not 0 < size < 2**31:
        return None
    name, format = f"fixed_size_binary[{size}]", f"{size}s" if size > 1 else "c"
    return DType(
        OPAQUE, size, 0, name, format, f"|{letter}{size}", f"w:{size}", "binary", Bytes(size)
    )


def _decimal(bits: int, precision: int, scale: int) -> DType | None:
    if not 0 < precision <= {128: 38, 256: 76}.get(bits, 0):
        return None
    name = f"decimal{bits}({precision}, {scale})"
    arrow = f"d:{precision},{scale}" + (",256" if bits == 256 else "")
    codec = Decimals(bits // 8, precision, scale)
    return DType(OPAQUE, bits // 8, 0, name, None, None, arrow, f"decimal{bits}", codec)


def in_foreign_order(dtype: DType) -> DType:
    if dtype.itemsize == 1 or dtype.code == OPAQUE:
        return dtype
    return dtype._replace(
        swap=dtype.itemsize // 2 if dtype.code == COMPLEX else dtype.itemsize,
        format=dtype.format and FOREIGN + dtype.format,
        typestr=dtype.typestr and FOREIGN + dtype.typestr[1:],
        arrow=None,
        data_type=None,
    )


def named(dtype: object) -> DType:
    """The type with this name. A NumPy or torch dtype stands for its name."""
    name = (dtype.__name__ if isinstance(dtype, type) else str(dtype)).removeprefix("torch.")
    found = BY_NAME.get(name)
    if found:
        return found
    if match := re.fullmatch(r"fixed_size_binary\[(\d{1,10})\]", name):
        found = _binary(int(match[1]))
    elif match := re.fullmatch(r"decimal(128|256)\((\d\d?), ?(-?\d{1,9})\)", name):
        found = _decimal(*map(int, match.groups()))
    if not found:
        raise ValueError(
            f"no type is named {name!r}; choose from {', '.join(BY_NAME)}, "
            "fixed_size_binary[SIZE], decimal128(PRECISION, SCALE) and decimal256(PRECISION, SCALE)"
        )
    return found


@lru_cache(256)
def from_format(format: bytes, itemsize: int) -> DType:
    """The size comes from the exporter, since "l" and others differ between systems."""
    text = format.decode("latin-1")
    body = text.lstrip("@=<>!")
    foreign = text.replace("!", ">").startswith(FOREIGN)
    found = _BY_CODE.get((_LETTERS.get(body, OPAQUE), itemsize))
    if body in ("B", "b") and itemsize != 1:  # how ctypes reports a union or a packed structure
        found = None
    elif body == f"{itemsize}s" or (body in ("c", "s") and itemsize == 1):
        found = _binary(itemsize, "S")
    elif (body, itemsize) in (("ii", 8), ("iiq", 16)) and not foreign:
        found = _BY_ARROW["tiD" if body == "ii" else "tin"]
    if not found:
        way = "convert the objects to numbers" if body == "O" else "use flat_mv(x) for its bytes"
        raise BufferError(f"buffer format {text!r}, of {itemsize} bytes, is not supported; {way}")
    return in_foreign_order(found) if foreign else found


def from_typestr(typestr: str) -> DType | None:
    if match := re.fullmatch(r".([SV])(\d{1,10})", typestr):
        return _binary(int(match[2]), match[1])
    found = _BY_TYPESTR.get(typestr[1:])
    return in_foreign_order(found) if found and typestr[0] == FOREIGN else found


def from_arrow(format: str) -> DType | None:
    if format.startswith("w:"):
        return _binary(int(format[2:]))
    if format.startswith("d:"):
        precision, scale, bits, *_ = *map(int, format[2:].split(",")), 128
        return _decimal(bits, precision, scale)
    return _BY_ARROW.get(format)


def dlpack_table() -> list[DType | None]:
    """Indexed by 17 * code + itemsize."""
    return [_BY_CODE.get((code, itemsize)) for code in range(16) for itemsize in range(17)]
