"""Callers, and their lines of source."""

from types import FrameType


def lines(file: str) -> list[str]:
    """Return the lines of a source file or notebook cell, or none if it cannot be read.

    >>> lines("no such file.py")
    []
    """
    import linecache

    linecache.checkcache(str(file))
    return list(linecache.getlines(str(file)))


def printable(location: tuple[str, int]) -> str:
    """Return the stripped text at `(file, line)`, counting from 1, or `"<missing>"`.

    >>> printable(("no such file.py", 3))
    '<missing>'
    """
    import linecache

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
