"""Results whose gradient a hit would cut."""

from typing import Any

from .._libraries.registry import loaded
from .._runtime.errors import AutogradError


def autograd_error(result: Any) -> AutogradError | None:
    """Return the error for a result that must not be stored, if it is one."""
    return next((check(result) for check in loaded("autograd_error", "torch")), None)
