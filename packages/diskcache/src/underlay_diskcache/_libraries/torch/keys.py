"""Tensors, modules, and the modes of torch that change what they compute."""

import ctypes
import io
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ..protocol import (
    Describer,
    Fields,
    digest_buffers,
    left_out,
)

_PIECE = 1 << 24
_MEMBERS = ("_parameters", "_buffers", "_modules")
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_GRADIENT_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")
_HOOK_FLAGS = (
    "_forward_pre_hooks_with_kwargs",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
)
_STATE_HOOKS = (
    "_state_dict_hooks",
    "_state_dict_pre_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)
# transformers marks modules and weights as it loads them, and when it first records outputs.
_MARKS = ("_is_hf_initialized", "_output_capturing_hooks_installed")
_OBSERVERS = ("transformers.utils.output_capturing", "underlay_profiling")
_REGISTRATION = ("_lib", "_opoverload", "_used_triton_kernels")
_SPECIAL = frozenset({*_MEMBERS, *_HOOKS, *_HOOK_FLAGS, *_STATE_HOOKS, *_MARKS})


def modes(is_users: Callable[[type], bool]) -> dict[str, Any]:
    """Return the modes that are not as torch starts, so that importing it changes no key."""
    changed: dict[str, Any] = {}
    if not hasattr(torch, "get_default_device"):  # Another thread is still importing it.
        return changed
    if not torch.is_grad_enabled():
        changed["grad mode"] = False
    for device in ("cpu", "cuda", "mps", "xpu"):
        if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
            changed[f"autocast on {device}"] = str(torch.get_autocast_dtype(device))
    if torch.get_default_dtype() is not torch.float32:
        changed["the default dtype"] = str(torch.get_default_dtype())
    if (device := torch.get_default_device().type) != "cpu":
        changed["the default device"] = device
    if torch.are_deterministic_algorithms_enabled():
        changed["deterministic algorithms"] = True
    if (precision := _matmul_precision()) not in ("highest", "none", "ieee"):
        changed["the precision of matmul"] = precision
    everywhere = vars(torch.nn.modules.module)
    for name in _HOOKS:
        if everywhere[f"_global{name}"] and (hooks := _hooks(everywhere, f"_global{name}")):
            changed[f"global{name}"] = hooks
    if interceptors := _interceptors(is_users):
        changed["function and dispatch modes"] = interceptors
    return changed


def _interceptors(is_users: Callable[[type], bool]) -> list[Any]:
    """List the modes that operations pass through. A library's own count by their class alone."""
    active = [
        *torch.overrides._get_current_function_mode_stack(),
        *torch.utils._python_dispatch._get_current_dispatch_mode_stack(),
    ]
    return [
        mode if is_users(type(mode)) else type(mode)
        for mode in active
        if type(mode).__module__ != "torch.utils._device"  # It is the default device.
    ]


def _matmul_precision() -> str:
    try:
        return str(torch.get_float32_matmul_precision())
    except RuntimeError:  # It was set through the newer interface.
        return str(torch.backends.cuda.matmul.fp32_precision)


def _pieces(tensor: Any) -> Iterator[Any]:
    """Yield a tensor's bytes in C order, copying a few megabytes at a time if it must copy."""
    size = tensor.numel() * tensor.element_size()
    in_place = (
        tensor.is_cpu and tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg())
    )
    if in_place or size <= _PIECE:
        if not in_place:
            tensor = tensor.resolve_conj().resolve_neg().contiguous().cpu()
        if size and not tensor.data_ptr():
            raise ValueError("the tensor has no storage")
        if size and (tensor.storage_offset() * tensor.element_size() + size) > _capacity(tensor):
            raise ValueError("the tensor's storage has been freed")
        yield (ctypes.c_char * size).from_address(tensor.data_ptr()) if size else b""
    elif len(tensor) == 1:
        yield from _pieces(tensor[0])
    else:
        for piece in tensor.split(max(1, _PIECE * len(tensor) // size)):
            yield from _pieces(piece)


def _capacity(tensor: Any) -> int:
    return int(tensor.untyped_storage().nbytes())


def _values(tensor: Any) -> Any:
    if hasattr(type(tensor), "__tensor_flatten__") and not tensor.is_nested:
        names, context = tensor.__tensor_flatten__()  # A wrapper, such as a `DTensor`.
        return [{name: getattr(tensor, name) for name in names}, context]
    if tensor.is_meta:
        return None
    tensor = tensor.detach()
    if tensor.is_nested:
        return list(tensor.unbind())
    if tensor.is_quantized:
        return [str(tensor.qscheme()), tensor.int_repr(), tensor.dequantize()]
    if tensor.is_mkldnn:
        return tensor.to_dense()
    if tensor.layout is not torch.strided:
        entries = (tensor if tensor.is_sparse else tensor.to_sparse_coo()).coalesce()
        return [entries.indices(), entries.values()]
    return digest_buffers(_pieces(tensor))


def _tensor(tensor: Any) -> Fields:
    fields = {
        "dtype": str(tensor.dtype),
        "shape": None if tensor.is_nested else str(tensor.shape),
        "device": tensor.device.type,
        "layout": str(tensor.layout),
        "requires_grad": tensor.requires_grad,
        "<values>": _values(tensor),
    }
    if (tensor.is_leaf or tensor.retains_grad) and tensor.grad is not None:
        fields["grad"] = tensor.grad
    for name in _GRADIENT_HOOKS if tensor.requires_grad else ():
        if hooks := _hooks({name: getattr(tensor, name) or {}}, name):
            fields[name] = hooks
    if not tensor.is_nested:
        fields |= {name: part for name, part in vars(tensor).items() if name not in _MARKS}
    return fields


def _hooks(attributes: dict[str, Any], name: str) -> list[Any]:
    """List hooks in their order, without the ids that count all hooks ever made in the process."""
    prefix = "_global" if name.startswith("_global") else ""
    flags = [attributes.get(prefix + flag, ()) for flag in _HOOK_FLAGS]
    return [
        (hook, *(number in flagged for flagged in flags))
        for number, hook in attributes[name].items()
        if not str(getattr(hook, "__module__", "")).startswith(_OBSERVERS)
    ]


def describe_module(module: Any) -> Fields:
    """Describe a module by all of its attributes, as `state_dict()` leaves some out."""
    attributes = vars(module)
    fields = {name: part for name, part in attributes.items() if name not in _SPECIAL}
    fields.pop("_compiled_call_impl", None)
    for name in _MEMBERS:
        if members := attributes.get(name):
            fields[f"<{name}>"] = " ".join(members)
            fields |= members
    for name in (*_HOOKS, *_STATE_HOOKS):
        if attributes.get(name) and (hooks := _hooks(attributes, name)):
            fields[name] = hooks
    return fields


def _scripted(module: Any) -> Fields:
    archive = io.BytesIO()
    torch.jit.save(module, archive)
    return {"<archive>": archive.getvalue()}


def custom_op(operator: Any) -> Any:
    """Return the `torch.library.custom_op` behind something in `torch.ops`, or `None`."""
    packet = vars(operator).get("_overloadpacket", operator)
    return torch._library.custom_ops.OPDEFS.get(vars(packet).get("_qualified_op_name", ""))


def _operator(operator: Any) -> Fields:
    return {"<name>": str(operator), "<definition>": custom_op(operator)}


def _custom_op(definition: Any) -> Fields:
    return {name: part for name, part in vars(definition).items() if name not in _REGISTRATION}


DESCRIBERS: dict[str, Describer] = {
    "torch.Tensor": _tensor,
    "torch.UninitializedTensorMixin": lambda tensor: {"requires_grad": tensor.requires_grad},
    "torch.Module": describe_module,
    "torch.OptimizedModule": lambda module: {"<compiled>": module._orig_mod},
    "torch.ScriptModule": _scripted,
    "torch.ScriptFunction": _scripted,
    **dict.fromkeys(("torch.finfo", "torch.iinfo"), lambda limits: {"dtype": limits.dtype}),
    "torch.RemovableHandle": left_out,
    "torch.Generator": lambda generator: {"<state>": generator.get_state()},
    **dict.fromkeys(("torch.OpOverload", "torch.OpOverloadPacket"), _operator),
    "torch.CustomOpDef": _custom_op,
    # As decorators these keep the mode that they last replaced.
    "torch.no_grad": left_out,
    "torch.inference_mode": lambda context: {"mode": context.mode},
    "torch.set_grad_enabled": lambda context: {"mode": context.mode},
    "torch.autocast": lambda context: {
        name: getattr(context, name) for name in ("device", "fast_dtype", "_enabled")
    },
}
