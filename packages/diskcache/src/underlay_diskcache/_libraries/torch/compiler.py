"""Calls from code under `torch.compile`, whose tracer must not follow them into the cache.

The private names here are tested on torch 2.4 to 2.14. Without one, a call from compiled code ends
in an error of torch's. No function here names `torch`, or the compiler would trace its frame.
"""

from collections.abc import Callable
from typing import Any, Literal

import torch

_tracers = torch._dynamo.symbolic_convert.tls
_swap_callback = torch._C._dynamo.eval_frame.set_eval_frame


def compiling() -> Literal["break", "inline"] | None:
    """Say whether a call is made outside the graph, or in one that must stay whole."""
    if (tracer := _tracers.__dict__.get("current_tx")) is not None:
        return "inline" if getattr(tracer, "one_graph", False) else "break"
    if (callback := _swap_callback(None)) is None:
        return None
    _swap_callback(callback)  # This frame is not being traced, but the next one may be.
    return "break"


uncompiled: Callable[[Callable[[], Any]], Any] = torch.compiler.disable(lambda work: work())
"""Does some work with the compiler off."""
