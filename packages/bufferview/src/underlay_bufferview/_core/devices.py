"""The devices and streams that DLPack names."""

from typing import Any, Protocol

CUDA, ROCM, CUDA_MANAGED = 2, 10, 13
LEGACY_STREAM, PER_THREAD_STREAM, NO_SYNC = 1, 2, -1
WITH_STREAMS = CUDA, ROCM, CUDA_MANAGED
_NAMES = {
    2: "cuda", 3: "cuda_host", 4: "opencl", 7: "vulkan", 8: "metal", 9: "vpi", 10: "rocm",
    11: "rocm_host", 12: "ext_dev", 13: "cuda_managed", 14: "oneapi", 15: "webgpu", 16: "hexagon",
    17: "maia", 18: "trainium",
}  # fmt: skip


class Producer(Protocol):
    """Whoever may still be writing to device memory."""

    def order_before(self, stream: int | None) -> None:
        """Make work on `stream` wait for the producer's."""

    def pending_stream(self) -> int | None:
        """A stream that covers the producer's work, or None if there is none to wait for."""


def name(device_type: int, device_id: int) -> str:
    if device_type == 1 and device_id == 0:
        return "cpu"
    return f"{_NAMES.get(device_type, f'device{int(device_type)}')}:{device_id}"


def check_stream(device_type: int, stream: Any) -> None:
    if device_type not in (1, *WITH_STREAMS):
        return  # other devices have stream objects of their own
    if not isinstance(stream, int) or isinstance(stream, bool):
        raise TypeError(f"stream must be an int or None, not {stream!r}")
    if stream == NO_SYNC:
        return
    if device_type == 1:
        raise ValueError(f"the CPU has no streams; pass None or -1, not {stream}")
    if stream < 0 or stream in ((1, 2) if device_type == ROCM else (0,)):
        default = "0" if device_type == ROCM else "1"
        raise ValueError(
            f"stream {stream} is not valid here; pass {default} for the default stream"
        )
