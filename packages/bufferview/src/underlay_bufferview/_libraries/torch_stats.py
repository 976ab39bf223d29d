"""Statistics of any torch tensor at all."""

import math
import sys
from functools import reduce
from typing import Any

from .._core.stats import BufferStats, merge, without_finite_values
from .torch import borrow, fits_its_storage, has_own_memory

_CHUNK = 1 << 24  # elements, which bounds the temporary memory on a device
_NOTHING = without_finite_values(0, 0, 0)


def shape_of(tensor: Any) -> tuple[int | None, ...]:
    """None stands for a length that differs between the parts of a nested tensor."""
    if sys.modules["torch"].nn.parameter.is_lazy(tensor):
        return (None,)
    if not tensor.is_nested:
        return tuple(tensor.shape)
    shapes = [part.shape for part in tensor.detach().unbind()]
    axes = [set(lengths) for lengths in zip(*shapes, strict=True)]
    return len(shapes), *(axis.pop() if len(axis) == 1 else None for axis in axes)


def stats_of(tensor: Any) -> BufferStats | None:
    """None if the tensor has no values, or none that torch can read."""
    try:
        return None if tensor.is_meta else _stats(tensor.detach())
    except Exception:  # each kind of stand-in fails in its own way, which changes between releases
        return None


def _stats(tensor: Any) -> BufferStats:
    torch = sys.modules["torch"]
    if tensor.is_nested:
        return reduce(merge, map(_stats, tensor.unbind()), _NOTHING)
    if tensor.is_mkldnn:
        return _stats(tensor.to_dense())
    if tensor.layout != torch.strided:
        values = (tensor.coalesce() if tensor.is_sparse else tensor).values()
        absent = math.prod(tensor.shape) - values.numel()
        zero = 0.0 if values.is_floating_point() or values.is_complex() else 0
        return merge(_stats(values), BufferStats(absent, zero, zero, 0.0, 0.0, 0, 0, 0, absent))
    if tensor.is_quantized:
        return _stats(tensor.dequantize())
    if not tensor.numel():
        return _NOTHING
    plain = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    if plain and not fits_its_storage(tensor):
        raise BufferError("torch's own kernels would crash on it")
    if tensor.is_complex():
        return _stats(tensor.to(_widest(tensor).to_complex()).abs())
    if tensor.device.type == "cpu" and has_own_memory(tensor):
        return borrow(tensor.resolve_neg()).stats()
    return reduced(tensor)


def _widest(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    return torch.float32 if tensor.device.type == "mps" else torch.float64


def reduced(tensor: Any) -> BufferStats:
    """With torch's own reductions, on the tensor's device."""
    chunks = tensor.reshape(-1).split(_CHUNK)
    return reduce(merge, (_reduce_chunk(chunk) for chunk in chunks if len(chunk)), _NOTHING)


def _reduce_chunk(chunk: Any) -> BufferStats:
    torch = sys.modules["torch"]
    x = chunk.to(_widest(chunk))
    masks = x.isnan(), x.isposinf(), x.isneginf(), x == 0
    nan, posinf, neginf, zeros = torch.stack([mask.sum() for mask in masks]).tolist()
    if nan or posinf or neginf:
        x = x[x.isfinite()]
    if not len(x):
        return without_finite_values(nan, posinf, neginf)
    origin = 0
    if chunk.is_floating_point():
        least, most = x.min().item(), x.max().item()
    else:
        # torch cannot compare uint64; with the top bit flipped, it orders as int64 does.
        flip = 2**63 if chunk.dtype == torch.uint64 else 0
        exact = chunk.view(torch.int64) ^ -flip if flip else chunk.to(torch.int64)
        least, most = exact.min().item() + flip, exact.max().item() + flip
        if most - least < 2**63:  # relative to the least, before a float can round them together
            origin, x = least, (exact - (least - flip)).to(x.dtype)
    # A power of two scales exactly, and keeps the squares in range.
    largest = max(origin - least, most - origin, torch.finfo(x.dtype).tiny)
    scale = math.ldexp(1, math.frexp(largest)[1] - 1)
    std, mean = (value.item() * scale for value in torch.std_mean(x / scale, correction=0))
    return BufferStats(len(x), least, most, origin + mean, std, nan, posinf, neginf, zeros)
