"""Aligning the clocks of hosts, by the collectives that all ranks leave at the same moment."""

import re
from typing import NamedTuple

from .._formats.model import Recording
from .statistics import Groups

COLLECTIVE = re.compile(r"all[-_ ]?(reduce|gather|to[-_ ]?all)|reduce[-_ ]?scatter|barrier", re.I)

_FEWEST_CALLS = 3
_WORST_SCATTER = 2_000_000  # nanoseconds


class Alignment(NamedTuple):
    corrections: dict[str, int]  # the nanoseconds to add to each host's clock
    notes: list[str]


class Calls(NamedTuple):
    """The retained spans of one name in one process, in nanoseconds since 1970 by its host."""

    starts: list[int]
    ends: list[int]


def calls_of(recording: Recording, name: str) -> Calls:
    keys = {key: name for key, (_, found) in recording.paths.items() if found == name}
    groups = Groups({recording: keys})
    starts = [time + recording.epoch_offset for time in groups.column(starts=True).get(name, ())]
    durations = groups.column().get(name, ())
    return Calls(starts, [start + time for start, time in zip(starts, durations, strict=True)])


def median(values: list[int]) -> int:
    return sorted(values)[len(values) // 2]


def align(recordings: list[Recording], workers: set[Recording]) -> Alignment:
    hosts = list(dict.fromkeys(each.host for each in recordings))
    leaders: dict[str, Recording] = {}
    for each in recordings:
        if each.rank is not None and each not in workers:
            leaders.setdefault(each.host, each)
    if len(hosts) < 2:
        return Alignment({}, [])
    home = next(iter(leaders), hosts[0])
    paths = leaders[home].paths.values() if leaders else ()
    names = sorted({name for _, name in paths if COLLECTIVE.search(name)})
    reference = {name: calls_of(leaders[home], name).ends for name in names}
    fits = {
        host: fit
        for host, leader in leaders.items()
        if host != home and (fit := _fit(leader, reference))
    }
    notes = []
    if fits:
        scatter, _, name = max(fits.values())
        notes.append(
            f"The clocks of {_some(list(fits))} are aligned with {home}'s by the ends of {name!r}, "
            f"to about {max(scatter / 1e6, 0.1):.1f} ms."
        )
    if adrift := [host for host in hosts if host != home and host not in fits]:
        notes.append(
            f"The clocks of {_some(adrift)} are not aligned with {home}'s, so the timeline trusts "
            "each host's own. A span named 'barrier' or 'all_reduce' around that call aligns them."
        )
    return Alignment({host: offset for host, (_, offset, _) in fits.items()}, notes)


def _fit(leader: Recording, reference: dict[str, list[int]]) -> tuple[int, int, str] | None:
    """The scatter, the offset and the name, for the collective whose ends agree best."""
    fits = []
    for name, theirs in reference.items():
        ours = calls_of(leader, name).ends
        # With unequal counts, as when one rank began late, we cannot tell which call is which.
        if len(ours) == len(theirs) >= _FEWEST_CALLS:
            gaps = [there - here for here, there in zip(ours, theirs, strict=True)]
            offset = median(gaps)
            scatter = sorted(abs(gap - offset) for gap in gaps)[len(gaps) * 3 // 4]
            fits.append((scatter, offset, name))
    return min(fits) if fits and min(fits)[0] <= _WORST_SCATTER else None


def _some(hosts: list[str]) -> str:
    return ", ".join(hosts[:4]) + (f" and {len(hosts) - 4} more hosts" if len(hosts) > 4 else "")
