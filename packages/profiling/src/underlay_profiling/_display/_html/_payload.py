"""The timeline, packed for `data.js`: a line of JSON and then the columns, deflated, in base64.

Base64 has no character that HTML gives a meaning to, so no name can end its element.
"""

import base64
import json
import math
import sys
import zlib
from array import array
from collections.abc import Iterator
from typing import Any

from ..._analysis._model import Timeline, Value
from .._text import printable_name

_COLUMNS = ("start", "duration", "self_time", "name", "depth", "failed")


def _planes(column: "array[int]") -> Iterator[bytes]:
    """Yield every value's lowest byte, then every next byte: the high ones deflate to nothing."""
    data, size = column.tobytes(), column.itemsize
    for byte in range(size) if sys.byteorder == "little" else reversed(range(size)):
        yield data[byte::size]


def _plottable(value: Value) -> Value:
    # JSON has no such numbers, and JavaScript's `Number` reads these spellings.
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def _points(timeline: Timeline) -> dict[str, list[Any]]:
    counters: dict[tuple[int, str], dict[str, Any]] = {}
    markers = []
    for point in timeline.points:
        process = timeline.lanes[point.lane].process
        where = {"process": process, "name": printable_name(point.name)}
        if point.kind == "marker":
            markers.append({**where, "time": point.time, "color": str(point.value)})
            continue
        series = counters.setdefault((process, point.name), {**where, "times": [], "values": []})
        series["times"].append(point.time)
        series["values"].append(_plottable(point.value))
    return {"counters": list(counters.values()), "markers": markers}


def payload(timeline: Timeline, hues: dict[str, int]) -> str:
    """Return all that the page draws, as text that is safe inside any element."""
    columns = {name: getattr(timeline, name) for name in _COLUMNS}
    head = {
        "end": timeline.end,
        "count": len(timeline.start),
        "columns": [(name, column.itemsize) for name, column in columns.items()],
        "names": [printable_name(name) for name in timeline.names],
        "hues": [hues.get(name, 250) for name in timeline.names],
        "processes": [
            {"label": process.label, "pid": process.recording.pid, "host": process.recording.host}
            for process in timeline.processes
        ],
        "lanes": [
            {
                "process": lane.process,
                "kind": lane.kind,
                "name": printable_name(lane.name),
                "first": lane.spans.start,
                "stop": lane.spans.stop,
                "levels": lane.levels,
            }
            for lane in timeline.lanes
        ],
        # As text, since JavaScript would round a large integer.
        "args": {
            index: [f"{key}={value}" for key, value in args.items()]
            for index, args in timeline.args.items()
        },
        **_points(timeline),
    }
    packer = zlib.compressobj(level=1)
    parts = [packer.compress(json.dumps(head, separators=(",", ":")).encode() + b"\n")]
    parts += (packer.compress(plane) for column in columns.values() for plane in _planes(column))
    return base64.b64encode(b"".join([*parts, packer.flush()])).decode()
