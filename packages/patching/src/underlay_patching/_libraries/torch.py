"""All that this package knows of torch. Only `compiled` imports it.

Private names, tested on torch 2.4, 2.13 and 2.14, and what happens without each:

- `Module._modules`: patching an instance that has children is refused.
- The marks that `torch.compile` leaves on a function: `compile=` compiles it again as it is.
- `FakeTensor`: `verify` reports that a call made while tracing cannot be compared.
- `_top_saved_tensors_default_hooks`: every trial has hooks of its own, which `torch.func` refuses.
"""

import contextlib
import copy
import functools
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import FunctionType
from typing import Any

from .._errors import PatchError
from .cpython import duplicate

_MARKS = "_torchdynamo", "get_compiler_config"


def _is(value: object, module: str, *names: str) -> bool:
    loaded = vars(sys.modules.get(module, sys))
    return issubclass(type(value), tuple(loaded[name] for name in names if name in loaded))


def is_module(value: object) -> bool:
    return _is(value, "torch.nn", "Module")


def is_module_class(kind: type) -> bool:
    return issubclass(kind, getattr(sys.modules.get("torch.nn"), "Module", ()))


def is_container(value: object) -> bool:
    """Whether `value` reaches its children through their registry, never as attributes."""
    return _is(value, "torch.nn", "Sequential", "ModuleList", "ModuleDict")


def is_data_source(value: object) -> bool:
    return _is(value, "torch.utils.data", "Dataset", "DataLoader")


def children(value: Any) -> dict[str, Any]:
    """The live registry of a module's children; empty for anything else."""
    if not is_module(value):
        return {}
    registry = vars(value).get("_modules")
    if registry is None and next(value.children(), None) is not None:
        raise PatchError("this torch keeps a module's children in a new way; patch the class")
    return registry or {}


def tidy(path: str) -> str:
    """The path to a parameter, buffer or child module, as code would write it."""
    return re.sub(r"\._(?:modules|parameters|buffers)\['(\w+)'\]", r".\1", path)


def plain_type(annotation: object) -> object:
    """`Tensor` for `LongTensor` and its like; anything else as it is."""
    kind = type(annotation)
    if (kind.__module__, kind.__name__) == ("torch", "tensortype"):
        return sys.modules["torch"].Tensor
    return annotation


def uncompiled(function: Any) -> Any:
    """What was given to `torch.compile`, or `function` itself if it did not come from there."""
    while True:
        if _is(function, "torch._dynamo.eval_frame", "OptimizedModule"):
            function = next(function.children())
        # `functools.wraps` copies dynamo's marks onto other wrappers, but not its globals.
        elif (
            getattr(function, "__globals__", {}).get("__name__") == "torch._dynamo.eval_frame"
            and hasattr(function, "_torchdynamo_orig_callable")
            and not getattr(function, "_torchdynamo_disable", False)
        ):
            function = function._torchdynamo_orig_callable
        else:
            return function


