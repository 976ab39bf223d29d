"""From the records of some processes to statistics, for any grouping of their paths."""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Generic, TypeVar

from .._formats.columns import gather, histogram, nth_smallest
from .._formats.model import Recording, Tally

K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True, slots=True)
class SpanStats:
    """The statistics of the spans that share a name. Times are in seconds.

    `self_time` is the time during which no span inside was open. `total` counts a recursive
    call's time once, as part of the outermost call. `errors` counts the spans that raised.

    >>> report = ProfileReport()
    >>> for seconds in (1, 2, 6):
    ...     report.record("step", seconds)
    >>> stats = report.stats["step"]
    >>> stats.count, stats.total, stats.mean, stats.p50
    (3, 9.0, 3.0, 2.0)
    """

    count: int
    total: float
    self_time: float
    mean: float
    min: float
    max: float
    p50: float
    p99: float
    errors: int


class Groups(Generic[K]):
    """Spans grouped by `keys`, which maps some of each recording's paths to a group."""

    def __init__(self, keys: Mapping[Recording, Mapping[int, K]]) -> None:
        self._keys = keys
        self._groups: dict[K, tuple[list[Tally], list[Tally]]] = {}  # retained, and only tallied
        for recording, key_of in keys.items():
            for kind, tallies in enumerate((recording.retained, recording.tallies)):
                for tally in tallies:
                    if tally.path in key_of:
                        self._groups.setdefault(key_of[tally.path], ([], []))[kind].append(tally)

    def column(self, *, starts: bool = False) -> dict[K, memoryview]:
        """Each group's retained durations or starts, by recording and then in order of ending."""
        counts = [sum(tally.calls for tally in kept) for kept, _ in self._groups.values()]
        bounds = [0, *accumulate(counts)]
        cursors, values = array("q", bounds[:-1]), array("q", [0]) * bounds[-1]
        places = {key: place for place, key in enumerate(self._groups)}
        for recording, key_of in self._keys.items():
            groups = array("i", [-1]) * (max(key_of, default=0) + 1)
            for path, key in key_of.items():
                groups[path] = places.get(key, -1)
            gather(recording.spans, groups, cursors, values, starts)
        view = memoryview(values)
        return {key: view[bounds[place] : bounds[place + 1]] for key, place in places.items()}

    def statistics(self) -> dict[K, SpanStats]:
        return {key: _statistics(*self._groups[key], times) for key, times in self.column().items()}


def by_name(recordings: Iterable[Recording], only: str | None = None) -> Groups[str]:
    keys = {
        each: {path: name for path, name in each.used_paths.items() if only in (None, name)}
        for each in recordings
    }
    return Groups(keys)


def calls_of(recording: Recording, name: str, shift: int = 0) -> tuple[list[int], list[int]]:
    """The starts and the ends of the retained spans of one name, with `shift` added."""
    groups = by_name([recording], name)
    starts = [time + shift for time in groups.column(starts=True).get(name, ())]
    return starts, list(map(int.__add__, starts, groups.column().get(name, ())))


def _statistics(retained: list[Tally], tallied: list[Tally], durations: memoryview) -> SpanStats:
    _, calls, totals, self_times, shortests, longests, errors, recursive = zip(
        *retained, *tallied, strict=True
    )
    count, self_time = sum(calls), sum(self_times)
    shortest, longest = min(shortests), max(longests)
    nth = _ranker(durations, tallied)

    def percentile(percent: int) -> float:
        below, weight = divmod((count - 1) * percent, 100)
        low = nth(below)
        value = low + (nth(below + 1) - low) * weight / 100 if weight else low
        return min(max(value, shortest), longest) / 1e9

    return SpanStats(
        count=count,
        # The outermost call of a recursion is missing if the process died within it.
        total=max(sum(totals) - sum(recursive), longest) / 1e9,
        self_time=self_time / 1e9,
        mean=sum(totals) / count / 1e9,
        min=shortest / 1e9,
        max=longest / 1e9,
        p50=percentile(50),
        p99=percentile(99),
        errors=sum(errors),
    )


def _ranker(durations: memoryview, tallied: list[Tally]) -> Callable[[int], int]:
    """A function from n to the nth shortest duration: exact, unless some were only tallied."""
    if not tallied:
        return lambda n: nth_smallest(durations, n)
    buckets = histogram(durations, [(tally.shortest, tally.calls) for tally in tallied])
    passed = list(accumulate(count for _, count in buckets))
    return lambda n: buckets[min(bisect_right(passed, n), len(buckets) - 1)][0]
