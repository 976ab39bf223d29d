"""The error, the warning, and the line of the user's code that both belong to."""

import sys
import warnings
from types import FrameType


class PatchError(RuntimeError):
    """A patch was refused and nothing was changed. The message gives every reason."""


class PatchWarning(UserWarning):
    """Something about a patch needs attention, but does not stop the program."""


def caller() -> tuple[FrameType, int]:
    """The nearest frame outside this package and the import system, and its `stacklevel`."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and _package(frame) in (__package__, "importlib", "contextlib"):
        # `warnings` steps over the import system's frozen frames without counting them.
        level += "importlib._bootstrap" not in frame.f_code.co_filename
        frame = frame.f_back
    return frame, level


def _package(frame: FrameType) -> str:
    name = frame.f_globals.get("__package__") or frame.f_globals.get("__name__")
    return str(name).partition(".")[0]


def warn(message: str) -> None:
    warnings.warn(message, PatchWarning, stacklevel=caller()[1])


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
