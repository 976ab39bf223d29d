"""Putting the spans and points of all processes on one clock, in lanes."""

from array import array
from collections.abc import Mapping

from .._formats.columns import extent, lay_out
from .._formats.model import Lane, Point, Process, Recording, Timeline, Value
from .sections import title

_COLUMNS = {
    **dict.fromkeys(["start", "duration", "self_time"], "q"),
    **dict.fromkeys(["name", "depth"], "I"),
    **dict.fromkeys(["failed", "recursive"], "B"),
    "path": "H",
}


def make_timeline(
    recordings: list[Recording], workers: set[Recording], corrections: Mapping[str, int]
) -> Timeline:
    """`corrections` has the nanoseconds to add to each host's clock."""
    offsets = [each.epoch_offset + corrections.get(each.host, 0) for each in recordings]
    details = [each.details for each in recordings]
    bounds = []
    for each, offset, (_, found) in zip(recordings, offsets, details, strict=True):
        times = [each.start, each.end, *(extent(each.spans) or ()), *(p.time for p in found)]
        bounds += [min(times) + offset, max(times) + offset]
    origin = min(bounds, default=0)

    columns = {key: array(code) for key, code in _COLUMNS.items()}
    names: dict[str, int] = {}
    processes: list[Process] = []
    lanes: list[Lane] = []
    args: dict[int, dict[str, Value]] = {}
    points: list[Point] = []
    for each, offset, detail in zip(recordings, offsets, details, strict=True):
        shift, first = offset - origin, len(columns["start"])
        name_ids = array("I", [0]) * (max(each.paths, default=0) + 1)
        for key, (_, name) in each.paths.items():
            name_ids[key] = names.setdefault(name, len(names))
        placed, bands = lay_out(each.spans, shift, name_ids)
        for column in _COLUMNS:
            columns[column] += placed[column]
        if detail.args:
            places = enumerate(placed["index"], first)
            args.update((new, detail.args[old]) for new, old in places if old in detail.args)
        bare = {point.lane for point in detail.points} - {band[0] for band in bands}
        lane_ids: dict[int, int] = {}
        for key, spill, count, levels in sorted(bands + [(key, 0, 0, 0) for key in bare]):
            lane_ids.setdefault(key, len(lanes))
            kind, name = each.lanes[key]
            name = f"{name} (overlap {spill})" if spill else name
            lanes.append(Lane(len(processes), kind, name, range(first, first + count), levels, key))
            first += count
        points += [p._replace(time=p.time + shift, lane=lane_ids[p.lane]) for p in detail.points]
        worker = each in workers
        processes.append(
            Process(title(each.rank, each.name if worker else ""), each, worker, shift)
        )
    return Timeline(
        origin=origin,
        end=max(bounds, default=0) - origin,
        processes=processes,
        lanes=lanes,
        names=list(names),
        args=args,
        points=sorted(points, key=lambda point: point.time),
        **columns,
    )
