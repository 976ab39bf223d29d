"""Putting the spans and points of all processes on one clock, in lanes."""

from array import array
from collections.abc import Mapping
from typing import NamedTuple

from .columns import extent, lay_out
from .model import LaneKind, Point, Recording, Value


class Lane(NamedTuple):
    """A band of the timeline, within which spans nest properly."""

    process: int  # index into `Timeline.processes`
    kind: LaneKind
    name: str
    spans: range  # its indexes in the timeline's columns
    levels: int  # the greatest `depth` in it, plus one
    source: int  # the key in its recording's `lanes`, which its spill lanes share


class Timeline:
    """Every retained span as columns, ordered by lane, then by start, parents first.

    Times are from `origin` and never negative. Lanes are ordered by process. The `lane` of a
    point is an index into `lanes`; points are in order of time.
    """

    def __init__(self, processes: list[Recording], corrections: Mapping[str, int]) -> None:
        """`corrections` has the nanoseconds to add to each host's clock."""
        self.processes, self.corrections = processes, corrections
        offsets = [each.epoch_offset + corrections.get(each.host, 0) for each in processes]
        bounds = []
        for each, offset in zip(processes, offsets, strict=True):
            times = [each.start, each.end, *extent(each.spans)]
            times += (point.time for point in each.details.points)
            bounds += [min(times) + offset, max(times) + offset]
        self.origin = min(bounds, default=0)  # nanoseconds since 1970
        self.end = max(bounds, default=0) - self.origin
        self.shifts = [offset - self.origin for offset in offsets]  # from each process's clock

        self.start, self.duration, self.self_time = array("q"), array("q"), array("q")
        self.name = array("I")  # an index into `names`
        self.path = array("H")  # a key of its recording's `paths`
        self.depth = array("I")  # how many spans of its lane enclose it
        self.failed, self.recursive = array("B"), array("B")
        self.args: dict[int, dict[str, Value]] = {}  # by index, for the spans that have any
        self.lanes: list[Lane] = []
        self.points: list[Point] = []
        names: dict[str, int] = {}
        for process, each in enumerate(processes):
            name_ids = array("I", [0]) * (max(each.paths, default=0) + 1)
            for key, (_, name) in each.paths.items():
                name_ids[key] = names.setdefault(name, len(names))
            self._add(process, name_ids)
        self.names = list(names)
        self.points.sort(key=lambda point: point.time)

    def _add(self, process: int, name_ids: "array[int]") -> None:
        recording, shift, first = self.processes[process], self.shifts[process], len(self.start)
        args, points = recording.details
        columns, bands = lay_out(recording.spans, shift, name_ids)
        places = enumerate(columns.pop("index"), first)
        if args:
            self.args.update((new, args[old]) for new, old in places if old in args)
        for field, column in columns.items():
            getattr(self, field).extend(column)
        bare = {point.lane for point in points} - {band[0] for band in bands}
        lane_ids: dict[int, int] = {}
        for key, spill, count, levels in sorted(bands + [(key, 0, 0, 0) for key in bare]):
            lane_ids.setdefault(key, len(self.lanes))
            kind, name = recording.lanes[key]
            name = f"{name} (overlap {spill})" if spill else name
            self.lanes.append(Lane(process, kind, name, range(first, first + count), levels, key))
            first += count
        self.points += (p._replace(time=p.time + shift, lane=lane_ids[p.lane]) for p in points)
