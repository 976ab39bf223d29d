"""Objects that have `__dlpack__`, and passing a consumer's stream on to them."""

from typing import Any

from .. import _core
from .._core.devices import LEGACY_STREAM, WITH_STREAMS


def _capsule(source: Any, **options: Any) -> object:
    try:
        return source.__dlpack__(max_version=(1, 3), copy=False, **options)
    except TypeError:  # a producer from before DLPack 1.0
        return source.__dlpack__(**options)


class _DLPackProducer:
    def __init__(self, source: Any) -> None:
        self._source = source

    def order_before(self, stream: int | None) -> None:
        _capsule(self._source, stream=stream)  # asking for one is what orders the streams

    def pending_stream(self) -> int:
        self.order_before(LEGACY_STREAM)
        return LEGACY_STREAM


def has_streams(source: Any) -> bool:
    return hasattr(source, "__dlpack_device__") and source.__dlpack_device__()[0] in WITH_STREAMS


def import_dlpack(source: Any) -> _core.BufferView:
    # Nothing need wait yet, but stream -1 cannot say so: JAX takes it for a stream's address.
    v = _core.from_capsule(_capsule(source))
    return v if v.device == "cpu" else _core.attach(v, producer=_DLPackProducer(source))
