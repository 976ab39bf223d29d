"""Tries every conversion, through a view and directly, and writes the manual's page of results.

python -m tools.conversion_matrix
"""

import array
import ctypes
import mmap
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import ml_dtypes
import nanoarrow as na
import numpy as np
import pyarrow as pa
import torch

from underlay_bufferview import view

from .layout import ROOT

PAGE = ROOT / "docs" / "bufferview" / "conversions.md"
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
ARROW_TYPES = ["bool", *INTEGERS, "float16", "float32", "float64"]
OTHER_TYPES = ["complex64", "complex128", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
NUMBERS = np.arange(24) * 5 % 7

LAYOUTS: dict[str, Callable[[Any], Any]] = {
    "flat": lambda x: x,
    "offset": lambda x: x[3:9],
    "2-d": lambda x: x.reshape(4, 6),
    "3-d": lambda x: x.reshape(2, 3, 4),
    "transposed": lambda x: x.reshape(4, 6).T,
    "stepped": lambda x: x[::3],
    "0-d": lambda x: x[1:2].reshape(()),
    "empty": lambda x: x[:0],
}
NUMPY_LAYOUTS: dict[str, Callable[[Any], Any]] = LAYOUTS | {
    "broadcast": lambda x: np.broadcast_to(x, (2, 24)),
    "reversed": lambda x: x[::-1],
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "unaligned": lambda x: np.frombuffer(bytearray(1) + x.tobytes(), "u1")[1:].view(x.dtype),
    "masked": lambda x: np.ma.array(x, mask=NUMBERS == 0),
}
TORCH_LAYOUTS: dict[str, Callable[[Any], Any]] = LAYOUTS | {"broadcast": lambda x: x.expand(2, 24)}
ARROW_LAYOUTS: dict[str, Callable[[Any], Any]] = {
    "flat": lambda x: x,
    "sliced": lambda x: x[3:9],
    "empty": lambda x: x[:0],
    "fixed-size list": lambda x: pa.FixedSizeListArray.from_arrays(x, 6)[1:],
    "fixed-shape tensor": lambda x: pa.ExtensionArray.from_storage(
        pa.fixed_shape_tensor(x.type, [2, 3]), pa.FixedSizeListArray.from_arrays(x, 6)
    ),
    "validity, no nulls": lambda x: pa.concat_arrays([pa.nulls(1, x.type), x])[1:],
    "nulls": lambda x: pa.concat_arrays([pa.nulls(1, x.type), x]),
}
THROUGH_A_VIEW: dict[str, Callable[[Any], Any]] = {
    "NumPy": lambda x: view(x).numpy(),
    "torch": lambda x: view(x).torch(allow_readonly=True),
    "pyarrow": lambda x: view(x).arrow(),
    "nanoarrow": lambda x: na.c_array(view(x)),
    "memoryview": lambda x: memoryview(view(x)),
}
DIRECTLY: dict[str, Callable[[Any], Any]] = {
    "NumPy": np.asarray,
    "torch": lambda x: torch.from_dlpack(x) if hasattr(x, "__dlpack__") else torch.asarray(x),
    "pyarrow": pa.array,
    "nanoarrow": na.c_array,
    "memoryview": memoryview,
}


@dataclass(frozen=True)
class Case:
    library: str
    dtype: str
    layout: str
    source: Any


def cases() -> Iterator[Case]:
    for name in ARROW_TYPES + OTHER_TYPES:
        a = NUMBERS.astype(getattr(ml_dtypes, name, name))
        t = torch.tensor(NUMBERS).to(getattr(torch, name))
        for layout, arrange in TORCH_LAYOUTS.items():
            yield Case("torch", name, layout, arrange(t))
        for layout, arrange in NUMPY_LAYOUTS.items():
            if layout != "big-endian" or (a.itemsize > 1 and name != "bfloat16"):
                yield Case("NumPy", name, layout, arrange(a))
        for layout, arrange in ARROW_LAYOUTS.items() if name in ARROW_TYPES else ():
            yield Case("pyarrow", name, layout, arrange(pa.array(a)))
            yield Case("nanoarrow", name, layout, na.c_array(arrange(pa.array(a))))
        if name in ARROW_TYPES and name != "float16":
            c = np.ctypeslib.as_ctypes_type(a.dtype)
            yield Case("ctypes", name, "flat", (c * 24).from_buffer_copy(a))
            yield Case("ctypes", name, "2-d", (c * 6 * 4).from_buffer_copy(a))
            if name != "bool":
                yield Case("array", name, "flat", array.array(a.dtype.char, a.tobytes()))
    yield Case("torch", "complex64", "conjugate bit", torch.tensor([1 + 2j, 3j]).conj())
    yield Case("torch", "float32", "negative bit", torch.tensor([1 + 2j, 3j]).conj().imag)
    yield Case("torch", "float32", "requires_grad", torch.ones(3, requires_grad=True))
    yield Case("torch", "float32", "sparse", torch.ones(3).to_sparse())
    yield Case("pyarrow", "decimal128", "flat", pa.array([Decimal("1.5"), Decimal("-2.5")]))
    yield Case("pyarrow", "fixed_size_binary", "flat", pa.array([b"ab", b"cd"], pa.binary(2)))
    data, mapped = NUMBERS.astype("u1").tobytes(), mmap.mmap(-1, len(NUMBERS))
    mapped.write(data)
    yield Case("bytes", "uint8", "flat", data)
    yield Case("bytearray", "uint8", "flat", bytearray(data))
    yield Case("mmap", "uint8", "flat", mapped)


def observe(x: Any) -> tuple[Any, int]:
    """The values and the address of the first, found without the package under test."""
    if isinstance(x, torch.Tensor):
        return x.to_dense().tolist(), 0 if x.is_sparse else x.data_ptr()
    if hasattr(x, "__arrow_c_array__"):
        return _observe_arrow(pa.array(x))
    if not isinstance(x, np.ndarray):
        x = np.ctypeslib.as_array(x) if isinstance(x, ctypes.Array) else np.asarray(memoryview(x))
    return x.tolist(), x.ctypes.data


def _observe_arrow(x: Any) -> tuple[Any, int]:
    values = x.to_pylist()
    if isinstance(x.type, pa.FixedShapeTensorType):
        values, x = np.array(values).reshape(len(x), *x.type.shape).tolist(), x.storage
    while isinstance(x, pa.FixedSizeListArray):
        x = x.flatten()
    if len(x.buffers()) != 2 or not len(x):
        return values, 0
    return values, x.buffers()[1].address + x.offset * x.type.bit_width // 8


def verdict(source: Any, result: Any) -> str:
    if isinstance(result, np.ndarray) and result.dtype == object:
        return "boxes"
    (expected, address), (found, at) = observe(source), observe(result)
    if found != expected:
        return "flattens" if np.ravel(expected).tolist() == found else "**changes**"
    return "shares" if at == address or expected == [] else "copies"


def through_a_view(case: Case, destination: str) -> tuple[str, str]:
    """The verdict and, for a refusal, its reason."""
    try:
        result = THROUGH_A_VIEW[destination](case.source)
    except BufferError as error:
        return "refuses", str(error)
    return verdict(case.source, result), ""


def directly(case: Case, destination: str) -> str:
    if case.layout == "reversed" and destination == "torch":
        return "**aborts**"  # which tests/bufferview/test_torch.py confirms in a child process
    with warnings.catch_warnings(action="ignore"):
        try:
            result = DIRECTLY[destination](case.source)
        except Exception:
            return "raises"
        return verdict(case.source, result)


INTRODUCTION = """\
# Conversions

<!-- Written by `python -m tools.conversion_matrix`. -->

The direct way to convert an array between two libraries sometimes copies it, and sometimes changes
its values without an error. This page records what really happens, through a view and directly.
The tests run every type in every layout. Below, a type stands for a flat array of it, and a layout
for an array of `float32` (of `complex64`, for the conjugate bit).

| Word | Meaning |
|---|---|
| shares | equal values at the same address |
| refuses | `BufferError`, with the reason and the way out |
| copies | equal values at another address |
| boxes | an array of Python objects |
| flattens | equal values, but the shape is lost |
| raises | any exception |
| **changes** | other values and no error: a lost mask, NaN for null, a misread type |
| **aborts** | the process dies |

## Through a view

The calls are `view(x).numpy()`, `view(x).torch(allow_readonly=True)`, `view(x).arrow()`,
`na.c_array(view(x))` and `memoryview(view(x))`.
"""
DIRECT_INTRODUCTION = """\
## Directly

The calls are `np.asarray(x)`, `torch.from_dlpack(x)` or else `torch.asarray(x)`, `pa.array(x)`,
`na.c_array(x)` and `memoryview(x)`.
"""


def table(convert: Callable[[Case, str], str]) -> str:
    """The cases of one library that have the same results share a row."""
    rows: dict[str, dict[str, list[str]]] = {}
    for case in cases():
        if case.layout in ("flat", "conjugate bit") or case.dtype == "float32":
            cells = " | ".join(convert(case, to) for to in DIRECTLY)
            name = case.dtype if case.layout == "flat" else case.layout
            rows.setdefault(case.library, {}).setdefault(cells, []).append(name)
    lines = [f"| From | Types and layouts | {' | '.join(f'To {to}' for to in DIRECTLY)} |"]
    lines.append("|---" * (2 + len(DIRECTLY)) + "|")
    for library, groups in rows.items():
        for cells, names in groups.items():
            listed = "; ".join(names).replace("; ".join(INTEGERS), "every integer type")
            lines.append(f"| {library} | {listed} | {cells} |")
    return "\n".join(lines) + "\n"


def page() -> str:
    ours = table(lambda case, to: through_a_view(case, to)[0])
    return "\n".join([INTRODUCTION, ours, DIRECT_INTRODUCTION, table(directly), versions()])


def versions() -> str:
    libraries = torch, np, ml_dtypes, pa, na
    named = (f"{lib.__name__} {lib.__version__.partition('+')[0]}" for lib in libraries)
    return f"Made with {', '.join(named)}.\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
