"""Aligning the clocks of hosts, by the collectives that all ranks leave at the same moment."""

import re
from typing import NamedTuple

from .._formats.model import Recording
from .statistics import calls_of

NAMED_AS_COLLECTIVE = re.compile(
    r"all[-_ ]?(reduce|gather|to[-_ ]?all)|reduce[-_ ]?scatter|barrier", re.IGNORECASE
)

_FEWEST_CALLS = 3
_WORST_SCATTER = 2_000_000  # nanoseconds


class Alignment(NamedTuple):
    corrections: dict[str, int]  # the nanoseconds to add to each host's clock
    notes: list[str]


def median(values: list[int]) -> int:
    return sorted(values)[len(values) // 2]


def align(recordings: list[Recording]) -> Alignment:
    hosts = list(dict.fromkeys(each.host for each in recordings))
    if len(hosts) < 2:
        return Alignment({}, [])
    leaders: dict[str, Recording] = {}
    for each in recordings:
        if each.rank is not None and not each.worker:
            leaders.setdefault(each.host, each)
    home = next(iter(leaders), hosts[0])
    paths = leaders[home].paths.values() if leaders else ()
    names = sorted({name for _, name in paths if NAMED_AS_COLLECTIVE.search(name)})
    reference = {name: _ends(leaders[home], name) for name in names}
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


def _ends(recording: Recording, name: str) -> list[int]:
    return calls_of(recording, name, recording.epoch_offset)[1]


def _fit(leader: Recording, reference: dict[str, list[int]]) -> tuple[int, int, str] | None:
    """The scatter, the offset and the name, for the collective whose ends agree best."""
    fits = []
    for name, theirs in reference.items():
        ours = _ends(leader, name)
        # With unequal counts, as when one rank began late, we cannot tell which call is which.
        if len(ours) == len(theirs) >= _FEWEST_CALLS:
            gaps = [there - here for here, there in zip(ours, theirs, strict=True)]
            offset = median(gaps)
            scatter = sorted(abs(gap - offset) for gap in gaps)[len(gaps) * 3 // 4]
            fits.append((scatter, offset, name))
    return min(fits) if fits and min(fits)[0] <= _WORST_SCATTER else None


def _some(hosts: list[str]) -> str:
    return ", ".join(hosts[:4]) + (f" and {len(hosts) - 4} more hosts" if len(hosts) > 4 else "")
