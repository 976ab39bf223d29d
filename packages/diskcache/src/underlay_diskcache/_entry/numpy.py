"""NumPy's arrays and scalars in entries."""

import json
import re
from typing import Any

import numpy as np

from .layout import Array, extent

# Only these reach `np.dtype`, whose own parser also takes object pointers and much else.
_SIMPLE = re.compile(r"[<>|](?:[biufcSUV]\d{1,10}|[mM]8(?:\[(?:[1-9]\d{0,8})?[A-Za-z]{1,2}\])?)")
_EXTENSION = re.compile(r"ml_dtypes\.((?:b?float|b?complex|u?int)\d\w*)")
_PICKLING = ("__reduce__", "__reduce_ex__", "__setstate__")


def reduce(value: Any) -> Array | tuple[Any, ...] | None:
    """An array; or a builder's name and arguments; or None, to leave `value` to its own pickle."""
    if not isinstance(value, np.ndarray | np.generic):
        return None
    if (dtype := _describe_dtype(value.dtype)) is None:
        return None
    cls = type(value)
    if cls is np.ndarray:
        return _describe(value, dtype)
    if isinstance(value, np.generic):
        simple = cls is value.dtype.type and not isinstance(value, np.flexible)
        return ("numpy.scalar", json.dumps(dtype), value.tobytes()) if simple else None
    if cls is np.memmap:  # its attributes describe another file
        return _describe(value.view(np.ndarray), dtype)
    if cls is np.ma.MaskedArray:
        return "numpy.masked", value.data, np.ma.getmask(value), value._fill_value, value.hardmask
    if all(getattr(cls, name) is getattr(np.ndarray, name) for name in _PICKLING):
        return "numpy.subclass", cls, value.view(np.ndarray), getattr(value, "__dict__", None)
    return None


def _describe(array: Any, dtype: Any) -> Array:
    low, high = extent(array.shape, array.strides, array.itemsize)
    # A write to one element of a broadcast array would change many.
    broadcast = high - low < array.nbytes and not array.flags.writeable
    return Array(
        library="numpy",
        dtype=dtype,
        shape=array.shape,
        strides=array.strides,
        itemsize=array.itemsize,
        options={"readonly": True} if broadcast else {},
        address=array.ctypes.data,
        owner=array,
        compact=lambda: _describe(array.copy(order="K"), dtype),
    )


def _describe_dtype(dtype: Any) -> Any:
    """`dtype` as JSON, or None if its items are more than their bytes or JSON would lose a part."""
    if dtype.hasobject or dtype.metadata or not dtype.itemsize:
        return None
    if dtype.subdtype:
        base = _describe_dtype(dtype.base)
        return base and [base, dtype.shape]
    if dtype.names is not None:
        fields = [dtype.fields[name] for name in dtype.names]
        formats = [_describe_dtype(field[0]) for field in fields]
        if None in formats or len(dtype.fields) != len(fields):  # a field's title is a second key
            return None
        return {
            "names": dtype.names,
            "formats": formats,
            "offsets": [field[1] for field in fields],
            "itemsize": dtype.itemsize,
            "aligned": dtype.isalignedstruct,
            "record": dtype.type is np.record,
        }
    if dtype.type.__module__ == "numpy":
        return dtype.str if _SIMPLE.fullmatch(dtype.str) else None
    name = f"{dtype.type.__module__}.{dtype.type.__name__}"
    return name if _EXTENSION.fullmatch(name) and dtype.isnative else None


def parse_dtype(described: Any) -> tuple[Any, int]:
    if isinstance(described, list):
        dtype = np.dtype((parse_dtype(described[0])[0], tuple(described[1])))
    elif isinstance(described, dict):
        formats = [parse_dtype(field)[0] for field in described["formats"]]
        layout = {name: described[name] for name in ("names", "offsets", "itemsize")}
        dtype = np.dtype({**layout, "formats": formats}, align=bool(described["aligned"]))
        dtype = np.dtype((np.record, dtype)) if described["record"] else dtype
    elif _SIMPLE.fullmatch(described):
        dtype = np.dtype(described)
    elif extension := _EXTENSION.fullmatch(described):
        import ml_dtypes

        dtype = np.dtype(getattr(ml_dtypes, extension[1]))
    else:
        raise ValueError(f"unknown dtype {described!r}")
    if dtype.itemsize <= 0:
        raise ValueError("a dtype must have a size")
    return dtype, dtype.itemsize


def load(
    memory: memoryview,
    dtype: Any,
    shape: list[int],
    strides: list[int],
    offset: int,
    options: dict[str, Any],
) -> Any:
    if not memory:
        return np.empty(shape, dtype)
    array = np.ndarray(shape, dtype, memory, offset, strides)
    if "readonly" in options:
        array.flags.writeable = False
    return array


def build_scalar(dtype: str, item: bytes) -> Any:
    return np.frombuffer(item, parse_dtype(json.loads(dtype))[0], count=1)[0]


def build_masked(data: Any, mask: Any, fill_value: Any, hard_mask: bool) -> Any:
    return np.ma.MaskedArray(data, mask, fill_value=fill_value, hard_mask=hard_mask, shrink=False)


def build_subclass(cls: type, bare: Any, attributes: dict[str, Any] | None) -> Any:
    array = bare.view(cls)
    if attributes:
        vars(array).update(attributes)
    return array
