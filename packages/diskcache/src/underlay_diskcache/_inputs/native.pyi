from collections.abc import Callable
from mmap import mmap
from typing import Any

def install(owner: type[bytes], audit: Callable[[str, tuple[Any, ...]], None], /) -> None:
    """Get ready to record. `owner` is the type of the context variable's value."""

def configure(recording: bool, moved: bool, /) -> None:
    """Say whether a call is running, and whether one has changed the working folder."""

def report_to(path: bytes, header: mmap, /) -> None:
    """Append events to this file from now on, whenever the number in its header is not 0."""

def watch_helper(function: object, /) -> bool:
    """Have events tell whether this function was running. Return whether they can."""

def helpers() -> int:
    """Return the bits of the watched functions that are running, in any thread."""

def drain() -> bytes:
    """Return the events since the last time."""

def unchanged(files: bytes, /) -> bool:
    """Tell whether files still have their stamps, which record.py packs. It needs no hook."""
