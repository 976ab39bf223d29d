"""Which lines the samples fell on."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from .._formats.model import Line, Recording
from .._libraries.names import GC, IMPORT
from .profile import Profile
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
        return f"`{self.function}` ({os.path.basename(self.file)}:{self.line})"


def samples_of(
    profile: Profile, recordings: Iterable[Recording]
) -> Iterator[tuple[Recording, Path, tuple[Line, ...], int]]:
    """The spans, lines and nanoseconds of each sample, but for those of workers that are idle."""
    for each in recordings:
        for sample in each.samples:
            lines = each.lines(sample.stack)
            idle = not sample.path and (each.loader or all(line.library for line in lines))
            if lines and sample.time and not (idle and each in profile.workers):
                yield each, each.names(sample.path), lines, sample.time


def is_work(path: Path) -> bool:
    """Whether it is anything but the imports that a program starts with."""
    return path not in ((IMPORT,), (IMPORT, GC))


def own_line(lines: tuple[Line, ...]) -> Line:
    """The innermost of the user's lines, or else the innermost of all."""
    return next((line for line in reversed(lines) if not line.library), lines[-1])


def find_hotspots(
    profile: Profile, recordings: Iterable[Recording], wanted: Callable[[Path], bool] = is_work
) -> tuple[list[Hotspot], float]:
    """The lines of the `wanted` paths, largest first, and the seconds of all their samples."""
    times: defaultdict[Line, Counter[str]] = defaultdict(Counter)
    total = 0
    for _, path, lines, time in samples_of(profile, recordings):
        if wanted(path):
            total += time
            for line in {lines[-1], own_line(lines)}:
                times[line][path[-1] if path else NO_SPAN] += time
    found = [
        Hotspot(*line[:3], spans.total() / 1e9, spans.most_common(1)[0][0], line.library)
        for line, spans in times.items()
    ]
    found.sort(key=lambda spot: (-spot.seconds, spot.library, spot.file, spot.line))
    return found, total / 1e9
