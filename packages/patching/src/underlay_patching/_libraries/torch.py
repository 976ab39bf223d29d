"""All that this package knows of torch. Only `compiled` imports it."""

import contextlib
import sys
from collections.abc import Callable, Mapping
from typing import Any


def _is(value: object, module: str, *names: str) -> bool:
    loaded = sys.modules.get(module)
    return isinstance(value, tuple(getattr(loaded, n) for n in names if hasattr(loaded, n)))


def is_tensor(value: object) -> bool:
    return _is(value, "torch", "Tensor")


def is_module(value: object) -> bool:
    return _is(value, "torch.nn", "Module")


def is_container(value: object) -> bool:
    """Whether `value` reaches its children through their registry, never as attributes."""
    return _is(value, "torch.nn", "Sequential", "ModuleList", "ModuleDict")


def children(value: object) -> dict[str, Any]:
    """The live registry of a module's children; empty for anything else."""
    return vars(value).get("_modules", {}) if is_module(value) else {}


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
            function = function._orig_mod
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

    return torch.compile(function, **options)


def forked_random_state() -> contextlib.AbstractContextManager[object]:
    """Put torch's generators back afterwards, without starting CUDA to do so."""
    torch = sys.modules.get("torch")
    if torch is None:
        return contextlib.nullcontext()
    devices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    forked: contextlib.AbstractContextManager[object] = torch.random.fork_rng(devices=devices)
    return forked


def tensor_difference(expected: Any, actual: Any, exact: bool) -> str | None:
    tolerance = {"rtol": 0, "atol": 0} if exact else {}
    try:
        sys.modules["torch"].testing.assert_close(actual, expected, equal_nan=True, **tolerance)
    except AssertionError as error:
        return " ".join(str(error).split())
    return None
