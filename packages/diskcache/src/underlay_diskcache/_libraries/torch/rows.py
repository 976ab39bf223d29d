"""The rows of tensors, and the modes that a batch's worker takes from its caller."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from ..protocol import Columns
from .modes import autocasts

# Those that can be indexed in every release.
_NAMES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"
_INDEXED = {getattr(torch, name) for name in _NAMES.split()}


def _is_plain(tensor: Any) -> bool:
    return (
        type(tensor) is torch.Tensor
        and tensor.layout is torch.strided
        and tensor.dtype in _INDEXED
        and not tensor.requires_grad
    )


def _index(positions: Sequence[int], tensor: Any) -> Any:
    return torch.tensor(list(positions), dtype=torch.int64, device=tensor.device)


def _take(tensor: Any, positions: Sequence[int]) -> Any:
    if tensor.dtype in _INDEXED:
        return tensor.index_select(0, _index(positions, tensor))
    return torch.cat([tensor[position : position + 1] for position in positions])


def _scatter(whole: Any, targets: Sequence[int], tensor: Any) -> bool:
    if fits := _is_plain(tensor) and tensor.dtype is whole.dtype:
        whole.index_copy_(0, _index(targets, whole), tensor.to(whole.device))
    return fits


COLUMNS = Columns(
    accepts=lambda value: (
        isinstance(value, torch.Tensor) and value.ndim > 0 and not value.is_nested
    ),
    take=_take,
    concatenate=torch.cat,
    layout=lambda tensor: f"torch {tuple(tensor.shape[1:])}",
    allocate=lambda tensor, count: (
        tensor.new_empty((count, *tensor.shape[1:])) if _is_plain(tensor) else None
    ),
    scatter=_scatter,
)


def thread_modes() -> Callable[[], AbstractContextManager[object]] | None:
    """A new thread starts with gradients on, no autocast, and the first GPU as its device."""
    if not hasattr(torch, "get_default_device"):  # Another thread is still importing it.
        return None
    modes: list[Callable[[], Any]] = []
    if torch.is_inference_mode_enabled():
        modes.append(torch.inference_mode)
    if modes or not torch.is_grad_enabled():
        modes.append(partial(torch.set_grad_enabled, torch.is_grad_enabled()))
    modes += [partial(torch.autocast, device, dtype) for device, dtype in autocasts()]
    if torch.cuda.is_initialized() and (index := torch.cuda.current_device()):
        modes.append(partial(_gpu, index))
    if (default := torch.get_default_device()).type != "cpu":
        modes.append(partial(torch.device, str(default)))
    return partial(_entered, modes) if modes else None


def _gpu(index: int) -> Any:
    """A worker on another machine may not have that one."""
    return torch.cuda.device(index) if index < torch.cuda.device_count() else ExitStack()


@contextmanager
def _entered(modes: list[Callable[[], Any]]) -> Iterator[None]:
    with ExitStack() as stack:
        for mode in modes:
            stack.enter_context(mode())
        yield
