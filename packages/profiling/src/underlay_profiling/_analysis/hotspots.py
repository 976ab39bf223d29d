"""Which lines the samples fell on."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from .._formats.model import Line, Recording
from .._libraries.names import GC, IMPORT
from .sections import NO_SPAN, Path


@dataclass(frozen=True, slots=True)
class Hotspot:
    """A line of Python, and the `seconds` that threads spent on it, working or waiting.

    A line of your own code has the time of the library code that it called, too. `library` says
    that the line is a library's, and `span` is the span in which it spent most of its time.

    >>> print(Hotspot("decode", "/src/data.py", 41, 2.5, "data.fetch", library=False))
    `decode` (data.py:41)
    """

    function: str
    file: str
    line: int
    seconds: float
    span: str
    library: bool

    def __str__(self) -> str:
        return cite(self)


def cite(place: Hotspot | Line) -> str:
    return f"`{place.function}` ({os.path.basename(place.file)}:{place.line})"


def samples_of(recordings: Iterable[Recording]) -> Iterator[tuple[Path, tuple[Line, ...], int]]:
    """The spans, lines and nanoseconds of each sample, but for those of workers that are idle."""
    for each in recordings:
        for sample in each.samples:
            lines = each.lines(sample.stack)
            idle = not sample.path and (each.loader or all(line.library for line in lines))
            if lines and sample.time and not (idle and each.worker):
                yield each.names(sample.path), lines, sample.time


def is_work(path: Path) -> bool:
    """Whether it is anything but the imports that a program starts with."""
    return path not in ((IMPORT,), (IMPORT, GC))


def innermost(path: Path) -> str:
    return path[-1] if path else NO_SPAN


def own_line(lines: tuple[Line, ...]) -> Line:
    """The innermost of the user's lines, or else the innermost of all."""
    return next((line for line in reversed(lines) if not line.library), lines[-1])


def find_hotspots(
    recordings: Iterable[Recording], wanted: Callable[[Path], bool] = is_work
) -> tuple[list[Hotspot], float]:
    """The lines of the `wanted` paths, largest first, and the seconds of all their samples."""
    times: defaultdict[Line, Counter[str]] = defaultdict(Counter)
    total = 0
    for path, lines, time in samples_of(recordings):
        if wanted(path):
            total += time
            for line in {lines[-1], own_line(lines)}:
                times[line][innermost(path)] += time
    found = [
        Hotspot(*line[:3], spans.total() / 1e9, spans.most_common(1)[0][0], line.library)
        for line, spans in times.items()
    ]
    found.sort(key=lambda spot: (-spot.seconds, spot.library, spot.file, spot.line))
    return found, total / 1e9
