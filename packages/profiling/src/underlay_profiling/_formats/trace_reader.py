"""Reading back a Chrome trace that we wrote."""

import json
import struct
from array import array
from collections import defaultdict
from contextlib import suppress
from typing import Any

from .._recording.layout import SPAN
from .model import Details, Line, Point, Recording, Sample, Tally, Value
from .validation import TIME_LIMIT, ProfileFileError, check_version, drop_invalid, new_recording


def read_trace(text: str, source: str) -> tuple[list[Recording], list[str]]:
    """Its recordings and notes. Of a file that breaks off, all that comes before the break."""
    collector = _Collector()
    problem = None
    try:
        json.loads(text, object_hook=collector.take)
    except (ValueError, RecursionError) as error:
        problem = str(error)
    if collector.header is None:
        cause = f"it is not JSON, or its start is damaged ({problem})" if problem else ""
        raise ProfileFileError(
            f"{source} is not a profile that underlay saved: "
            + (cause or "another tool's trace can only be merged, with report.save(merge=...)")
        )
    check_version(collector.header["version"], source)
    try:
        recordings, missing = collector.recordings(source)
        notes = [str(note) for note in collector.header["notes"]]
    except (KeyError, TypeError, ValueError, OverflowError, struct.error) as error:
        if isinstance(error, ProfileFileError):
            raise
        raise ProfileFileError(f"{source} is damaged: its list of processes is wrong") from error
    if problem or missing or collector.unreadable:
        cause = f" ({problem})" if problem else ""
        notes.append(f"{source} is damaged{cause}, and lacks {missing:,} spans. The rest is shown.")
    return recordings, notes


class _Process:
    def __init__(self) -> None:
        self.spans = bytearray()
        self.args: dict[int, dict[str, Value]] = {}
        self.points: list[Point] = []


class _Collector:
    """Packs each event as the parser finishes it, so a long trace is never a tree of objects."""

    def __init__(self) -> None:
        self.header: dict[str, Any] | None = None
        self.unreadable = 0
        self._processes: defaultdict[int, _Process] = defaultdict(_Process)

    def take(self, item: dict[str, Any]) -> object:
        # A span's arguments are never lists, so they cannot be mistaken for any of these.
        if type(item.get("underlay")) is list:
            self.unreadable += 1
            with suppress(KeyError, TypeError, ValueError, OverflowError, struct.error):
                self._take_event(item)
                self.unreadable -= 1
            return None
        if item.get("format") == "profile" and type(item.get("processes")) is list:
            self.header = {"version": None, **item}
        return item

    def _take_event(self, event: dict[str, Any]) -> None:
        index, lane, *rest = event["underlay"]
        process, time, args = self._processes[index], round(event["ts"] * 1000), event.get("args")
        if abs(time) >= TIME_LIMIT or type(lane) is not int:
            raise ValueError
        if args and (type(args) is not dict or {list, dict} & set(map(type, args.values()))):
            raise ValueError
        if rest == ["counter"]:
            value = float(event["args"]["value"])
            process.points.append(Point("counter", str(event["name"]), time, lane, value))
        elif rest == ["marker"]:
            color = event["args"]["color"]
            process.points.append(Point("marker", str(event["name"]), time, lane, color))
        else:
            path, self_time, flags = rest
            record = SPAN.pack(time, round(event["dur"] * 1000), self_time, path, lane, flags, 0)
            if args:
                process.args[len(process.spans) // SPAN.size] = args
            process.spans += record

    def recordings(self, source: str) -> tuple[list[Recording], int]:
        """And how many spans are missing."""
        assert self.header is not None
        recordings, missing = [], 0
        for index, fields in enumerate(self.header["processes"]):
            recording = new_recording(dict(fields), source)
            recording.paths = {int(k): (int(up), str(name)) for k, up, name in fields["paths"]}
            recording.lanes = {int(key): (kind, str(name)) for key, kind, name in fields["lanes"]}
            recording.tallies = [Tally._make(map(int, row)) for row in fields["tallies"]]
            recording.notes = [str(note) for note in fields["notes"]]
            recording.samples = [Sample._make(map(int, row)) for row in fields.get("samples", ())]
            for key, caller, function, file, number, library in fields.get("stacks", ()):
                line = Line(str(function), str(file), int(number), bool(library))
                recording.stacks[int(key)] = int(caller), line
            process = self._processes.pop(index, _Process())
            _restore(recording, process, int(fields["shift"]))
            found = len(process.spans) // SPAN.size - drop_invalid(recording)
            missing += max(int(fields["spans"]) - found, 0)
            recordings.append(recording)
        return recordings, missing


def _restore(recording: Recording, process: _Process, shift: int) -> None:
    """Put the spans back in the order that they ended, on their process's own clock."""
    if abs(shift) >= TIME_LIMIT:
        raise ValueError
    words = memoryview(process.spans).cast("q")
    ends = list(map(int.__add__, words[::4], words[1::4]))
    order = array("q", sorted(range(len(ends)), key=ends.__getitem__))
    spans = memoryview(bytearray(len(process.spans)))
    for field, offset in enumerate((shift, 0, 0, 0)):
        spans.cast("q")[field::4] = array("q", (words[4 * old + field] - offset for old in order))
    recording.spans = [spans]

    def read_details() -> Details:
        args = {new: process_args[old] for new, old in enumerate(order) if old in process_args}
        known = [point for point in points if point.lane in recording.lanes]
        return Details(args, [point._replace(time=point.time - shift) for point in known])

    process_args, points = process.args, process.points
    recording.read_details = read_details
