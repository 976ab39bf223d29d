"""tinygrad's labels, running totals and stack helpers."""

import linecache
from dataclasses import dataclass
from types import FrameType
from typing import Any, ClassVar


class Label:
    """What a span may be named by, besides text. The name is its `str`."""

    @property
    def __span_name__(self) -> str:
        return str(self)

    def __cache_key__(self) -> str:
        return "profiling label"  # What a span is called never changes a result.


@dataclass(frozen=True)
class TracingKey(Label):
    """A span's name, with whatever you want to keep beside it. Only `display_name` is recorded.

    >>> with ProfileSession(quiet=True) as report, span(TracingKey("compile", keys=("r_16",))):
    ...     pass
    >>> report.stats["compile"].count
    1
    """

    display_name: str
    keys: tuple[Any, ...] = ()
    ret: Any = None
    tb: tuple[tuple[Any, ...], ...] | None = None

    def __str__(self) -> str:
        return self.display_name


@dataclass(frozen=True)
class Metadata(Label):
    """A span's name, with the place that called the operation and the pass that it is in.

    >>> print(Metadata("matmul", "model.py:12"), "/", Metadata("matmul", "", backward=True))
    matmul / matmul bw
    """

    name: str
    caller: str
    backward: bool = False

    def __str__(self) -> str:
        return f"{self.name} bw" if self.backward else self.name


class GlobalCounters:
    """Totals of work for the whole process. Your code adds to them; nothing here does.

    >>> GlobalCounters.global_ops += 2 * 64**3
    >>> GlobalCounters.reset()
    >>> GlobalCounters.global_ops
    0
    """

    global_ops: ClassVar[int] = 0
    global_mem: ClassVar[int] = 0
    time_sum_s: ClassVar[float] = 0.0
    kernel_count: ClassVar[int] = 0
    mem_used: ClassVar[int] = 0

    @staticmethod
    def reset() -> None:
        """Zero every total but `mem_used`, which is a level: that memory is still in use."""
        GlobalCounters.global_ops = GlobalCounters.global_mem = GlobalCounters.kernel_count = 0
        GlobalCounters.time_sum_s = 0.0


def lines(file: str) -> list[str]:
    """Return the lines of a source file or notebook cell, or none if it cannot be read.

    >>> lines("no such file.py")
    []
    """
    linecache.checkcache(str(file))
    return list(linecache.getlines(str(file)))


def printable(location: tuple[str, int]) -> str:
    """Return the stripped text at `(file, line)`, counting from 1, or `"<missing>"`.

    >>> printable(("no such file.py", 3))
    '<missing>'
    """
    file, line = location
    linecache.checkcache(str(file))
    text = linecache.getline(str(file), line)
    return text.strip() if text else "<missing>"


def get_stacktrace(frame: FrameType, max_frames: int = 30) -> tuple[tuple[str, int, str, str], ...]:
    """Return `(file, line, function, text)` for each caller of `frame`, the nearest first.

    >>> import sys
    >>> def inner():
    ...     return get_stacktrace(sys._getframe(), max_frames=1)
    >>> def outer():
    ...     return inner()
    >>> [function for _, _, function, _ in outer()]
    ['outer']
    """
    callers: list[tuple[str, int, str, str]] = []
    caller = frame.f_back
    while caller is not None and len(callers) < max_frames:
        file, line = caller.f_code.co_filename, caller.f_lineno or 0
        callers.append((file, line, caller.f_code.co_name, printable((file, line))))
        caller = caller.f_back
    return tuple(callers)
