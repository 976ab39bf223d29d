"""Finding the ranks that the others wait for.

A slow rank is last into each collective, so it has the *shortest* wait there. What it saves in
waiting, it has spent in some other span.
"""

from collections import Counter
from dataclasses import dataclass

from .._formats.model import Recording
from .._libraries.names import COLLECTIVE
from .clocks import NAMED_AS_COLLECTIVE, median
from .profile import Profile
from .sections import NO_SPAN, Section
from .statistics import calls_of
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
    collectives = sorted(name for name in names if name.startswith(COLLECTIVE))
    if collectives and len(windows) > 1:
        times = {rank: window.by_name for rank, window in windows.items()}
        busy = {rank: float(window.wall) for rank, window in windows.items()}
    else:
        times = {rank: _self_times(section) for rank, section in ranks.items()}
        busy = {rank: (s.wall - s.idle.stats.total) * 1e9 for rank, s in ranks.items()}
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
    times: Counter[str] = Counter()
    for row in section.idle, *section.rows:
        times[row.path[-1]] += round(row.stats.self_time * 1e9)
    return times


def _collectives(
    profile: Profile, ranks: dict[int, Section], times: dict[int, Counter[str]]
) -> list[str]:
    """The spans of all ranks that are named as collectives are, or that behave as they do."""
    shared = sorted(set.intersection(*map(set, times.values())) - {NO_SPAN})
    by_name = {name: [time[name] for time in times.values()] for name in shared}
    suspects = sorted(shared, key=lambda name: min(by_name[name]) - max(by_name[name]))
    mains = [section.recordings[0] for section in ranks.values()]
    return [
        name
        for name in shared
        if NAMED_AS_COLLECTIVE.search(name)
        or (name in suspects[:_MOST_SUSPECTS] and _ends_together(profile, mains, name))
    ]


def _ends_together(profile: Profile, ranks: list[Recording], name: str) -> bool:
    """Whether the ranks enter it apart and leave it together, as with DDP's backward pass."""
    corrections = profile.alignment.corrections
    calls = [calls_of(r, name, r.epoch_offset + corrections.get(r.host, 0)) for r in ranks]
    starts, ends = ([times[edge][:_MOST_CALLS] for times in calls] for edge in (0, 1))
    return all(starts) and _spread(ends) < _spread(starts) / 2


def _spread(times_by_rank: list[list[int]]) -> int:
    return median([max(call) - min(call) for call in zip(*times_by_rank, strict=False)])
