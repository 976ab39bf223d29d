"""The modes and switches of torch that change what it computes.

Only one that is not as torch starts is in a key, so that importing torch changes none. The private
getters were checked on torch 2.4, 2.10, 2.13 and 2.14. They are what `torch.backends` calls, at a
tenth of the cost; a release that lacks one has no such switch.
"""

import operator
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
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
}
_PRECISIONS = [(b, op) for b in ("cuda", "mkldnn") for op in ("matmul", "conv", "rnn")]
_SMALLEST = sys.float_info.min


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
    switches = _switches()
    changed |= _changed(tuple(map(operator.call, switches.values())))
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
def _switches() -> dict[str, Callable[[], Any]]:
    """Return the getter of each switch that this release has."""
    names = " ".join(_DEFAULTS.values()).split()
    names += ["blas_preferred_backend", "linalg_preferred_backend", "rocm_fa_preferred_backend"]
    found = {name: getattr(torch._C, f"_get_{name}", None) for name in [*names, "qengine"]}
    if precision := getattr(torch._C, "_get_fp32_precision_getter", None):
        found |= {f"{b}.{op}.fp32_precision": partial(precision, b, op) for b, op in _PRECISIONS}
    else:
        found["cudnn_allow_tf32"] = torch._C._get_cudnn_allow_tf32
    if order := getattr(torch._C, "_get_sdp_priority_order", None):
        found["sdp_priority_order"] = lambda: tuple(order())
    found["matmul"] = _matmul_precision
    found["mha fast path"] = torch.backends.mha.get_fastpath_enabled
    found["opt_einsum"] = _einsum
    # It has no getter, but it holds for Python's own arithmetic too.
    found["flush_denormal"] = lambda: _SMALLEST / 2 == 0
    return {name: getter for name, getter in found.items() if getter}


def _matmul_precision() -> str:
    try:
        return str(torch.get_float32_matmul_precision())
    except RuntimeError:  # It was set through the newer interface.
        return str(torch.backends.cuda.matmul.fp32_precision)


def _einsum() -> Any:
    backend: Any = sys.modules.get("torch.backends.opt_einsum")
    return backend.enabled and backend.strategy if backend and backend.is_available() else "auto"


@cache
def _changed(values: tuple[Any, ...]) -> dict[str, Any]:
    now, changed = dict(zip(_switches(), values, strict=True)), {}
    if (matmul := now.pop("matmul")) not in ("highest", "none", "ieee"):
        changed["the precision of matmul"] = matmul
    # The older interface sets the newer one's switches, which then say nothing more.
    on_cuda = {"high": "tf32", "medium": "tf32", "tf32": "tf32"}.get(matmul)
    on_cpu = {"high": "tf32", "medium": "bf16"}.get(matmul)
    exact = ("none", "ieee")
    usual: dict[str, Any] = {name: v for v, names in _DEFAULTS.items() for name in names.split()}
    usual |= {f"{backend}.{op}.fp32_precision": exact for backend, op in _PRECISIONS}
    usual |= {
        "cuda.matmul.fp32_precision": [on_cuda] if on_cuda else exact,
        "mkldnn.matmul.fp32_precision": [on_cpu] if on_cpu else exact,
        "cuda.conv.fp32_precision": ["tf32"],
        "cuda.rnn.fp32_precision": ["tf32"],
        "cudnn_allow_tf32": [True],
        "mha fast path": [True],
        "opt_einsum": ["auto"],
        "flush_denormal": [False],
        "sdp_priority_order": [(1, 2, 0, 3, 4), (1, 2, 0, 3)],
        "qengine": [4] if "x86" in torch.backends.quantized.supported_engines else [0, 2],
    }
    for name, value in now.items():
        is_usual = value in usual[name] if name in usual else value.name in ("Default", "Cublas")
        if not is_usual:
            changed[f"torch's switch {name}"] = str(value)
    return changed
