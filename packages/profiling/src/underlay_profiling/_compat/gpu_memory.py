"""Showing and releasing the GPU memory that torch holds."""

import contextlib
import gc
import sys
import warnings
from collections.abc import Iterator
from typing import Any, Literal

from .._recording.decorate import wrap
from .._recording.dynamo import F


def _cuda() -> Any:
    """Return `torch.cuda` if the program has loaded torch and there is a GPU, or else None."""
    torch = sys.modules.get("torch")
    return torch.cuda if torch is not None and torch.cuda.is_available() else None


def _empty_cache() -> None:
    gc.collect()  # First, as tensors in reference cycles still hold their blocks.
    if cuda := _cuda():
        cuda.empty_cache()


def clear_cuda_memory() -> None:
    """Collect garbage, empty torch's cache, wait for the GPUs and reset their peak figures.

    GPUs that this process has not used are left alone. With no GPU it only collects garbage.

    >>> clear_cuda_memory()
    """
    _empty_cache()
    if (cuda := _cuda()) and cuda.is_initialized():
        for device in range(cuda.device_count()):
            # Synchronising an unused device would create a context on it, which takes hundreds of
            # megabytes from the rank that owns it.
            if device == cuda.current_device() or cuda.max_memory_reserved(device):
                cuda.synchronize(device)
                cuda.reset_peak_memory_stats(device)


def print_gpu_memory(clear_mem: Literal["pre", "post"] | None = "pre") -> None:
    """Print the memory that torch has allocated and reserved on every GPU, and its peak.

    `clear_mem` says when to call `clear_cuda_memory`: before printing, after it, or never. As
    clearing resets the peak, use `"post"` to see the peak since the last call. With no GPU it
    prints nothing, and warns.
    """
    if clear_mem not in ("pre", "post", None):
        raise ValueError(f"clear_mem must be 'pre', 'post' or None, got {clear_mem!r}")
    cuda = _cuda()
    if cuda is None:
        why = "torch finds no CUDA GPU" if "torch" in sys.modules else "torch is not imported"
        warnings.warn(f"no GPU memory to show: {why}", RuntimeWarning, stacklevel=2)
        return
    if clear_mem == "pre":
        clear_cuda_memory()
    for device in range(cuda.device_count()):
        properties = cuda.get_device_properties(device)
        sizes = {
            "allocated": cuda.memory_allocated(device),
            "peak": cuda.max_memory_allocated(device),
            "reserved": cuda.memory_reserved(device),
            "total": properties.total_memory,
        }
        figures = ", ".join(f"{size / 2**30:.2f} GiB {what}" for what, size in sizes.items())
        print(f"cuda:{device} ({properties.name}): {figures}")
    if clear_mem == "post":
        clear_cuda_memory()


@contextlib.contextmanager
def _emptying_cache() -> Iterator[None]:
    try:
        yield
    finally:
        _empty_cache()


def cuda_empty_cache(fn: F) -> F:
    """Collect garbage and empty torch's GPU cache after each call, also one that raises.

    The peak figures are kept. For a coroutine or a generator this happens when it ends.

    >>> @cuda_empty_cache
    ... def evaluate():
    ...     return 0.93
    >>> evaluate()
    0.93
    """
    return wrap(fn, _emptying_cache, whole=True)
