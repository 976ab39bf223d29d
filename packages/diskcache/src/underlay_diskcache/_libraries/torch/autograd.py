"""Calls and results that a hit could not stand for, because of gradients or a trace.

The private names here are tested on torch 2.4 to 2.14. Without one, that kind of trace or hook is
taken to be there, and so the call is not cached.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from ..._runtime.errors import AutogradError
from .keys import GRADIENT_HOOKS

_GRAPH_NAMES = frozenset({"grad", "backward", "grad_fn", "autograd"})
_REQUIRES_GRAD = (
    "it holds a tensor that requires grad, and a hit would cut its gradient. Compute it under "
    "torch.no_grad(), or detach() it"
)


def _is_fx_tracing() -> bool:
    tracer = sys.modules.get("torch.fx._symbolic_trace")
    if tracer is None:
        return False
    return bool((getattr(tracer, "is_fx_symbolic_tracing", None) or tracer.is_fx_tracing)())


def _has_tracing_mode() -> bool:
    keys = torch._C._TorchDispatchModeKey
    return any(torch._C._get_dispatch_mode(key) is not None for key in (keys.FAKE, keys.PROXY))


_TRACES: dict[str, Callable[[], object]] = {
    "torch.jit.trace": lambda: torch.jit.is_tracing(),
    "a torch.func transform": lambda: torch._C._functorch.peek_interpreter_stack() is not None,
    "forward-mode differentiation": lambda: torch.autograd.forward_ad._current_level >= 0,
    "torch.export or another trace": lambda: _has_tracing_mode() or _is_fx_tracing(),
    "the capture of a CUDA graph": lambda: (
        torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
    ),
}


def tracing(_arguments: Iterable[Any]) -> str | None:
    """Name what is following this thread's operations, if anything is. A hit would show it none."""
    if not hasattr(torch, "get_default_device"):  # Another thread is still importing it.
        return None
    for name, is_active in _TRACES.items():
        try:
            if is_active():
                return name
        except AttributeError:
            return f"a release of torch that cannot be asked about {name}"
    return None


def graph_blind_spot(values: Iterable[Any], names: Callable[[], set[str]]) -> str | None:
    """Say why no key covers a call that may use the graph behind one of its tensors."""
    if not any(isinstance(each, torch.Tensor) and each.grad_fn is not None for each in values):
        return None
    if not torch.is_grad_enabled() and _GRAPH_NAMES.isdisjoint(names()):
        return None
    return (
        "it is given a tensor that is part of an autograd graph, and no key covers the graph. "
        "Pass tensor.detach(), or call it under torch.no_grad()"
    )


def autograd_error(result: Any) -> AutogradError | None:
    """Return the error for a result that is, or is a container of, tensors that require grad."""
    pending, seen = [result], set()
    while pending:
        value = pending.pop()
        if isinstance(value, list | tuple | dict) and id(value) not in seen:
            seen.add(id(value))
            pending.extend(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, torch.Tensor) and value.requires_grad:
            return AutogradError(_REQUIRES_GRAD)
    return None


def copy_error(copies: list[Any], given: list[Any]) -> AutogradError | None:
    """Return the error for a result in which these objects would be copies, if there is one.

    A copy of a module that the call made trains as well as the module does. A copy of any other
    tensor that requires grad would train nothing.
    """
    leaves = [each for each in copies if isinstance(each, torch.Tensor) and each.requires_grad]
    if not leaves:
        return None
    modules = [each for each in copies if isinstance(each, torch.nn.Module)]
    made = set(map(id, _tensors(modules))).difference(map(id, _tensors(given)))
    if not made.issuperset(map(id, leaves)):
        return AutogradError(_REQUIRES_GRAD)
    if any(getattr(leaf, name, True) for leaf in leaves for name in GRADIENT_HOOKS):
        return AutogradError(
            "it holds a tensor with a gradient hook, which a hit would lack. Register the hook "
            "outside the function"
        )
    return None


def _tensors(values: list[Any]) -> Iterator[Any]:
    """Yield the tensors among `values`, and those of the modules among them."""
    seen: set[Any] = set()
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, torch.nn.Module):
            for _, module in value.named_modules(seen):
                yield from module.parameters(recurse=False)
                yield from module.buffers(recurse=False)
                yield from (part for part in vars(module).values() if torch.is_tensor(part))
