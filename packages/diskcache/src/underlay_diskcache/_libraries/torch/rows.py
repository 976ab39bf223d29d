"""The rows of tensors."""

import ctypes
from typing import Any

import torch

_NAMES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"
_RAW = {name: getattr(torch, name) for name in _NAMES.split()}


def is_array(value: Any) -> bool:
    """Tell whether the functions below take `value`."""
    return isinstance(value, torch.Tensor)


def to_raw(tensor: Any) -> tuple[str, str, bytes] | None:
    """Return the type, the device and the bytes of a tensor, if there is no more to it."""
    dtype = str(tensor.dtype).removeprefix("torch.")
    is_plain = type(tensor) is torch.Tensor and tensor.layout is torch.strided
    if (
        not is_plain
        or dtype not in _RAW
        or tensor.is_meta
        or tensor.is_nested
        or not tensor.numel()
    ):
        return None
    dense = tensor.resolve_neg().contiguous().cpu()
    data = (ctypes.c_char * dense.nbytes).from_address(dense.data_ptr())
    return dtype, str(tensor.device), bytes(data)


def allocate(size: int) -> memoryview:
    """Return memory for `from_raw`."""
    return memoryview(bytearray(size))


def from_raw(dtype: str, device: str, data: memoryview, shape: list[int]) -> Any:
    """Return a tensor over `data`, or on another device a copy of that."""
    return torch.frombuffer(data, dtype=_RAW[dtype]).view(shape).to(device)


def split(tensor: Any) -> list[Any]:
    """Return each row as a tensor of one row, copied as the function may reuse its buffer."""
    return [
        tensor.narrow_copy(0, row, 1) if tensor.is_sparse else tensor[row : row + 1].clone()
        for row in range(len(tensor))
    ]


def concatenate(rows: list[Any]) -> Any:
    """Join tensors of one row each."""
    return torch.cat(rows)