def compiled(function: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    import torch

    # `functools.wraps` has copied a compiled function's marks, and torch would skip the wrapper.
    marks = getattr(function, "__dict__", {})
    if (
        type(function) is FunctionType
        and "_torchdynamo_orig_callable" in marks
        and not marks.get("_torchdynamo_disable")
    ):
        function = unmarked(duplicate(function))
    return torch.compile(function, **options)


def unmarked(function: Callable[..., Any]) -> Callable[..., Any]:
    """Take from a wrapper the marks of `torch.compile` that `functools.wraps` has copied to it."""
    for name in [name for name in vars(function) if name.startswith(_MARKS)]:
        delattr(function, name)
    return function


def never_traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that `torch.compile` calls and does not trace into."""
    if not (torch := sys.modules.get("torch")):
        return function

    def call(*args: Any) -> Any:
        # Asked late, as `disable` imports the compiler, which takes seconds.
        is_traced = torch.compiler.is_compiling()
        return (torch.compiler.disable(function) if is_traced else function)(*args)

    return torch.compiler.disable(function) if "torch._dynamo" in sys.modules else call


def is_array(value: object) -> bool:
    return _is(value, "torch", "Tensor")


def is_symbolic(value: object) -> bool:
    """Whether a tracer is standing this in for a tensor."""
    return _is(value, "torch._subclasses", "FakeTensor") or _is(value, "torch.fx", "Proxy")


def form(tensor: Any) -> str:
    shape = "[nested]" if tensor.is_nested else list(tensor.shape)
    place = "" if tensor.device.type == "cpu" else f" on {tensor.device}"
    return f"{str(tensor.dtype).removeprefix('torch.')}{shape}{place}"


def precision(tensor: Any) -> tuple[float, float] | None:
    """The epsilon and the largest value of a floating-point type; `None` for any other."""
    if not (tensor.is_floating_point() or tensor.is_complex()):
        return None
    limits = sys.modules["torch"].finfo(tensor.dtype)
    return limits.eps, limits.max


def numbers(tensor: Any) -> Any:
    """The elements, flat, in a type in which they can be subtracted."""
    torch, tensor = sys.modules["torch"], tensor.detach()
    if tensor.is_meta:
        return torch.empty(0)
    if tensor.is_nested:
        tensor = torch.cat([part.reshape(-1) for part in tensor.unbind()])
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    flat = (tensor.to_local() if hasattr(tensor, "to_local") else tensor).reshape(-1)
    return flat.float() if flat.is_floating_point() and flat.element_size() < 4 else flat


def largest(tensor: Any) -> float:
    """The largest finite magnitude."""
    sizes = numbers(tensor).abs().nan_to_num(0, 0)
    return float(sizes.max()) if len(sizes) else 0.0


def wider(dtype: Any, bits: int) -> Any:
    """For a floating-point type of so many bits, the one with twice as many; else `dtype`."""
    if not (_is(dtype, "torch", "dtype") and dtype.is_floating_point):
        return dtype
    torch = sys.modules["torch"]
    return {16: torch.float32, 32: torch.float64}[bits] if dtype.itemsize * 8 == bits else dtype


def copied(tensor: Any, widen: int) -> tuple[Any, Any]:
    """A copy with the same strides, outside the program's graph; and if it has a gradient, the
    leaf that will receive it. Floats of `widen` bits get twice as many."""
    torch, dtype = sys.modules["torch"], wider(tensor.dtype, widen)
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout is torch.strided
    is_plain = is_plain and not (tensor.is_nested or tensor.is_quantized or tensor.is_conj())
    if not is_plain and tensor.is_leaf:
        made = copy.deepcopy(tensor)
        return made, made if made.requires_grad else None
    data, layout = tensor.detach(), None
    if is_plain and tensor.numel() and not tensor.is_contiguous():
        layout = tensor.shape, tensor.stride()
        span = 1 + sum((size - 1) * step for size, step in zip(*layout, strict=True))
        data = data.as_strided((span,), (1,))
    leaf = data.to(dtype, copy=True)
    if tensor.requires_grad and not tensor.is_leaf:  # which may be changed in place
        with torch.enable_grad():
            made = leaf.requires_grad_().clone()
            return made.as_strided(*layout) if layout else made, leaf
    made = leaf.as_strided(*layout).detach() if layout else leaf
    if isinstance(tensor, torch.nn.Parameter):
        made = torch.nn.Parameter(made, requires_grad=False)
    if tensor.grad is not None:
        made.grad = tensor.grad.detach().to(dtype, copy=True)
    return made.requires_grad_(tensor.requires_grad), made if tensor.requires_grad else None


def nudge(values: Iterable[Any], direction: int) -> None:
    """Move each element of the tensors that have a gradient by a tiny random step, in place."""
    torch = sys.modules["torch"]
    generator = torch.Generator().manual_seed(0)
    for tensor in values:
        if is_array(tensor) and tensor.requires_grad and 0 not in tensor.stride():
            # A zero must stay far below any epsilon, or a wrong one would look like a kink.
            limits = torch.finfo(tensor.dtype)
            step = 4 * max(limits.eps, 1e-5) * tensor.data.abs() + max(limits.tiny, 1e-18)
            noise = torch.randn(tensor.shape, generator=generator, device="cpu")
            tensor.data.add_(noise.to(tensor) * step.nan_to_num(0, 0), alpha=direction)


def rewinder(value: Any) -> Callable[[], object] | None:
    """For a random generator, a function that puts it back in its present state."""
    is_generator = _is(value, "torch", "Generator")
    return functools.partial(value.set_state, value.get_state()) if is_generator else None


def _accelerators() -> list[Any]:
    """Those that are in use. Asking one that is not would start it."""
    backends = [getattr(sys.modules.get("torch"), name, None) for name in ("cuda", "xpu")]
    return [backend for backend in backends if backend and backend.is_initialized()]


def global_generators() -> list[Any]:
    others = [each for backend in _accelerators() for each in backend.default_generators]
    return [sys.modules["torch"].default_generator, *others]


def synchronize() -> None:
    for backend in _accelerators():
        backend.synchronize()


def _autocast_devices() -> list[str]:
    torch = sys.modules.get("torch")
    return [name for name in ("cpu", "cuda", "xpu") if torch and torch.is_autocast_enabled(name)]


def modes() -> tuple[bool, bool]:
    """Whether gradients are being recorded, and whether autocast is on."""
    torch = sys.modules.get("torch")
    return bool(torch and torch.is_grad_enabled()), bool(_autocast_devices())


@contextlib.contextmanager
def apart(autocast: bool) -> Iterator[None]:
    """Hide a run from an enclosing `checkpoint`, which counts the tensors that are saved."""
    with contextlib.ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            enclosing = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", None)
            if enclosing is None or enclosing(True):
                pack, unpack = (lambda tensor: tensor.detach()), (lambda tensor: tensor)
                stack.enter_context(torch.autograd.graph.saved_tensors_hooks(pack, unpack))
            for device in () if autocast else _autocast_devices():
                stack.enter_context(torch.autocast(device, enabled=False))
        yield


def backward(outputs: Mapping[str, Any], leaves: Mapping[str, Any]) -> dict[str, Any]:
    """The gradients of `leaves`, given for each output a random one that its name decides."""
    torch = sys.modules.get("torch")
    roots = {name: out for name, out in outputs.items() if is_array(out) and out.requires_grad}
    if not (torch and roots and leaves):
        return {}
    seeds = []
    for name, output in roots.items():
        generator = torch.Generator().manual_seed(zlib.crc32(name.encode(errors="replace")))
        # Exact in every type, and for a loss neither 1, which hides a mistake, nor near 0.
        seed = torch.randn(output.shape, generator=generator, device="cpu", dtype=torch.float32)
        seed = seed.bfloat16() if output.numel() > 1 else seed.fill_(-0.75)
        seeds.append(seed.to(output.device, output.dtype))
    for leaf in leaves.values():
        leaf.grad = None
    # Naming the inputs keeps out of the program's own graph, but a reentrant checkpoint forbids it.
    inputs = list(leaves.values()) if _reaches_others(roots, leaves) else None
    with apart(autocast=False):
        torch.autograd.backward(list(roots.values()), seeds, inputs=inputs)
    return {name: leaf.grad for name, leaf in leaves.items() if leaf.grad is not None}


def _reaches_others(roots: Mapping[str, Any], leaves: Mapping[str, Any]) -> bool:
    ours = set(map(id, leaves.values()))
    if any(root.is_leaf and id(root) not in ours for root in roots.values()):
        return True
    pending = [root.grad_fn for root in roots.values() if not root.is_leaf]
    seen = set(pending)
    for node in pending:
        if hasattr(node, "variable") and id(node.variable) not in ours:
            return True
        following = {each for each, _ in node.next_functions if each is not None} - seen
        seen |= following
        pending += following
    return False
