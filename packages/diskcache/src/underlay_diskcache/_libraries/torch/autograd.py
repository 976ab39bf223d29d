"""Results whose gradient a hit would cut.

The store refuses a tensor that was computed in a graph, wherever it is. A function can also hand
back a leaf that requires grad, such as a model's own weight, and a copy would train nothing.
"""

from typing import Any

import torch

from ..._runtime.errors import AutogradError


def autograd_error(result: Any) -> AutogradError | None:
    """Return the error for a result that is, or is a container of, tensors that require grad.

    A module is let through: its parameters are its own, and a copy of it trains as well.
    """
    pending, seen = [result], set()
    while pending:
        value = pending.pop()
        if isinstance(value, list | tuple | dict) and id(value) not in seen:
            seen.add(id(value))
            pending.extend(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, torch.Tensor) and value.requires_grad:
            return AutogradError(
                "it holds a tensor that requires grad, and a hit would cut its gradient. Compute "
                "it under torch.no_grad(), or detach() it"
            )
    return None
