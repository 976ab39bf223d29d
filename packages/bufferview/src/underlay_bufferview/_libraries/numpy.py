"""NumPy arrays, in and out."""

import sys
from functools import lru_cache
from typing import Any

from .. import _core
from .._core import dtypes, must_copy
from .loaded import is_instance

_INTERVALS = {
    "interval_months": "i4",
    "interval_day_time": [("days", "i4"), ("milliseconds", "i4")],
    "interval_month_day_nano": [("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")],
}
_ADVICE = {
    "O": "it holds pointers to objects; convert them first, as with x.astype('float64')",
    "U": "encode the text first, as with x.astype('S')",
    "T": "encode the text first, as with x.astype('S')",
    "M": "use x.view('int64') for the ticks",
    "m": "use x.view('int64') for the ticks",
}


def element_type(dtype: Any) -> dtypes.DType:
    found = None
    if dtype.type.__module__ == "ml_dtypes":  # whose type strings mean nothing
        found = dtypes.BY_NAME.get(dtype.name)
        if found and not dtype.isnative:
            found = dtypes.in_foreign_order(found)
    elif dtype.names:
        for name, fields in _INTERVALS.items():
            if dtype.descr == sys.modules["numpy"].dtype(fields).descr:
                return dtypes.named(name)
        raise BufferError(f"cannot view a record array; pass one field, as x[{dtype.names[0]!r}]")
    elif dtype.isbuiltin != 2:  # which marks another library's type
        found = dtypes.from_typestr(dtype.str)
    if not found:
        advice = _ADVICE.get(dtype.kind, "convert it first with x.astype(...)")
        raise BufferError(f"cannot view a NumPy array of {dtype}: {advice}")
    return found


def is_array(source: object) -> bool:
    return is_instance(source, "numpy", "ndarray") or is_instance(source, "numpy", "generic")


def is_masked(source: object) -> bool:
    return is_instance(source, "numpy.ma", "MaskedArray")


def import_array(source: Any) -> _core.BufferView:
    numpy = sys.modules["numpy"]
    _core.learn_ndarray_type(numpy.ndarray)
    if is_masked(source):
        raise BufferError(
            "a view of a masked array would lose the mask; "
            "use x.filled(value), or x.data to ignore the mask"
        )
    dtype = element_type(source.dtype)
    if isinstance(source, numpy.generic):
        raw = _core.from_buffer(source, dtypes.named("uint8"))
        return _core.describe(raw.address, (), None, dtype, raw, True)
    return _core.from_buffer(source, dtype)


@lru_cache(256)
def _numpy_type(name: str, typestr: str | None, swap: int) -> Any:
    import numpy

    if spec := typestr or _INTERVALS.get(name):
        return numpy.dtype(spec)
    if name.startswith("decimal"):
        raise BufferError(f"NumPy has no {name} type; use v.tolist(), or v.cast('uint8')")
    try:
        import ml_dtypes

        dtype = numpy.dtype(getattr(ml_dtypes, name))
    except (ImportError, AttributeError):
        raise BufferError(
            f"NumPy has {name} only through a recent ml_dtypes; run `pip install -U ml_dtypes`"
        ) from None
    return dtype.newbyteorder() if swap else dtype


def export(v: _core.BufferView, copy: bool | None, way_out: str = "copy=None") -> Any:
    import numpy

    _core.require_host(v)
    bits = v._type.code == dtypes.BIT
    if not bits:
        _numpy_type(v.dtype, v._type.typestr, v._type.swap)  # refuses before anything is copied
    if must_copy(copy, "the bools are packed as bits" if bits else None, "NumPy", way_out):
        v = _core.unpacked_copy(v)
    dtype = _numpy_type(v.dtype, v._type.typestr, v._type.swap)
    if v.format is None:
        v = v.cast(f"uint{8 * v.itemsize}")
    array = numpy.asarray(memoryview(v))
    return array if array.dtype is dtype else array.view(dtype)


def as_array(v: _core.BufferView, dtype: Any, copy: bool | None) -> Any:
    """`np.asarray` passes None when its caller has asked for nothing, so that allows no copy."""
    array = export(v, bool(copy), "copy=True")
    if dtype is None or array.dtype == dtype:
        return array
    if copy is False:
        raise ValueError(f"converting {v.dtype} to {dtype} needs a copy, and copy is False")
    return array.astype(dtype)


def magnitudes(v: _core.BufferView) -> Any:
    return abs(export(v, False).astype("complex128"))
