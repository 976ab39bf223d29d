"""Writing a Chrome trace. Viewers ignore the `underlay` keys, from which it loads back exactly.

Perfetto drops a span that crosses another on its thread, so each lane of the timeline, within
which all spans nest, is a thread of its own.
"""

import json
import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from .._recording.layout import FAILED, RECURSIVE, VERSION
from .model import FIELDS, Recording, Value
from .timeline import Timeline
from .torch_trace import TorchTrace, TraceIds, metadata

_ESCAPE = re.compile(r'(?P<final>\\\\(?="))|\\.')
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, ensure_ascii=False).encode


def _dump(value: object) -> str:
    """JSON to suit Perfetto, which shows escapes as they are and misreads a final backslash."""
    text = _encode(value)
    return _ESCAPE.sub(_spell_out, text) if "\\" in text else text


def _spell_out(escape: re.Match[str]) -> str:
    return r"\u005c" if escape["final"] else escape[0]


def _microseconds(nanoseconds: int) -> str:
    return f"{nanoseconds // 1000}.{nanoseconds % 1000:03}"


def trace_text(timeline: Timeline, notes: list[str], others: list[TorchTrace]) -> Iterator[str]:
    origin = min([timeline.origin, *(other.first for other in others)])
    delay = timeline.origin - origin
    counts = [0] * len(timeline.processes)
    for lane in timeline.lanes:
        counts[lane.process] += len(lane.spans)
    shifts = [shift + delay for shift in timeline.shifts]
    processes = list(map(_describe, timeline.processes, shifts, counts))
    header = {"format": "profile", "version": VERSION, "notes": notes, "processes": processes}
    yield f'{{"underlay":{_dump(header)},\n"displayTimeUnit":"ns",'
    yield f'"baseTimeNanoseconds":{origin},"traceEvents":[\n'
    ids = TraceIds(timeline, {number for other in others for number in other.numbers})
    events = _events(timeline, ids, delay)
    separator = ""
    for source in events, *(map(_dump, other.events(ids, origin)) for other in others):
        while batch := list(islice(source, 10_000)):
            yield separator + ",\n".join(batch)
            separator = ",\n"
    yield "\n]}\n"


def _describe(recording: Recording, shift: int, spans: int) -> dict[str, Any]:
    return {
        **{name: getattr(recording, name) for name in FIELDS},
        "shift": shift,
        "spans": spans,
        "paths": [[key, *path] for key, path in recording.paths.items()],
        "lanes": [[key, *lane] for key, lane in recording.lanes.items()],
        "tallies": recording.tallies,
        "notes": recording.notes,
        "stacks": [[key, caller, *line] for key, (caller, line) in recording.stacks.items()],
        "samples": recording.samples,
    }


def _events(timeline: Timeline, ids: TraceIds, delay: int) -> Iterator[str]:
    for index, process in enumerate(timeline.processes):
        pid = ids.pids[index]
        yield _dump(metadata("process_name", pid, 0, name=process.label))
        yield _dump(metadata("process_sort_index", pid, 0, sort_index=index))
    names = [_dump(name) for name in timeline.names]
    for lane, tid in zip(timeline.lanes, ids.tids, strict=True):
        pid = ids.pids[lane.process]
        yield _dump(metadata("thread_name", pid, tid, name=lane.name))
        for index in lane.spans:
            failed, args = timeline.failed[index], timeline.args.get(index)
            flags = failed * FAILED | timeline.recursive[index] * RECURSIVE
            extra = ',"cat":"error","cname":"terrible"' if failed else ""
            if args:
                extra += f',"args":{_dump({key: _finite(value) for key, value in args.items()})}'
            yield (
                f'{{"ph":"X","name":{names[timeline.name[index]]},"pid":{pid},"tid":{tid},'
                f'"ts":{_microseconds(timeline.start[index] + delay)},'
                f'"dur":{_microseconds(timeline.duration[index])}{extra},"underlay":[{lane.process},'
                f"{lane.source},{timeline.path[index]},{timeline.self_time[index]},{flags}]}}"
            )
    for point in timeline.points:
        lane, value = timeline.lanes[point.lane], _finite(point.value)
        event: dict[str, Any] = {"name": point.name, "pid": ids.pids[lane.process]}
        event["tid"] = ids.tids[point.lane]
        # A plot has no place for NaN, so that shows as an instant, as a marker does.
        instant = point.kind == "marker" or isinstance(value, str)
        event |= {"ph": "i", "s": "t"} if instant else {"ph": "C"}
        event["args"] = {"color" if point.kind == "marker" else "value": value}
        event["underlay"] = [lane.process, lane.source, point.kind]
        yield f'{{"ts":{_microseconds(point.time + delay)},{_dump(event)[1:]}'


def _finite(value: Value) -> Value:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
