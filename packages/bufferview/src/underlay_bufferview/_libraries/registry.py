"""Chooses the converter for an object, and hands the converters to the core."""

from typing import Any

from .. import _core
from . import array_interface, arrow_export, arrow_import, dlpack, numpy, pandas, torch
from .loaded import is_instance


class NotOneBuffer(BufferError, TypeError):
    """A table is of the wrong type for `view`, and has memory that it cannot share."""


def import_any(source: Any, copy: bool | None) -> _core.BufferView:
    """The richest protocol that the object has comes first."""
    cls = type(source)
    if torch.is_tensor(source):
        return torch.import_tensor(source)
    if numpy.is_array(source):
        return numpy.import_array(source)
    if cls.__name__ == "PyCapsule":
        return _core.from_capsule(source)
    if pandas.is_series(source):
        return import_any(pandas.values_of(source), copy)
    if arrow_import.is_nanoarrow_buffer(source):
        return arrow_import.import_nanoarrow_buffer(source)
    if _is_table(source):
        raise NotOneBuffer(
            "a table has a buffer for each column; pass x['name'], or use view_table"
        )
    # Before DLPack, which drops nulls. But Arrow's arrays are flat, so an object that also has an
    # array interface, as a Pillow image does, tells its shape only there.
    if arrow_import.has_arrays(source) and not hasattr(cls, "__array_interface__"):
        return arrow_import.import_column(source, copy)
    # CuPy's buffer either raises or hides the device and its pending work.
    if _core.has_buffer(source) and not dlpack.has_streams(source):
        try:
            return _core.from_buffer(source, None)
        except (BufferError, ValueError):
            # Some libraries have a buffer for only some of their types, and DLPack for all.
            if not hasattr(source, "__dlpack__"):
                raise
    if hasattr(source, "__dlpack__"):
        return dlpack.import_dlpack(source)
    if interface := getattr(source, "__cuda_array_interface__", None):
        return array_interface.import_cuda(source, interface)
    if interface := getattr(source, "__array_interface__", None):
        return array_interface.import_interface(source, interface)
    raise TypeError(f"cannot view an object of type {cls.__name__}: {_advice(source)}")


def _is_table(source: Any) -> bool:
    """Told without opening its stream, which may copy it or use it up."""
    if hasattr(source, "__arrow_c_stream__") and hasattr(type(source), "columns"):
        return True
    return is_instance(source, "pyarrow", "RecordBatchReader")


def _advice(source: Any) -> str:
    if isinstance(source, str):
        return "text has no bytes until it is encoded; use x.encode()"
    if hasattr(source, "to_numpy"):
        return "it exports no memory itself; use x.to_numpy()"
    return "it exports no memory; make an array of it first, as with BufferBuilder or numpy.array"


_core.register_converters(
    import_any=import_any, numpy=numpy, torch=torch, arrow=arrow_export, interface=array_interface
)
