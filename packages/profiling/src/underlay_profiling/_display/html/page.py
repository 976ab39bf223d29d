"""The page: its tables, styles and scripts, and the data that the scripts draw."""

import base64
import hashlib
import json
import math
import string
import sys
import zlib
from array import array
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib import resources
from typing import Any

from ..._analysis.findings import find_findings, straggler_notes
from ..._analysis.profile import Profile
from ..._analysis.sections import full_paths
from ..._analysis.text import printable_name
from ..._formats.model import Value
from ..._formats.timeline import Timeline
from ..._recording.layout import FREE_HEAP
from .overview import findings_html, flame_data, memory_html
from .tables import Index, notes_html, tables_html, time_text

# They share one scope, and each uses only those before it.
_SCRIPTS = "format", "data", "tracks", "paint", "details", "timeline", "table", "flame", "main"
_COLUMNS = "start", "duration", "self_time", "name", "depth", "failed", "path"


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _facts(profile: Profile) -> str:
    def counted(number: int, one: str, many: str) -> tuple[str, str]:
        return f"{number:,}", one if number == 1 else many

    stats = profile.stats.values()
    facts = [
        (time_text(profile.timeline.end / 1e9), "recorded"),
        counted(sum(each.count for each in stats), "span", "spans"),
        counted(len(profile.timeline.processes), "process", "processes"),
    ]
    if errors := sum(each.errors for each in stats):
        facts.append(counted(errors, "error", "errors"))
    return "".join(f"<li><b>{figure}</b> {what}</li>" for figure, what in facts)


def _notes(profile: Profile) -> str:
    return notes_html(straggler_notes(profile, find_findings(profile)) + profile.notes)


def render(profile: Profile) -> str:
    """Return the report as a whole page, which loads nothing else."""
    index = Index(profile)
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    started = datetime.fromtimestamp(profile.timeline.origin / 1e9, UTC)
    return string.Template(_asset("page.html")).substitute(
        started=f"{started:%Y-%m-%d %H:%M:%S} UTC" if profile.recordings else "",
        style=_asset("page.css") + _asset("tables.css"),
        facts=_facts(profile),
        notes=_notes(profile),
        tables=tables_html(profile, index, most_rows=5000),
        findings=findings_html(profile),
        memory=memory_html(profile),
        payload=payload(profile, index),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def table(profile: Profile) -> str:
    """Return the report's tables, with no script, in the colours of the page around them."""
    tables = tables_html(profile, Index(profile), most_rows=500)
    style = f"<style>{_asset('tables.css')}</style>"
    # The other classes keep a notebook from typesetting what lies between dollar signs.
    classes = "underlay-profile tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}">{style}{findings_html(profile)}{tables}{_notes(profile)}</div>'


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
    for point in (each for each in timeline.points if each.name != FREE_HEAP):
        process = timeline.lanes[point.lane].process
        where = {"process": process, "name": printable_name(point.name)}
        if point.kind == "marker":
            markers.append({**where, "time": point.time, "color": str(point.value)})
            continue
        series = counters.setdefault((process, point.name), {**where, "times": [], "values": []})
        series["times"].append(point.time)
        series["values"].append(_plottable(point.value))
    return {"counters": list(counters.values()), "markers": markers}


def payload(profile: Profile, index: Index) -> str:
    """Return all that the page draws, as text that is safe inside any element."""
    timeline = profile.timeline
    columns = {name: getattr(timeline, name) for name in _COLUMNS}
    head = {
        "end": timeline.end,
        "count": len(timeline.start),
        "columns": [(name, column.itemsize) for name, column in columns.items()],
        "names": [printable_name(name) for name in timeline.names],
        "colors": [index.colors.get(name, (250, 0)) for name in timeline.names],
        "flame": flame_data(profile),
        "processes": [
            {
                "label": process.label,
                "pid": process.pid,
                "host": process.host,
                "rank": process.rank,
                "worker": process.worker,
                "rows": {key: index.paths[path] for key, path in full_paths(process).items()},
            }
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
            place: [f"{key}={value}" for key, value in args.items()]
            for place, args in timeline.args.items()
        },
        **_points(timeline),
    }
    packer = zlib.compressobj(level=1)
    parts = [packer.compress(json.dumps(head, separators=(",", ":")).encode() + b"\n")]
    parts += (packer.compress(plane) for column in columns.values() for plane in _planes(column))
    return base64.b64encode(b"".join([*parts, packer.flush()])).decode()
