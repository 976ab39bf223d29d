"""torch tensors, in and out. Plain CPU tensors take a short cut in _core/tensor.pxi."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from .. import _core
from .._core import devices, dtypes, must_copy
from .dlpack import import_dlpack
from .loaded import is_instance


def is_tensor(source: object) -> bool:
    return is_instance(source, "torch", "Tensor")


def is_module(source: object) -> bool:
    return is_instance(source, "torch.nn", "Module")


def weights_and_gradients(module: Any) -> Iterator[tuple[str, Any]]:
    """After a backward pass, a gradient that should be there and is not is given as None."""
    parameters = list(module.named_parameters())
    after_backward = any(parameter.grad is not None for _, parameter in parameters)
    for name, parameter in parameters:
        yield name, parameter
        if parameter.grad is not None or (after_backward and parameter.requires_grad):
            yield f"{name}.grad", parameter.grad
    yield from module.named_buffers()


def has_own_memory(tensor: Any) -> bool:
    """False for what only stands for other tensors, as under vmap, DTensor or FakeTensor."""
    torch = sys.modules["torch"]
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return False
    try:
        return bool(tensor.untyped_storage().data_ptr() or not tensor.numel())
    except RuntimeError:
        return False


def fits_its_storage(tensor: Any) -> bool:
    """False once the storage has been shrunk or freed under the tensor, as FSDP frees it."""
    last = sum((n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True))
    needed = (tensor.storage_offset() + last + 1) * tensor.element_size()
    return bool(not tensor.numel() or needed <= tensor.untyped_storage().nbytes())


def _refusal(tensor: Any) -> str | None:
    torch = sys.modules["torch"]
    if tensor.requires_grad:
        return "it requires a gradient; use x.detach()"
    if tensor.is_nested:
        return "it is nested; use x.unbind() or x.to_padded_tensor(0)"
    if tensor.layout != torch.strided:
        return f"its layout is {tensor.layout}; use x.to_dense()"
    if tensor.is_quantized:
        return "it is quantized; use x.dequantize(), or x.int_repr() for the integers"
    if tensor.is_meta:
        return "a meta tensor has no memory; use torch.empty_like(x, device='cpu')"
    if tensor.is_conj():
        return "its conjugate bit is set; use x.resolve_conj()"
    if tensor.is_neg():
        return "its negative bit is set; use x.resolve_neg()"
    if str(tensor.dtype).removeprefix("torch.") not in dtypes.BY_NAME:
        return f"{tensor.dtype} is not supported; use x.view(torch.uint8) for the bytes"
    if not has_own_memory(tensor):
        return "it has no memory of its own; pass the plain tensor that it stands for"
    if not fits_its_storage(tensor):
        return "it reaches outside its storage, which was shrunk; restore the storage's size first"
    return None


def borrow(tensor: Any) -> _core.BufferView:
    """A view of a CPU tensor that fits its storage, and leaves that free to grow."""
    storage, dtype = tensor.untyped_storage(), dtypes.named(tensor.dtype)
    strides = [stride * dtype.itemsize for stride in tensor.stride()]
    v = _core.describe(tensor.data_ptr(), tensor.shape, strides, dtype, storage, False)
    return _core.attach(v, storage=storage)


@cache
def start_short_cut() -> None:
    from . import torch_internals

    torch = sys.modules["torch"]
    if hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        _core.learn_tensor_type(torch.Tensor, torch.UntypedStorage, torch_internals.find(torch))


def import_tensor(tensor: Any) -> _core.BufferView:
    torch = sys.modules["torch"]
    start_short_cut()
    if refusal := _refusal(tensor):
        raise BufferError(f"cannot view this tensor: {refusal}")
    storage = tensor.untyped_storage()
    if tensor.device.type != "cpu":
        # A tensor of our own, which nobody can point at another storage.
        v = import_dlpack(_OnDevice(tensor.detach()))
        return _core.attach(v, storage=storage, writable=True)  # which an old DLPack cannot say
    v = borrow(tensor)
    if v.n_elements and storage.resizable():
        # Only numpy() can fix a storage's size, and it raises if NumPy is missing.
        with suppress(RuntimeError):
            torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()
    return v


class _OnDevice:
    """torch exports a CUDA tensor only while its device is the current one."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor
        self.__dlpack_device__ = tensor.__dlpack_device__

    def __dlpack__(self, **options: Any) -> object:
        if options.get("stream") == devices.PER_THREAD_STREAM:
            # torch refuses that stream, but CUDA makes it wait for the legacy one.
            options["stream"] = devices.LEGACY_STREAM
        with sys.modules["torch"].cuda.device_of(self._tensor):
            return self._tensor.__dlpack__(**options)


def export(v: _core.BufferView, copy: bool | None, allow_readonly: bool) -> Any:
    import torch

    dtype = getattr(torch, "bool" if v.dtype == "bit" else v.dtype, None)
    if not isinstance(dtype, torch.dtype):
        raise BufferError(f"torch has no {v.dtype} type; use v.cast('uint8') for the bytes")
    obstacle = _core.dlpack_obstacle(v)
    if obstacle and v.device != "cpu":
        raise BufferError(
            f"cannot share this memory with torch: {obstacle}; "
            f"copy it in the library that made it, since it is on {v.device}"
        )
    if not obstacle and v.readonly and not allow_readonly:
        obstacle = "it is read-only, which torch ignores (allow_readonly=True shares it even so)"
    copying = must_copy(copy, obstacle, "torch")
    if copying and v.device == "cpu":
        v, copying = _core.unpacked_copy(v), False
    if v._type.code >= dtypes.FLOAT8:  # which older releases do not take through DLPack
        v = v.cast("uint8")
    tensor = torch.from_dlpack(_core.to_capsule(v, False)) if v.device == "cpu" else _on_device(v)
    if tensor.dtype is not dtype:
        tensor = tensor.view(dtype)
    return tensor.clone() if copying else tensor


def _on_device(v: _core.BufferView) -> Any:
    """torch is given a view and not a capsule, so that it can name its own stream."""
    kind, number = v.__dlpack_device__()
    if kind == devices.CUDA_MANAGED:  # torch has no such device, but CUDA reads it as its own
        kind = devices.CUDA
    shared = _core.attach(v[...], device=(kind, number), writable=True)
    try:
        return sys.modules["torch"].from_dlpack(shared)
    except (AssertionError, RuntimeError, ValueError) as error:
        raise BufferError(f"this torch cannot use memory on {v.device}: {error}") from error
