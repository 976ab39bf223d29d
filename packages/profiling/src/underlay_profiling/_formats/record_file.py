"""Reading record files, which may be growing, cut short or damaged."""

import functools
import json
import os
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from .._recording import layout
from .._recording.layout import CHUNK_HEADER, FILE_HEADER
from .._recording.storage import Storage
from . import model
from .columns import void_damaged
from .model import Details, Line, Point, ProfileFileError, Recording, Sample, State, Tally, Value


def read_files(paths: Iterable[Path]) -> tuple[list[Recording], list[str]]:
    """The recordings that can be read, and a note on each file that cannot."""
    recordings, notes = [], []
    for path in paths:
        try:
            recordings.append(read_file(path))
        except ProfileFileError as error:
            notes.append(str(error))
        except OSError as error:
            notes.append(f"{path} cannot be read: {error.strerror}")
    return recordings, notes


def read_file(path: Path) -> Recording:
    with open(path, "rb", buffering=0) as file:

        def read(offset: int, size: int) -> memoryview:
            size = max(min(size, os.fstat(file.fileno()).st_size - offset), 0)
            buffer = bytearray(size)
            file.seek(offset)
            return memoryview(buffer)[: file.readinto(buffer)]

        return _Reader(str(path), read).recording()


def read_memory(storage: Storage) -> Recording:
    """Shares the writer's memory: what it has committed never changes, tallies apart."""

    def read(offset: int, size: int) -> memoryview:
        start = offset if offset in storage.blocks else offset - CHUNK_HEADER.size
        return memoryview(storage.blocks[start])[offset - start :][:size]

    return _Reader("this process's profile", read).recording()


