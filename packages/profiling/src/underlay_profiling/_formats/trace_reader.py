"""Reading back a Chrome trace that we wrote."""

import json
import struct
from array import array
from collections import defaultdict
from typing import Any

from .._recording.layout import SPAN
from . import model
from .model import TIME_LIMIT, Details, Line, Point, ProfileFileError, Recording, Sample, Tally

_DAMAGE = KeyError, TypeError, ValueError, OverflowError, struct.error


def read_trace(text: str, source: str) -> tuple[list[Recording], list[str]]:
    """Its recordings and notes. Of a file that breaks off, all that comes before the break."""
    header: dict[str, Any] = {}
    events: defaultdict[int, _Events] = defaultdict(_Events)
    cause, unreadable = "", False

    def take(item: dict[str, Any]) -> object:
        """Pack each event as the parser finishes it, so a long trace is never a tree of objects."""
        nonlocal header, unreadable
        # A span's arguments are never lists, so they cannot be mistaken for any of these.
        if type(item.get("underlay")) is list:
            try:
                index, *fields = item["underlay"]
                events[index].add(item, fields)
            except _DAMAGE:
                unreadable = True
            return None
        if item.get("format") == "profile" and type(item.get("processes")) is list:
            header = item
        return item

    try:
        json.loads(text, object_hook=take)
    except (ValueError, RecursionError) as error:
        cause = f" ({error})"
    if not header:
        broken = f"it is not JSON, or its start is damaged{cause}"
        foreign = "another tool's trace can only be merged, with report.save(merge=...)"
        why = broken if cause else foreign
        raise ProfileFileError(f"{source} is not a profile that underlay saved: {why}")
    model.check_version(header.get("version"), source)
    recordings, missing = [], 0
    try:
        for index, fields in enumerate(header["processes"]):
            recordings.append(recording := _recording(dict(fields), source))
            found = events.pop(index, _Events()).restore(recording, int(fields["shift"]))
            missing += max(int(fields["spans"]) - found, 0)
        notes = [str(note) for note in header["notes"]]
    except ProfileFileError:
        raise
    except _DAMAGE as error:
        raise ProfileFileError(f"{source} is damaged: its list of processes is wrong") from error
    if cause or missing or unreadable:
        notes.append(f"{source} is damaged{cause}, and lacks {missing:,} spans. The rest is shown.")
    return recordings, notes


def _recording(fields: dict[str, Any], source: str) -> Recording:
    recording = model.new_recording(fields, source)
    recording.paths = {int(key): (int(up), str(name)) for key, up, name in fields["paths"]}
    recording.lanes = {int(key): (kind, str(name)) for key, kind, name in fields["lanes"]}
    recording.tallies = [Tally._make(map(int, row)) for row in fields["tallies"]]
    recording.notes = [str(note) for note in fields["notes"]]
    recording.samples = [Sample._make(map(int, row)) for row in fields.get("samples", ())]
    for key, caller, function, file, number, library in fields.get("stacks", ()):
        line = Line(str(function), str(file), int(number), bool(library))
        recording.stacks[int(key)] = int(caller), line
    return recording


class _Events:
    """Those of one process, in the trace's order and on its clock."""

    def __init__(self) -> None:
        self.spans, self.details = bytearray(), Details({}, [])

    def add(self, event: dict[str, Any], fields: list[Any]) -> None:
        lane, *rest = fields
        time, args = round(event["ts"] * 1000), event.get("args")
        if abs(time) >= TIME_LIMIT or type(lane) is not int:
            raise ValueError
        if args and (type(args) is not dict or {list, dict} & set(map(type, args.values()))):
            raise ValueError
        if rest in (["counter"], ["marker"]):
            value = float(event["args"]["value"]) if rest == ["counter"] else event["args"]["color"]
            self.details.points.append(Point(rest[0], str(event["name"]), time, lane, value))
        else:
            path, self_time, flags = rest
            record = SPAN.pack(time, round(event["dur"] * 1000), self_time, path, lane, flags, 0)
            if args:
                self.details.args[len(self.spans) // SPAN.size] = args
            self.spans += record

    def restore(self, recording: Recording, shift: int) -> int:
        """Put them in the order that they ended, on its own clock. Returns the number of spans."""
        if abs(shift) >= TIME_LIMIT:
            raise ValueError
        words, (args, points) = memoryview(self.spans).cast("q"), self.details
        ends = list(map(int.__add__, words[::4], words[1::4]))
        order = array("q", sorted(range(len(ends)), key=ends.__getitem__))
        spans = memoryview(bytearray(len(self.spans)))
        for word, offset in enumerate((shift, 0, 0, 0)):
            spans.cast("q")[word::4] = array("q", (words[4 * old + word] - offset for old in order))
        recording.spans = [spans]
        recording.read_details = lambda: Details(
            {new: args[old] for new, old in enumerate(order) if old in args},
            [p._replace(time=p.time - shift) for p in points if p.lane in recording.lanes],
        )
        return len(order) - recording.drop_invalid()
