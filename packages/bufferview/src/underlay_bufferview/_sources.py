"""Which way into a view an object takes. The richest protocol that it has comes first."""

from __future__ import annotations

import sys
from typing import Any

from . import _arrow_in, _core, _devices, _interfaces, _numpy, _torch


def import_any(source: Any) -> _core.BufferView:
    cls = type(source)
    if _torch.is_tensor(source):
        return _torch.import_tensor(source)
    if (numpy := sys.modules.get("numpy")) and isinstance(source, numpy.ndarray | numpy.generic):
        return _numpy.import_array(source)
    if cls.__name__ == "PyCapsule":
        return _core.from_capsule(source)
    # Before DLPack, which drops nulls.
    if _arrow_in.accepts(source):
        return _arrow_in.import_array(source)
    # CuPy's buffer either raises or hides the device and its pending work.
    if _core.has_buffer(source) and not _devices.has_streams(source):
        try:
            return _core.from_buffer(source)
        except (BufferError, ValueError):
            # Some libraries have a buffer only for some of their types and devices.
            if not hasattr(source, "__dlpack__"):
                raise
    if hasattr(source, "__dlpack__"):
        return _devices.import_dlpack(source)
    if interface := getattr(source, "__cuda_array_interface__", None):
        return _interfaces.import_cuda(source, interface)
    if interface := getattr(source, "__array_interface__", None):
        return _interfaces.import_interface(source, interface)
    raise TypeError(f"cannot view an object of type {cls.__name__}: {_advice(source)}")


def _advice(source: Any) -> str:
    if isinstance(source, str):
        return "text has no bytes until it is encoded; use x.encode()"
    if hasattr(source, "to_numpy"):
        return "it exports no memory itself; use x.to_numpy()"
    if hasattr(source, "__arrow_c_stream__"):
        return "it is a stream or a table; pass one column of one batch"
    return "it exports no memory; make an array of it first, as with BufferBuilder or numpy.array"