class _Reader:
    def __init__(self, source: str, read: Callable[[int, int], memoryview]) -> None:
        self._source, self._read = source, read
        self._damaged = 0
        self._cut_short = False

    def recording(self) -> Recording:
        recording = self._header()
        # Names come last: a writer defines each before it uses it, so ours are then complete.
        recording.spans = self._records(layout.SPANS, layout.SPAN)
        details = self._records(layout.DETAILS, layout.DETAIL)
        self._damaged += sum(map(void_damaged, recording.spans + details))
        tallies = map(Tally._make, self._rows(layout.TALLIES, layout.TALLY))
        recording.tallies = [tally for tally in tallies if tally.calls]
        recording.samples = list(map(Sample._make, self._rows(layout.SAMPLES, layout.SAMPLE)))
        for chunk in map(bytes, self._chunks(layout.STATE)):
            size = layout.STATE_HEADER.size
            if len(chunk) > size and not len(chunk) % layout.OPEN_SPAN.size:
                spans = sorted(row for row in layout.OPEN_SPAN.iter_unpack(chunk[size:]) if row[1])
                recording.state = State._make((*layout.STATE_HEADER.unpack_from(chunk), spans))
        strings = self._definitions(recording)
        self._damaged += recording.drop_invalid()
        recording.read_details = functools.partial(_details, details, strings, recording.lanes)
        if self._damaged or self._cut_short:
            lost = f"{self._damaged:,} records were unreadable" if self._damaged else ""
            cut = "its end is missing" if self._cut_short else ""
            what = " and ".join(filter(None, (lost, cut)))
            recording.notes.append(f"{self._source} is damaged: {what}. The rest is shown.")
        return recording

    def _header(self) -> Recording:
        head = bytes(self._read(0, 1 << 16))
        if not head:
            raise ProfileFileError(f"{self._source} is empty")
        if not head.startswith(layout.MAGIC) or len(head) < FILE_HEADER.size:
            raise ProfileFileError(f"{self._source} is not a record file, or its start is damaged")
        _, version, _, end, covered, paused, dropped, lost = FILE_HEADER.unpack_from(head)
        model.check_version(version, self._source)
        line = head[FILE_HEADER.size :].partition(b"\n")[0]
        fields = _decode(line)
        if not isinstance(fields, dict):
            raise ProfileFileError(f"{self._source} is damaged: it does not say whose it is")
        self._first_chunk = fields.get("first_chunk")
        times = {"end": end, "covered": covered, "paused": paused}
        recording = model.new_recording(fields | times, self._source)
        who = f"Process {recording.pid}"
        if dropped > 0:
            recording.notes.append(
                f"{who} passed its limit, and left out {dropped:,} arguments, counters or markers."
            )
        if lost > 0:
            recording.notes.append(f"{who} could not extend its file, and lost {lost:,} records.")
        return recording

    def _records(self, kind: int, row: struct.Struct) -> list[memoryview]:
        return [chunk[: len(chunk) // row.size * row.size] for chunk in self._chunks(kind)]

    def _rows(self, kind: int, row: struct.Struct) -> Iterator[tuple[int, ...]]:
        for chunk in self._records(kind, row):
            yield from row.iter_unpack(bytes(chunk))

    def _chunks(self, wanted: int) -> Iterator[memoryview]:
        offset = self._first_chunk if isinstance(self._first_chunk, int) else 4096
        length = FILE_HEADER.unpack(self._read(0, FILE_HEADER.size))[2]
        self._cut_short |= length < offset
        while offset < length:
            head = self._read(offset, CHUNK_HEADER.size)
            whole = len(head) == CHUNK_HEADER.size
            kind, size, used, unused = CHUNK_HEADER.unpack(head) if whole else (0, 0, 0, 0)
            if (
                not layout.SPANS <= kind <= layout.STATE
                or size % 4096
                or used ^ unused != 0xFFFFFFFF
                or used + CHUNK_HEADER.size > size
            ):
                self._cut_short = True
                return
            if kind == wanted and used:
                chunk = self._read(offset + CHUNK_HEADER.size, used)
                self._cut_short |= len(chunk) < used
                yield chunk
            offset += size
        self._cut_short |= offset > length

    def _definitions(self, recording: Recording) -> dict[int, str]:
        strings, files = {}, {}
        for chunk in self._chunks(layout.TEXT):
            for line in bytes(chunk).splitlines():
                match _decode(line):
                    case ["path", int(key), int(parent), str(name)]:
                        recording.paths[key] = parent, name
                    case ["lane", int(key), kind, str(name)]:
                        recording.lanes[key] = kind, name
                    case ["string", int(key), str(text)]:
                        strings[key] = text
                    case ["file", int(key), str(file), bool(library)]:
                        files[key] = file, library
                    case ["stack", int(key), int(caller), str(name), int(file_id), int(number)]:
                        file, library = files.get(file_id, ("?", True))
                        recording.stacks[key] = caller, Line(name, file, number, library)
                    case ["process", dict(fields)]:
                        if recording.loader:  # Its name says the most, and stays.
                            fields.pop("name", None)
                        for name in "name", "parent_pid", "child", "loader", "rank", "world_size":
                            if type(fields.get(name, ...)) in model.FIELDS[name]:
                                setattr(recording, name, fields[name])
                    case ["note", str(text)]:
                        recording.notes.append(text)
                    case _:
                        self._damaged += 1
        return strings


def _decode(line: bytes) -> Any:
    check, _, text = line.partition(b" ")
    try:
        return json.loads(text) if check == b"%08x" % zlib.crc32(text) else None
    except (ValueError, RecursionError):
        return None


def _details(chunks: list[memoryview], strings: dict[int, str], lanes: dict[int, Any]) -> Details:
    details = Details({}, [])
    for chunk in chunks:
        for at, bits, name, kind, lane, value_type, _ in layout.DETAIL.iter_unpack(chunk):
            if name not in strings or lane not in lanes:
                continue
            value = _value(value_type, bits, strings)
            if kind == layout.ARGUMENT:
                details.args.setdefault(at, {})[strings[name]] = value
            elif kind == layout.COUNTER and isinstance(value, float):
                details.points.append(Point("counter", strings[name], at, lane, value))
            elif kind == layout.MARKER:
                details.points.append(Point("marker", strings[name], at, lane, value))
    return details


def _value(value_type: int, bits: int, strings: dict[int, str]) -> Value:
    if value_type == layout.INT:
        return bits
    if value_type == layout.FLOAT:
        return float(struct.unpack("<d", struct.pack("<q", bits))[0])
    if value_type == layout.STRING:
        return strings.get(bits)
    return bool(bits) if value_type == layout.BOOL else None
