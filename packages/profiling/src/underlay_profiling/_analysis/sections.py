"""The tree of spans, for each rank's main process and for its workers."""

from collections.abc import Iterator
from typing import NamedTuple

from .._formats.model import Recording, title
from .statistics import Groups, SpanStats

NO_SPAN = "(no span)"

Path = tuple[str, ...]


class Row(NamedTuple):
    """One place in the tree of spans."""

    path: Path
    stats: SpanStats
    share: float  # of its section's wall time; above 1 when threads or tasks overlap


class Section:
    """The tree of one rank's main process, or of all that rank's workers. Times are in seconds."""

    def __init__(self, recordings: list[Recording], rank: int | None, workers: bool) -> None:
        self.recordings, self.rank, self.workers = recordings, rank, workers
        count = len({(each.host, each.pid) for each in recordings})
        self.title = title(rank, f"{count} worker{'s' * (count != 1)}" if workers else "")
        self.wall = sum(each.wall for each in recordings) / 1e9
        stats = Groups({each: full_paths(each) for each in recordings}).statistics()
        self.totals = {path: each.total for path, each in stats.items()}
        self.rows = [self._row(path, stats[path]) for path in _depth_first(self.totals)]
        uncovered = sum(each.wall - each.covered for each in recordings) / 1e9
        idle = SpanStats(0, uncovered, uncovered, 0.0, 0.0, 0.0, 0.0, 0.0, 0)
        self.idle = self._row((NO_SPAN,), idle)  # the time during which no span was open

    def _row(self, path: Path, stats: SpanStats) -> Row:
        return Row(path, stats, stats.total / self.wall if self.wall else 0.0)


def full_paths(recording: Recording) -> dict[int, Path]:
    """Each path that has spans, less any ancestor that has none, as one that never ended."""
    paths: dict[int, Path] = {0: ()}
    for key, (parent, name) in recording.paths.items():
        paths[key] = (*paths[parent], name) if key in recording.used_paths else paths[parent]
    return {key: paths[key] for key in recording.used_paths}


def pool_ranks(sections: list[Section]) -> Iterator[tuple[Section, list[Section]]]:
    """The trees that a table shows, each with the sections of the ranks that it adds up, if any."""
    ranked = [section for section in sections if section.rank is not None]
    if len({section.rank for section in ranked}) < 2:
        ranked = []
    yield from ((section, []) for section in sections if section not in ranked)
    for workers in False, True:
        if ranks := [section for section in ranked if section.workers == workers]:
            whole = Section([each for rank in ranks for each in rank.recordings], None, workers)
            count = f"{len(ranks)} rank{'s' * (len(ranks) > 1)}"
            whole.title = f"{whole.title} of {count}" if workers else count
            yield whole, ranks


def _depth_first(totals: dict[Path, float]) -> Iterator[Path]:
    """Of two siblings, the one with the greater total comes first."""
    children: dict[Path, list[Path]] = {}
    for path in sorted(totals, key=lambda path: (-totals[path], path), reverse=True):
        children.setdefault(path[:-1], []).append(path)
    waiting = children.get((), [])
    while waiting:
        yield (path := waiting.pop())
        waiting += children.get(path, [])
