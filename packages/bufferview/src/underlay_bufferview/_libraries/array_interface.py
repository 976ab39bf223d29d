"""`__array_interface__` and `__cuda_array_interface__`, which share one dictionary format."""

from typing import Any

from .. import _core
from .._core import devices, dtypes


def import_interface(source: object, interface: dict[str, Any]) -> _core.BufferView:
    if missing := [key for key in ("shape", "typestr", "data") if interface.get(key) is None]:
        raise BufferError(f"the array interface of {type(source).__name__} lacks {missing[0]!r}")
    if interface.get("mask") is not None:
        raise BufferError("a view would lose this array's mask; fill the masked values first")
    dtype = dtypes.from_typestr(interface["typestr"])
    if not dtype or any(field[0] for field in interface.get("descr") or ()):
        described = interface.get("descr") or interface["typestr"]
        raise BufferError(f"cannot view an array of {described!r}; convert it to plain numbers")
    layout, data = (interface["shape"], interface.get("strides"), dtype), interface["data"]
    if isinstance(data, tuple):
        # The dictionary too: some producers make the memory afresh, and keep it only there.
        return _core.describe(data[0], *layout, (source, interface), data[1])
    whole = _core.view(data)
    if not whole.contiguous:
        raise BufferError("the array interface's data must be a contiguous buffer")
    return _core.describe(whole, *layout, source, whole.readonly, interface.get("offset") or 0)


def import_cuda(source: object, interface: dict[str, Any]) -> _core.BufferView:
    if interface.get("stream") == 0:
        raise BufferError("the CUDA array interface forbids stream 0; the default stream is 1")
    # On a device at once: a traceback that shows its locals would read host memory.
    v = _core.attach(import_interface(source, interface), device=(devices.CUDA, 0))
    from . import cuda_driver

    ordinal = cuda_driver.device_of(v.address)
    return _core.attach(v, device=(devices.CUDA, ordinal), producer=_Producer(source, ordinal))


class _Producer:
    def __init__(self, source: Any, ordinal: int) -> None:
        self._source, self._ordinal = source, ordinal

    def pending_stream(self) -> int | None:
        stream: int | None = self._source.__cuda_array_interface__.get("stream")
        return stream

    def order_before(self, stream: int | None) -> None:
        # This protocol has no way to take the consumer's stream, so the host waits instead.
        pending, stream = self.pending_stream(), stream or devices.LEGACY_STREAM
        if pending is not None and stream not in (pending, devices.NO_SYNC):
            from . import cuda_driver

            cuda_driver.wait_for(pending, self._ordinal)


def cuda_interface(v: _core.BufferView) -> dict[str, Any]:
    if v._type.typestr is None or v._type.swap:
        kind = f"big-endian {v.dtype}" if v._type.swap else v.dtype
        raise BufferError(
            f"the CUDA array interface has no {kind} type; use DLPack, or v.cast(...)"
        )
    return {
        "version": 3,
        "shape": v.shape,
        "typestr": v._type.typestr,
        "strides": None if v.contiguous else v.strides,
        "data": (v.address if v.n_elements else 0, v.readonly),
        "stream": v._producer.pending_stream() if v._producer else None,
    }
