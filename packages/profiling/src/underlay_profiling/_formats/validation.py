"""Checking what was read from a file, so that the code after it can trust a `Recording`."""

from collections.abc import Mapping
from typing import Any, get_args

from .._recording.layout import ID_COUNT, VERSION
from .columns import void_invalid
from .model import LaneKind, Line, Recording

TIME_LIMIT = 2**61

FIELDS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(["pid", "parent_pid", "epoch_offset", "start", "end"], (int,)),
    **dict.fromkeys(["paused", "covered", "birth"], (int,)),
    **dict.fromkeys(["host", "name"], (str,)),
    **dict.fromkeys(["rank", "world_size"], (int, type(None))),
    **dict.fromkeys(["child", "loader", "automatic"], (bool,)),
}


class ProfileFileError(ValueError):
    """A file is not a profile, is from a later version, or is too damaged to read.

    >>> _ = open("notes.json", "w").write("[]")
    >>> load_report("notes.json")
    Traceback (most recent call last):
    underlay_profiling.ProfileFileError: notes.json is not a profile that ...
    """

    __module__ = "underlay_profiling"


def check_version(version: object, source: str) -> None:
    if version not in range(1, VERSION + 1):
        raise ProfileFileError(
            f"{source} has format version {version!r}, but this release reads up to {VERSION}; "
            "upgrade underlay-profiling, unless the file is damaged"
        )


def new_recording(fields: Mapping[str, Any], source: str) -> Recording:
    fields = {"automatic": False, "birth": 0, **fields}  # which version 1 lacks
    for name, types in FIELDS.items():
        if type(fields.get(name, ...)) not in types:
            raise ProfileFileError(f"{source} is damaged: a process's {name} is missing or wrong")
    recording = Recording(**{name: fields[name] for name in FIELDS})
    times = recording.start, recording.end, recording.paused, recording.covered
    if max(map(abs, times)) >= TIME_LIMIT or abs(recording.epoch_offset) >= 2 * TIME_LIMIT:
        raise ProfileFileError(f"{source} is damaged: a process's times are impossible")
    recording.paused, recording.covered = max(recording.paused, 0), max(recording.covered, 0)
    return recording


def drop_invalid(recording: Recording) -> int:
    """Drop whatever refers to something unknown or is impossible, and return how many records."""
    has_path, has_lane = bytearray(ID_COUNT), bytearray(ID_COUNT)
    paths = {}
    for key, (parent, name) in sorted(recording.paths.items()):
        if 0 < key < ID_COUNT:
            paths[key] = parent if parent in paths else 0, name
            has_path[key] = True
    recording.paths = paths
    for key, (kind, _) in list(recording.lanes.items()):
        if 0 <= key < ID_COUNT and kind in get_args(LaneKind):
            has_lane[key] = True
        else:
            del recording.lanes[key]
    stacks: dict[int, tuple[int, Line]] = {}
    for key, (caller, line) in sorted(recording.stacks.items()):
        if key > 0:
            stacks[key] = caller if caller in stacks else 0, line
    recording.stacks = stacks
    count = len(recording.tallies) + len(recording.samples)
    recording.samples = [
        sample
        for sample in recording.samples
        if (not sample.path or sample.path in paths)
        and (not sample.stack or sample.stack in stacks)
        and 0 <= sample.time < TIME_LIMIT
        and abs(sample.growth) < TIME_LIMIT
    ]
    recording.tallies = [
        tally
        for tally in recording.tallies
        if tally.path in paths
        and min(tally) >= 0
        and 0 < tally.calls < TIME_LIMIT
        and tally.shortest <= tally.longest < TIME_LIMIT
    ]
    voided = sum(void_invalid(chunk, has_path, has_lane) for chunk in recording.spans)
    return voided + count - len(recording.tallies) - len(recording.samples)
