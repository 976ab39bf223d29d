"""The two things that the CUDA array interface leaves its consumer to ask of the driver."""

import ctypes
import sys
from contextlib import ExitStack
from functools import cache
from typing import Any

_DEVICE_ORDINAL = 9  # CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL


@cache
def _load() -> Any:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def _call(function: str, *args: object) -> None:
    if status := getattr(_load(), function)(*args):
        raise BufferError(f"the CUDA driver's {function} failed with error {status}")


def device_of(address: int) -> int:
    """The number of the device that holds an address; 0 if there is nothing or nobody to ask."""
    ordinal = ctypes.c_int(0)
    if address and _load():
        pointer = ctypes.c_uint64(address)
        _call("cuPointerGetAttribute", ctypes.byref(ordinal), _DEVICE_ORDINAL, pointer)
    return ordinal.value


def wait_for(stream: int, ordinal: int) -> None:
    """Block until a stream is idle."""
    if not _load():
        raise BufferError(
            f"the producer's work on stream {stream} must end first, and there is no CUDA driver "
            "to wait with; consume it on the same stream"
        )
    # The default streams are those of the current context, so make the device's own current.
    device, context = ctypes.c_int(), ctypes.c_void_p()
    _call("cuDeviceGet", ctypes.byref(device), ordinal)
    with ExitStack() as undo:
        _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        undo.callback(_call, "cuDevicePrimaryCtxRelease_v2", device)
        _call("cuCtxPushCurrent_v2", context)
        undo.callback(_call, "cuCtxPopCurrent_v2", ctypes.byref(context))
        _call("cuStreamSynchronize", ctypes.c_void_p(stream))
