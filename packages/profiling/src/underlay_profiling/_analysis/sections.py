"""Sorting processes into ranks and workers, and their spans into a tree."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from .._formats.model import Recording
from .._libraries.names import GC, IMPORT
from .statistics import Groups, SpanStats

NO_SPAN = "(no span)"

Path = tuple[str, ...]


@dataclass(frozen=True)
class Row:
    """One place in the tree of spans."""

    path: tuple[str, ...]
    stats: SpanStats
    share: float  # of its section's wall time; above 1 when threads or tasks overlap


@dataclass(frozen=True, eq=False)
class Section:
    """The tree of one rank's main process, or of all that rank's workers together."""

    title: str  # "main", "2 workers", "rank 3", "rank 3, 2 workers"
    rank: int | None
    workers: bool
    recordings: list[Recording]
    wall: float  # seconds, summed over its processes
    uncovered: float  # seconds of `wall` during which no span was open
    rows: list[Row]  # depth first; of two siblings, the one with the greater total first

    @property
    def uncovered_share(self) -> float:
        return self.uncovered / self.wall if self.wall else 0.0


def drop_idle(recordings: list[Recording]) -> list[Recording]:
    """Less the launchers and helpers, which were recorded only for being Python processes."""

    def is_busy(each: Recording) -> bool:
        names = {name for _, name in each.paths.values()} - {GC, IMPORT}
        users = (not line.library for _, line in each.stacks.values())
        return not each.automatic or each.loader or bool(names) or any(users)

    return list(filter(is_busy, recordings)) or recordings


def find_workers(recordings: list[Recording]) -> set[Recording]:
    """Those that are not the main process of the program or of a rank."""
    present = {(each.host, each.pid, each.rank) for each in recordings}
    return {
        each
        for each in recordings
        if each.loader
        or (each.child and each.rank is None)
        or (each.host, each.parent_pid, each.rank) in present
    }


def title(rank: int | None, detail: str) -> str:
    """`detail` is empty for a main process."""
    return ", ".join(filter(None, ("" if rank is None else f"rank {rank}", detail))) or "main"


def full_paths(recording: Recording) -> dict[int, Path]:
    """Each path that has spans, less any ancestor that has none, as one that never ended."""
    used = recording.used_paths
    paths: dict[int, Path] = {0: ()}
    for key, (parent, name) in recording.paths.items():
        paths[key] = (*paths[parent], name) if key in used else paths[parent]
    return {key: paths[key] for key in sorted(used)}


def make_section(recordings: list[Recording], rank: int | None, workers: bool) -> Section:
    keys = {recording: full_paths(recording) for recording in recordings}
    statistics = Groups(keys).statistics()
    wall = sum(recording.wall for recording in recordings) / 1e9
    uncovered = sum(recording.wall - recording.covered for recording in recordings) / 1e9
    rows = [
        Row(path, statistics[path], statistics[path].total / wall if wall else 0.0)
        for path in _depth_first(statistics)
    ]
    count = len({(recording.host, recording.pid) for recording in recordings})
    detail = f"{count} worker{'s' * (count != 1)}" if workers else ""
    return Section(title(rank, detail), rank, workers, recordings, wall, uncovered, rows)


def pool_ranks(sections: list[Section]) -> list[tuple[Section, list[Section]]]:
    """The trees that a table shows, each with the sections of the ranks that it adds up, if any."""
    ranked = [section for section in sections if section.rank is not None]
    if len({section.rank for section in ranked}) < 2:
        ranked = []
    trees: list[tuple[Section, list[Section]]] = [(s, []) for s in sections if s not in ranked]
    for workers in False, True:
        if ranks := [section for section in ranked if section.workers == workers]:
            members = [recording for section in ranks for recording in section.recordings]
            whole = make_section(members, None, workers)
            count = f"{len(ranks)} rank{'s' * (len(ranks) > 1)}"
            heading = f"{whole.title} of {count}" if workers else count
            trees.append((replace(whole, title=heading), ranks))
    return trees


def _depth_first(statistics: dict[Path, SpanStats]) -> Iterator[Path]:
    children: dict[Path, list[Path]] = {}
    for path in sorted(statistics, key=lambda path: (-statistics[path].total, path), reverse=True):
        children.setdefault(path[:-1], []).append(path)
    waiting = children.get((), [])
    while waiting:
        yield (path := waiting.pop())
        waiting += children.get(path, [])
