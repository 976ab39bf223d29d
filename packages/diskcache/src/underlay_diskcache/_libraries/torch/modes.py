"""The modes and switches of torch that change what it computes.

Only one that is not as torch starts is in a key, so that importing torch changes none. The private
getters were checked on torch 2.4, 2.10, 2.13 and 2.14. They are what `torch.backends` calls, at a
tenth of the cost; a release that lacks one has no such switch.
"""

import operator
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from typing import Any

import torch

from .keys import global_hooks

# Each getter of `torch._C`, without its `_get_`, by the values that it has unless someone sets it.
_DEFAULTS: dict[tuple[Any, ...], str] = {
    (True, (True, True)): """
        cudnn_enabled mkldnn_enabled nnpack_enabled flash_sdp_enabled math_sdp_enabled
        mem_efficient_sdp_enabled overrideable_sdp_enabled deterministic_fill_uninitialized_memory
        cublas_allow_bf16_reduced_precision_reduction cublas_allow_fp16_reduced_precision_reduction
        """,
    (False, None): """
        cudnn_benchmark cudnn_deterministic mkldnn_deterministic miopen_immediate fa3_sdp_enabled
        onednn_allow_tf32 cublas_allow_fp16_accumulation math_sdp_allow_fp16_bf16_reduction
        cpu_allow_fp16_reduced_precision_reduction deterministic_algorithms_warn_only
        """,
    (not torch.__version__.startswith("2.4."),): "cudnn_sdp_enabled",
    ("auto",): "cudnn_depthwise_kernel",
    ("Default", "Cublas"): """
        blas_preferred_backend linalg_preferred_backend rocm_fa_preferred_backend
        """,
}
_EXACT = ("none", "ieee")


def modes(is_users: Callable[[type], bool]) -> dict[str, Any]:
    """Return the modes that are not as torch starts."""
    changed: dict[str, Any] = {}
    if getattr(torch.__spec__, "_initializing", False):  # Another thread is still importing it.
        return changed
    if not torch.is_grad_enabled():
        changed["grad mode"] = False
    for device, dtype in autocasts():
        changed[f"autocast on {device}"] = str(dtype)
    if torch.get_default_dtype() is not torch.float32:
        changed["the default dtype"] = str(torch.get_default_dtype())
    active = torch.overrides._get_current_function_mode_stack()
    # Before 2.8, `get_default_device` does not see `with torch.device(...)`.
    devices = [mode.device for mode in active if _sets_device(mode)]
    if (device := devices[-1].type if devices else "cpu") != "cpu":
        changed["the default device"] = device
    if torch.are_deterministic_algorithms_enabled():
        changed["deterministic algorithms"] = True
    changed |= _changed(_matmul_precision(), tuple(map(operator.call, _switches())))
    changed |= global_hooks()
    active += torch.utils._python_dispatch._get_current_dispatch_mode_stack()
    # A library's own count by their class alone.
    if others := [m if is_users(type(m)) else type(m) for m in active if not _sets_device(m)]:
        changed["function and dispatch modes"] = others
    return changed


def autocasts() -> Iterator[tuple[str, Any]]:
    """Yield each kind of device on which this thread has autocast on, with its dtype."""
    for device in ("cpu", "cuda", "mps", "xpu"):
        if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
            yield device, torch.get_autocast_dtype(device)


def _sets_device(mode: Any) -> bool:
    return type(mode).__module__ == "torch.utils._device"


@cache
def _switches() -> dict[Any, tuple[str, Any]]:
    """Return the getter of each switch that this release has, with its name and usual values."""
    engines = [4] if "x86" in torch.backends.quantized.supported_engines else [0, 2]
    found: dict[Any, tuple[str, Any]] = {
        getter: (name, usual)
        for usual, names in [*_DEFAULTS.items(), (engines, "qengine")]
        for name in names.split()
        if (getter := getattr(torch._C, f"_get_{name}", None))
    }
    if precision := getattr(torch._C, "_get_fp32_precision_getter", None):
        for backend, op in product(("cuda", "mkldnn"), ("matmul", "conv", "rnn")):
            usual = ("tf32",) if backend == "cuda" and op != "matmul" else _EXACT
            found[partial(precision, backend, op)] = (f"{backend}.{op}.fp32_precision", usual)
    else:
        found[torch._C._get_cudnn_allow_tf32] = ("cudnn_allow_tf32", [True])
    if order := getattr(torch._C, "_get_sdp_priority_order", None):
        found[lambda: tuple(order())] = ("sdp_priority_order", [(1, 2, 0, 3, 4), (1, 2, 0, 3)])
    return found | {
        torch.backends.mha.get_fastpath_enabled: ("mha fast path", [True]),
        _einsum: ("opt_einsum", ["auto"]),
        _flushes_denormals: ("flush_denormal", [False]),
    }


def _matmul_precision() -> str:
    try:
        return str(torch.get_float32_matmul_precision())
    except RuntimeError:  # It was set through the newer interface.
        return str(torch.backends.cuda.matmul.fp32_precision)


def _flushes_denormals() -> bool:
    """The switch has no getter, but it holds for Python's own arithmetic too."""
    return sys.float_info.min / 2 == 0


def _einsum() -> Any:
    backend: Any = sys.modules.get("torch.backends.opt_einsum")
    return backend.enabled and backend.strategy if backend and backend.is_available() else "auto"


@cache
def _changed(matmul: str, values: tuple[Any, ...]) -> dict[str, Any]:
    changed = {} if matmul in ("highest", *_EXACT) else {"the precision of matmul": matmul}
    # The older interface sets the newer one's switches, which then say nothing more.
    implied = {
        "cuda.matmul.fp32_precision": {"high": ["tf32"], "medium": ["tf32"], "tf32": ["tf32"]},
        "mkldnn.matmul.fp32_precision": {"high": ["tf32"], "medium": ["bf16"]},
    }
    for (name, usual), value in zip(_switches().values(), values, strict=True):
        setting = value.name if name.endswith("_backend") else value
        if setting not in implied.get(name, {}).get(matmul, usual):
            changed[f"torch's switch {name}"] = str(value)
    return changed
