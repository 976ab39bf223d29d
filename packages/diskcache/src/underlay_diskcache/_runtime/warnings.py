"""Warnings that point at the user's line, however deep in this package they arise."""

import os
import sys
import warnings
from contextvars import Context, ContextVar, copy_context
from types import FrameType
from typing import Any

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_origin: ContextVar[tuple[str, int, dict[str, Any]] | None] = ContextVar(
    "underlay_origin", default=None
)


def caller() -> tuple[FrameType, int]:
    """The nearest frame outside this package, and its `stacklevel` for whoever asks."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    return frame, level


def delegated() -> Context:
    """A copy of this context for a thread or task of ours, whose stack will have no user's line."""
    context, frame = copy_context(), caller()[0]
    context.run(_origin.set, (frame.f_code.co_filename, frame.f_lineno, frame.f_globals))
    return context


def warn_caller(message: str) -> None:
    frame, level = caller()
    is_pools = str(frame.f_globals.get("__name__")).startswith(("concurrent.", "asyncio."))
    if is_pools and (origin := _origin.get()):
        file, line, variables = origin
        warnings.warn_explicit(message, RuntimeWarning, file, line, variables.get("__name__"))
    else:
        warnings.warn(message, RuntimeWarning, stacklevel=level)
