"""The keys of tensors, modules and operators."""

import ctypes
import io
from collections.abc import Iterator
from typing import Any

import torch

from ..protocol import Describer, Fields, Noise, digest_buffers, left_out, named

_PIECE = 1 << 24
_MEMBERS = ("_parameters", "_buffers", "_modules")
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
GRADIENT_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")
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
_OBSERVERS = ("transformers.utils.output_capturing", "underlay_profiling")
_SPECIAL = frozenset({*_MEMBERS, *_HOOKS, *_HOOK_FLAGS, *_STATE_HOOKS})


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
        end = tensor.storage_offset() * tensor.element_size() + size
        if size and end > tensor.untyped_storage().nbytes():
            raise ValueError("the tensor's storage has been freed")
        yield (ctypes.c_char * size).from_address(tensor.data_ptr()) if size else b""
    elif len(tensor) == 1:
        yield from _pieces(tensor[0])
    else:
        for piece in tensor.split(max(1, _PIECE * len(tensor) // size)):
            yield from _pieces(piece)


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


def global_hooks() -> dict[str, Any]:
    """Return the hooks that run for every module."""
    everywhere = vars(torch.nn.modules.module)
    names = (f"_global{name}" for name in _HOOKS)
    found = {name[1:]: _hooks(everywhere, name) for name in names if everywhere[name]}
    return {name: hooks for name, hooks in found.items() if hooks}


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
    for name in GRADIENT_HOOKS if tensor.requires_grad else ():
        if hooks := _hooks({name: getattr(tensor, name) or {}}, name):
            fields[name] = hooks
    if not tensor.is_nested:
        fields |= vars(tensor)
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


def _module(module: Any) -> Fields:
    """Describe a module by all of its attributes, as `state_dict()` leaves some out."""
    attributes = vars(module)
    fields = {name: part for name, part in attributes.items() if name not in _SPECIAL}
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


def _custom_op(operator: Any) -> Any:
    """Return the `torch.library.custom_op` behind something in `torch.ops`, or `None`."""
    packet = vars(operator).get("_overloadpacket", operator)
    return torch._library.custom_ops.OPDEFS.get(vars(packet).get("_qualified_op_name", ""))


def _operator(operator: Any) -> Fields:
    return {"<name>": str(operator), "<definition>": _custom_op(operator)}


def held_code(value: Any) -> Any:
    """Return the Python function behind something in `torch.ops`, if it has one."""
    is_operator = type(value).__module__ == "torch._ops" and callable(value)
    return getattr(_custom_op(value), "_init_fn", None) if is_operator else None


def _compiled(module: Any) -> Fields:
    """Describe what `torch.compile` returns, which has hooks of its own."""
    own = _module(module)
    fields = {name: own[name] for name in (*_HOOKS, *_STATE_HOOKS) if name in own}
    if not hasattr(forward := module.forward, "_torchdynamo_orig_callable") and (
        getattr(forward, "__self__", None) is not module
    ):
        fields["forward"] = forward
    return {"<compiled>": module._orig_mod, **fields}


DESCRIBERS: dict[str, Describer] = {
    "torch.Tensor": _tensor,
    "torch.UninitializedTensorMixin": named("requires_grad"),
    "torch.Module": _module,
    "torch.OptimizedModule": _compiled,
    "torch.ScriptModule torch.ScriptFunction": _scripted,
    "torch.finfo torch.iinfo": named("dtype"),
    "torch._InverseTransform": named("_inv"),  # Its pickle drops the transform that it inverts.
    "torch.RemovableHandle": left_out,
    "torch.Generator": lambda generator: {"<state>": generator.get_state()},
    "torch.OpOverload torch.OpOverloadPacket": _operator,
    "torch.CustomOpDef": lambda definition: dict(vars(definition)),
    # As decorators these keep the mode that they last replaced.
    "torch.no_grad": left_out,
    "torch.inference_mode torch.set_grad_enabled": named("mode"),
    "torch.autocast": named("device", "fast_dtype", "_enabled"),
}

_BY_TRANSFORMERS = {
    "_is_hf_initialized": "transformers' note of what it has loaded",
    "_output_capturing_hooks_installed": "transformers' note that it has once recorded outputs",
}
NOISE: Noise = {
    "torch.Tensor": {**_BY_TRANSFORMERS, "_dynamo_static_input_type": "a hint to the compiler"},
    "torch.OptimizedModule": {"*": "the compiler's; what a user assigns goes to the module inside"},
    "torch.Module": {**_BY_TRANSFORMERS, "_compiled_call_impl": "`forward`, compiled"},
    "torch.OpOverloadPacket": {"*": "the overloads that have been looked up so far"},
    "torch.CustomOpDef": {"_lib _opoverload _used_triton_kernels": "its entry in the dispatcher"},
}
