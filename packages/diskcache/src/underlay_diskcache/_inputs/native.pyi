from collections.abc import Callable
from typing import Any

def install(owner: type[bytes], audit: Callable[[str, tuple[Any, ...]], None], /) -> None:
    """Get ready to record. `owner` is the type of the context variable's value."""

def configure(recording: bool, moved: bool, every_open: bool, /) -> None:
    """Say whether a call is running, has changed folder, and wants each `open` audited."""

def report_to(path: bytes, /) -> None:
    """Append events to this file from now on, whenever the number at its start is not 0."""

def drain() -> bytes:
    """Return the events since the last time."""
