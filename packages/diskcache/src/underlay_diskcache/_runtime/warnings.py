"""Warnings that point at the user's line, however deep in this package they arise."""

import os
import sys
import warnings
from types import FrameType

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def caller() -> tuple[FrameType, int]:
    """The nearest frame outside this package, and its `stacklevel` for whoever asks."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    return frame, level


def warn_caller(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=caller()[1])
