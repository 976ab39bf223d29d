"""Finding the ranks that the others wait for.

A slow rank is last into each collective, so it has the *shortest* wait there. What it saves in
waiting, it has spent in some other span.
"""

from collections import Counter
from dataclasses import dataclass

from .._libraries.names import COLLECTIVE as AUTOMATIC_COLLECTIVE
from .clocks import COLLECTIVE, calls_of, median
from .profile import Profile
from .sections import NO_SPAN, Section
from .text import format_seconds

# A wait of less than this share of a rank's time is noise.
_LEAST_SHARE = 0.05
# How many spans, and how many calls of each, are examined for behaving like a collective.
_MOST_SUSPECTS, _MOST_CALLS = 8, 1000


@dataclass(frozen=True, slots=True)
class Straggler:
    """A rank that loses time in `span`, for which others wait `seconds` in all in `collective`.

    >>> print(Straggler(rank=2, span="load", seconds=1.5, collective="all_reduce"))
    rank 2 loses time in 'load', and others wait 1.50 s for it in 'all_reduce'
    """

    rank: int
    span: str
    seconds: float
    collective: str

    def __str__(self) -> str:
        return (
            f"rank {self.rank} loses time in {self.span!r}, and others wait "
            f"{format_seconds(self.seconds)} for it in {self.collective!r}"
        )


def find_stragglers(profile: Profile) -> tuple[list[Straggler], str | None]:
    """The stragglers, worst first, and the reason if the profile cannot tell."""
    ranks = {s.rank: s for s in profile.sections if s.rank is not None and not s.workers}
    if len(ranks) < 2:
        if any((each.world_size or 1) > 1 for each in profile.recordings):
            return [], (
                "this report has only one rank; give every rank's session the same directory, "
                "and read it with load_report(directory)"
            )
        return [], None
    # Automatic spans name the collectives, and tell the steady part of the run from its start.
    windows = {w.recording.rank: w for w in profile.windows if w.recording.rank is not None}
    names = {name for window in windows.values() for name in window.by_name}
    collectives = sorted(name for name in names if name.startswith(AUTOMATIC_COLLECTIVE))
    if collectives and len(windows) > 1:
        times = {rank: window.by_name for rank, window in windows.items()}
        busy = {rank: float(window.wall) for rank, window in windows.items()}
    else:
        times = {rank: _self_times(section) for rank, section in ranks.items()}
        busy = {rank: (section.wall - section.uncovered) * 1e9 for rank, section in ranks.items()}
        collectives = _collectives(profile, ranks, times)
    if not collectives:
        return [], (
            "no span was found in which the ranks wait for each other; put one around the "
            "collective, and name it 'all_reduce' or 'barrier'"
        )
    waits = {rank: sum(times[rank][name] for name in collectives) for rank in times}
    patient = max(waits, key=waits.__getitem__)
    saved = {rank: waits[patient] - wait for rank, wait in waits.items()}
    least = max(max(saved.values()) / 2, busy[patient] * _LEAST_SHARE)
    slow = sorted((rank for rank in times if saved[rank] > least), key=lambda rank: -saved[rank])
    prompt = [rank for rank in times if rank not in slow]
    found = []
    for rank in slow:
        excess = {
            name: times[rank][name] - sum(times[other][name] for other in prompt) / len(prompt)
            for name in [*times[rank], *collectives]
        }
        cause = max((name for name in excess if name not in collectives), key=excess.__getitem__)
        waited = min(collectives, key=excess.__getitem__)
        found.append(Straggler(rank, cause, -sum(excess[n] for n in collectives) / 1e9, waited))
    return found, None


def _self_times(section: Section) -> Counter[str]:
    times = Counter({NO_SPAN: round(section.uncovered * 1e9)})
    for row in section.rows:
        times[row.path[-1]] += round(row.stats.self_time * 1e9)
    return times


def _collectives(
    profile: Profile, ranks: dict[int, Section], times: dict[int, Counter[str]]
) -> list[str]:
    """The spans of all ranks that are named as collectives are, or that behave as they do."""
    shared = sorted(set.intersection(*map(set, times.values())) - {NO_SPAN})
    spreads = {
        name: max(time[name] for time in times.values())
        - min(time[name] for time in times.values())
        for name in shared
    }
    suspects = sorted(shared, key=spreads.__getitem__, reverse=True)[:_MOST_SUSPECTS]
    return [
        name
        for name in shared
        if COLLECTIVE.search(name) or (name in suspects and _ends_together(profile, ranks, name))
    ]


def _ends_together(profile: Profile, ranks: dict[int, Section], name: str) -> bool:
    """Whether the ranks enter it apart and leave it together, as with DDP's backward pass."""
    starts, ends = [], []
    for section in ranks.values():
        recording = section.recordings[0]
        shift = profile.alignment.corrections.get(recording.host, 0)
        calls = calls_of(recording, name)
        starts.append([time + shift for time in calls.starts[:_MOST_CALLS]])
        ends.append([time + shift for time in calls.ends[:_MOST_CALLS]])
    if not all(starts):
        return False
    entering, leaving = (
        median([max(call) - min(call) for call in zip(*times, strict=False)])
        for times in (starts, ends)
    )
    return leaving < entering / 2
