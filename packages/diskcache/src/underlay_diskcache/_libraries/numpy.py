"""NumPy: the keys, entries and rows of its arrays and scalars."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .protocol import Array, Columns, Describer, Fields, Unkeyable, digest_buffers, extent, named

_PIECE = 1 << 22
_NUMBERS = "?bhilqBHILQefdFD"
# Only these reach `np.dtype`, whose own parser also takes object pointers and much else.
_SIMPLE = re.compile(r"[<>|](?:[biufcSUV]\d{1,10}|[mM]8(?:\[(?:[1-9]\d{0,8})?[A-Za-z]{1,2}\])?)")
_EXTENSION = re.compile(r"ml_dtypes\.((?:b?float|b?complex|u?int)\d\w*)")
_PICKLING = ("__reduce__", "__reduce_ex__", "__setstate__")


# Keys: an array's type, shape and values, whatever its strides.


def _pieces(array: Any) -> Iterator[Any]:
    """Yield an array's bytes in C order, copying a few megabytes at a time if it must copy."""
    if array.flags.c_contiguous or array.nbytes <= _PIECE or array.ndim == 0:
        yield np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    elif len(array) == 1:
        yield from _pieces(array.reshape(array.shape[1:]))
    else:
        rows = max(1, _PIECE * len(array) // array.nbytes)
        for start in range(0, len(array), rows):
            yield from _pieces(array[start : start + rows])


def values_of(array: Any) -> Any:
    """Return something that is equal for arrays of one type and shape with equal values."""
    dtype = array.dtype
    if dtype.names is not None:  # Field by field, as the padding between them is never written.
        return [values_of(array[name]) for name in dtype.names]
    if dtype.hasobject:
        return array.reshape(-1).tolist()
    if dtype.char in "gG":  # A long double has padding of its own.
        return array.astype(str).reshape(-1).tolist()
    if dtype.char in _NUMBERS and array.flags.c_contiguous:
        return digest_buffers([array])
    return digest_buffers(_pieces(array) if array.nbytes else ())


def _dtype(dtype: Any) -> Any:
    if dtype.names is not None:
        fields = [(name, _dtype(dtype[name]), *dtype.fields[name][1:]) for name in dtype.names]
        return [dtype.itemsize, fields]
    if dtype.subdtype is not None or dtype.kind == "T":
        return str(dtype)
    return f"{dtype.str} {dtype.type.__name__ if dtype.isbuiltin == 2 else ''}"


def _array(value: Any) -> Fields:
    array = np.asarray(value)
    fields = {"dtype": _dtype(array.dtype), "shape": array.shape, "<values>": values_of(array)}
    if array.dtype.metadata:
        fields["<metadata>"] = dict(array.dtype.metadata)
    return fields if value is array else fields | getattr(value, "__dict__", {})


def _masked(array: Any) -> Fields:
    fill = array._fill_value  # Reading `fill_value` would set it.
    default = fill is None or np.array_equal(fill, np.ma.default_fill_value(array))
    return {
        "data": array.data,
        "mask": np.ma.getmaskarray(array),
        "<fill>": None if default else fill,
        **({"hardmask": True} if array.hardmask else {}),
    }


def _scalar(value: Any) -> Fields:
    is_simple = value.dtype.char in _NUMBERS
    return {"<value>": value.tobytes().hex()} if is_simple else _array(value)


def _ufunc(ufunc: Any) -> Fields:
    name = ufunc.__name__
    for module in (np, sys.modules.get("scipy.special"), sys.modules.get("numpy._core.umath")):
        if getattr(module, name, None) is ufunc:
            return {"<name>": name, "<module>": module}
    raise Unkeyable(f"the code of the ufunc `{name}` cannot be read")


def _generator(generator: Any) -> Fields | None:
    """The global generator, which SciPy's distributions hold, is randomness like any other."""
    return {} if generator is np.random.mtrand._rand else None


def _vectorized(function: Any) -> Fields:
    given = {"doc": function._doc} if getattr(function, "_doc", None) else {}
    return named("pyfunc", "otypes", "excluded", "signature")(function) | given


DESCRIBERS: dict[str, Describer] = {
    "numpy.ndarray": _array,
    "numpy.memmap": lambda array: _array(np.asarray(array)),
    "numpy.MaskedArray": _masked,
    "numpy.generic": _scalar,
    "numpy.ufunc": _ufunc,
    "numpy.RandomState": _generator,
    "numpy.vectorize": _vectorized,
}


# Entries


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
        parts = (value.data, np.ma.getmask(value), value._fill_value, value.hardmask)
        assigned = [(name, part) for name, part in vars(value).items() if name[0] != "_"]
        return "numpy.masked", *parts, *assigned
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


def build_masked(data: Any, mask: Any, fill_value: Any, hard_mask: bool, *assigned: Any) -> Any:
    array = np.ma.MaskedArray(data, mask, fill_value=fill_value, hard_mask=hard_mask, shrink=False)
    vars(array).update(assigned)
    return array


def build_subclass(cls: type, bare: Any, attributes: dict[str, Any] | None) -> Any:
    array = bare.view(cls)
    if attributes:
        vars(array).update(attributes)
    return array


# Rows


def _is_plain(array: Any) -> bool:
    return type(array) is np.ndarray and array.dtype.kind in "biufcmM"


def _take(array: Any, positions: Sequence[int]) -> Any:
    if isinstance(positions, range):
        return array[positions.start : positions.stop].copy()
    return array[positions]


def _scatter(whole: Any, targets: Sequence[int], array: Any) -> bool:
    if fits := type(array) is np.ndarray and array.dtype == whole.dtype:
        if array.ndim > 1 and array.size and array.flags.c_contiguous:  # Whole rows copy quicker.
            row = f"V{array.nbytes // len(array)}"
            whole, array = (each.reshape(len(each), -1).view(row)[:, 0] for each in (whole, array))
        whole[np.asarray(targets)] = array
    return fits


def _concatenate(arrays: list[Any]) -> Any:
    return (np.ma if any(map(np.ma.isMaskedArray, arrays)) else np).concatenate(arrays)


COLUMNS = Columns(
    accepts=lambda value: isinstance(value, np.ndarray) and value.ndim > 0,
    take=_take,
    concatenate=_concatenate,
    layout=lambda array: f"numpy {array.shape[1:]}",
    objects=lambda array: [array] if array.dtype.kind == "O" else [],
    allocate=lambda array, count: (
        np.empty((count, *array.shape[1:]), array.dtype) if _is_plain(array) else None
    ),
    scatter=_scatter,
)


def digest_finder(joined: bytes) -> Callable[[bytes], Sequence[int]] | None:
    """Return what finds 16-byte digests among these, or `None` if any two begin alike."""
    halves = np.frombuffer(joined, np.uint64).reshape(-1, 2)
    order = np.argsort(halves[:, 0])
    heads, tails = halves[:, 0][order], halves[:, 1][order]

    def find(others: bytes) -> Sequence[int]:
        halves = np.frombuffer(others, np.uint64).reshape(-1, 2)
        sought = np.argsort(halves[:, 0])  # A search in order stays in the processor's cache.
        head, tail = halves[:, 0][sought], halves[:, 1][sought]
        at, found = heads[:-1].searchsorted(head), np.empty_like(sought)
        found[sought] = np.where((heads[at] == head) & (tails[at] == tail), order[at], len(order))
        return memoryview(found)

    return None if (heads[1:] == heads[:-1]).any() else find
