"""Tensors in entries."""

import re
from typing import Any

import torch

from ..._runtime.errors import AutogradError
from ..._runtime.scope import current_scope
from ..protocol import MOST_DIMENSIONS, Array

# Listed, because making a tensor of a quantized type from raw bytes can crash the process.
_RAW = """
    bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64
    complex32 complex64 complex128 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz
    float8_e8m0fnu float4_e2m1fn_x2
"""
_DTYPES = {name: getattr(torch, name) for name in _RAW.split() if hasattr(torch, name)}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_NUMBERED_GPU = re.compile(r"cuda:\d+")
_STOCK_REDUCERS = (torch.Tensor.__reduce_ex__, torch.nn.Parameter.__reduce_ex__)


def reduce(value: Any) -> Array | tuple[Any, ...] | None:
    """An array; or a builder's name and arguments; or None, to leave `value` to its own pickle."""
    if type(value) is torch.Size:
        return "torch.size", tuple(value)
    if not isinstance(value, torch.Tensor):
        return None
    if value.grad_fn is not None:
        raise AutogradError(
            "cannot store a tensor that is part of an autograd graph, as a hit would cut its "
            "gradient: compute it under torch.no_grad(), or detach() it"
        )
    if not _is_raw(value):
        return None
    cls = type(value)
    state = value.__getstate__() if cls is not torch.Tensor or vars(value) else None
    if cls in (torch.Tensor, torch.nn.Parameter) and not state and value.grad is None:
        options = {"requires_grad": value.requires_grad, "parameter": cls is torch.nn.Parameter}
        return _describe(value, {name: True for name, wanted in options.items() if wanted})
    with torch._C.DisableTorchFunctionSubclass():
        bare = value.detach().as_subclass(torch.Tensor)
        return "torch.subclass", cls, bare, value.requires_grad, value.grad, state


def _is_raw(tensor: Any) -> bool:
    """Whether the tensor is only its strided bytes, unlike a sparse one or a wrapper."""
    cls = type(tensor)
    return (
        cls.__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and cls.__reduce_ex__ in _STOCK_REDUCERS
        and tensor.layout is torch.strided
        and tensor.dtype in _DTYPE_NAMES
        and tensor.ndim <= MOST_DIMENSIONS
        and not (tensor.is_meta or tensor.is_nested or any(getattr(tensor, "names", ())))
    )


def home_device(given: list[Any]) -> str | None:
    """The GPU of a call: the one that all its tensors and devices name, or else the current one."""
    if not hasattr(torch, "get_default_device") or not torch.backends.cuda.is_built():
        return None
    named = set()
    for value in given:
        if isinstance(value, torch.nn.Module):
            value = next(value.parameters(), None)
        if isinstance(value, torch.Tensor):
            value = value.device
        if isinstance(value, str | torch.device) and _NUMBERED_GPU.fullmatch(str(value)):
            named.add(str(value))
    if len(named) == 1:
        return named.pop()
    return f"cuda:{torch.cuda.current_device()}" if torch.cuda.is_initialized() else None


def stored_device(device: str) -> str:
    """A result on the call's own GPU is stored with no number, and so follows the next caller."""
    scope = current_scope.get()
    return "cuda" if scope and device == (scope.device or "cuda:0") else device


def loaded_device(stored: str) -> str:
    scope = current_scope.get()
    return scope.device if stored == "cuda" and scope and scope.device else stored


def _describe(tensor: Any, options: dict[str, Any]) -> Array:
    if not tensor.is_cpu:
        options = {**options, "device": stored_device(str(tensor.device))}
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    itemsize = tensor.element_size()
    array = Array(
        library="torch",
        dtype=_DTYPE_NAMES[tensor.dtype],
        shape=tuple(tensor.shape),
        strides=[stride * itemsize for stride in tensor.stride()],
        itemsize=itemsize,
        options=options,
        address=tensor.data_ptr(),
        owner=tensor,
        compact=lambda: _describe(tensor.clone(), options),
    )
    storage = tensor.untyped_storage()
    if array.nbytes and not (
        array.address and array.span[1] <= storage.data_ptr() + storage.nbytes()
    ):
        raise ValueError("a tensor's memory has been freed")  # as sharded training does
    return array


def parse_dtype(name: str) -> tuple[Any, int]:
    return _DTYPES[name], _DTYPES[name].itemsize


def load(
    memory: memoryview,
    dtype: Any,
    shape: list[int],
    strides: list[int],
    offset: int,
    options: dict[str, Any],
) -> Any:
    if any(stride < 0 or stride % dtype.itemsize for stride in strides):
        raise ValueError("a tensor's strides must be whole numbers of elements")
    if memory:
        tensor = torch.frombuffer(memory, dtype=dtype)
        if tensor.data_ptr() % dtype.itemsize:
            tensor = torch.frombuffer(bytearray(memory), dtype=dtype)  # kernels assume alignment
        tensor.as_strided_(shape, [stride // dtype.itemsize for stride in strides])
    else:
        tensor = torch.empty(shape, dtype=dtype, device="cpu")
    if "device" in options:
        tensor = tensor.to(torch.device(loaded_device(options["device"])))
    if options.get("parameter"):
        return torch.nn.Parameter(tensor, requires_grad="requires_grad" in options)
    return tensor.requires_grad_() if "requires_grad" in options else tensor


def build_size(lengths: tuple[int, ...]) -> Any:
    return torch.Size(lengths)


def build_subclass(cls: Any, bare: Any, requires_grad: bool, grad: Any, state: Any) -> Any:
    tensor = torch.Tensor._make_subclass(cls, bare, requires_grad)
    if cls.__setstate__ is not torch.Tensor.__setstate__:
        tensor.__setstate__(state)
    elif state:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        vars(tensor).update(attributes or {})
        for name, value in slots.items():
            setattr(tensor, name, value)
    if grad is not None:
        tensor.grad = grad
    return tensor
