"""What changed between two runs, and whether it is more than noise.

A significance test over all calls finds a difference between any two long runs, since calls are not
independent: clock speed, caches and neighbours drift. So a run is cut into a few stretches of time,
which count as its samples, and an allowance is made on top for the drift that no one run can show.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from .._formats.model import cached
from .profile import Profile
from .statistics import SpanStats
from .text import format_seconds, printable_name, width_of

_STRETCHES = 8
_FEWEST_CALLS = 4
_MOST_SAMPLES = 50_000
# Student's t at 97.5%, by degrees of freedom. Two runs give twice the degrees used here, so the
# level is nearer 99%, which a table of many spans needs.
_T = {3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 7: 2.36}
# From one run to the next, a span moves by this many seconds with warm caches, and with cold ones.
_WARM_JITTER, _COLD_JITTER = 1e-6, 10e-6
_FEWEST_FOR_SCATTER = 50
# A busy machine can hold a thread up for nearly this many seconds.
_STALL = 0.1
_TICK = 1e-9

Verdict = Literal["slower", "faster", "unsure", "added", "removed", "same"]  # in the table's order
_HEADINGS = ("span", "old p50", "new p50", "change", "noise", "total", "calls", "verdict")


@dataclass(frozen=True)
class SpanChange:
    """How the spans of one name differ between two runs. Times are in seconds.

    `change` is that of the median call, as a fraction: 0.2 is 20% slower. `noise` is how far off
    the scatter of the calls may put it, or None with fewer than four calls. What a run lacks is
    None or zero.
    """

    name: str
    verdict: Verdict
    change: float | None = None
    noise: float | None = None
    old_median: float | None = None
    new_median: float | None = None
    old_total: float = 0.0
    new_total: float = 0.0
    old_calls: int = 0
    new_calls: int = 0


def _cells(row: SpanChange) -> tuple[str, ...]:
    gained = row.new_total - row.old_total
    same_calls = row.old_calls == row.new_calls
    return (
        printable_name(row.name),
        "-" if row.old_median is None else format_seconds(row.old_median),
        "-" if row.new_median is None else format_seconds(row.new_median),
        "-" if row.change is None else f"{row.change:+.1%}",
        "-" if row.noise is None else f"{row.noise:.1%}",
        ("-" if gained < 0 else "+") + format_seconds(abs(gained)),
        f"{row.new_calls:,}" if same_calls else f"{row.old_calls:,} -> {row.new_calls:,}",
        row.verdict,
    )


@dataclass(frozen=True, repr=False)
class ProfileComparison:
    """What `compare` found. It prints as a table.

    `rows` has a `SpanChange` for each name, the regressions first, and `notes` says what limits the
    comparison. `dataclasses.asdict` of it is fit for JSON.
    """

    rows: tuple[SpanChange, ...]
    threshold: float
    notes: tuple[str, ...] = ()

    @property
    def regressions(self) -> list[str]:
        """The names of the spans that are slower, the one whose total changed most first."""
        return [row.name for row in self.rows if row.verdict == "slower"]

    def __repr__(self) -> str:
        table = [_HEADINGS, *map(_cells, self.rows)]
        widths = [max(map(width_of, column)) for column in zip(*table, strict=True)]
        lines = []
        for name, *figures, verdict in table:
            padded = name + " " * (widths[0] - width_of(name))
            lines.append("  ".join([padded, *map(str.rjust, figures, widths[1:]), verdict]))
        count = len(self.regressions)
        found = "1 span is" if count == 1 else f"{count} spans are" if count else "No span is"
        lines.append(f"{found} clearly more than {self.threshold * 100:g}% slower.")
        return "\n".join([*lines, *(f"note: {note}" for note in self.notes)])


def _quantile(ordered: Sequence[float], share: float) -> float:
    place = (len(ordered) - 1) * share
    return (ordered[math.floor(place)] + ordered[math.ceil(place)]) / 2


def _log_ratio(new: float, old: float) -> float:
    return math.log(max(new, _TICK) / max(old, _TICK))


def _variance(samples: Sequence[float]) -> float:
    """Estimate the variance of the logarithm of a run's median."""
    count = min(_STRETCHES, len(samples))
    size = len(samples) / count
    stretches = (sorted(samples[round(i * size) : round((i + 1) * size)]) for i in range(count))
    levels = sorted(_log_ratio(_quantile(stretch, 0.5), 1) for stretch in stretches)
    # The slowest stretch is often the warm-up, which the median does not feel.
    levels[-1] = levels[-2]
    mean = sum(levels) / count
    variance = sum((level - mean) ** 2 for level in levels) / (count - 1)
    return variance / count * math.pi / 2  # A median is that much less steady than a mean.


def _noise(old: Sequence[float], new: Sequence[float]) -> float | None:
    """Return how far the logarithm of the ratio of medians may be off, if there is any telling."""
    fewest = min(len(old), len(new))
    if fewest < _FEWEST_CALLS:
        return None
    return _T[min(fewest, _STRETCHES) - 1] * math.sqrt(_variance(old) + _variance(new))


class _Run:
    def __init__(self, stats: SpanStats, nanoseconds: Sequence[int]) -> None:
        self.stats = stats
        self.median = stats.p50
        self.cut = len(nanoseconds) < stats.count
        # Picked at random, since every nth call might be the one that logs or saves.
        places: Sequence[int] = range(len(nanoseconds))
        if len(places) > _MOST_SAMPLES:
            import random

            places = sorted(random.Random(0).sample(places, _MOST_SAMPLES))
        self.samples = [nanoseconds[place] / 1e9 for place in places]

    @cached
    def ordered(self) -> list[float]:
        return sorted(self.samples)

    def jitter(self) -> float:
        """Return how far caches alone may move it. Cold ones show in the scatter of its calls."""
        if len(self.samples) < _FEWEST_FOR_SCATTER:
            return _COLD_JITTER
        scatter = _quantile(self.ordered, 0.9) - _quantile(self.ordered, 0.1)
        return min(max(2 * scatter, _WARM_JITTER), _COLD_JITTER)

    def quick(self, least: float) -> float:
        """Return the time of its quick calls, among those that take at least `least`."""
        # Past the limit of the timeline only the start of a run has samples. Scaled to the median
        # of all its calls, they still give its shape.
        scale = self.median / max(_quantile(self.ordered, 0.5), _TICK) if self.cut else 1
        return _quantile([t * scale for t in self.ordered if t * scale >= least] or [0], 0.1)


def _exceeds(slow: _Run, fast: _Run, noise: float | None, threshold: float) -> bool:
    if slow.median <= fast.median * (1 + threshold):
        return False
    if slow.stats.min > 2 * fast.stats.max and slow.stats.min > fast.stats.max + _STALL:
        return True  # However few and scattered the calls are.
    drift = math.log1p(threshold / 2)
    least = fast.median / 5  # Below it, calls are of another kind, such as hits in a cache.
    return (
        noise is not None
        and slow.median - fast.median > min(max(slow.jitter(), fast.jitter()), fast.median)
        and _log_ratio(slow.median, fast.median) > max(noise, drift + noise / 2)
        # Slower code slows the quick calls too. A busier machine lets some through untouched.
        and slow.quick(least) > fast.quick(least) * (1 + threshold)
    )


def _verdict(old: _Run, new: _Run, noise: float | None, threshold: float) -> Verdict:
    if _exceeds(new, old, noise, threshold):
        return "slower"
    if _exceeds(old, new, noise, threshold):
        return "faster"
    moved = max(abs(_log_ratio(new.median, old.median)), noise or 0) > math.log1p(threshold)
    # The usual call may be as it was, while a few take far more or less time.
    skewed = abs(_log_ratio(new.stats.mean, old.stats.mean)) > math.log1p(max(0.5, threshold))
    return "unsure" if moved or skewed else "same"


def _change(name: str, old: _Run | None, new: _Run | None, threshold: float) -> SpanChange:
    figures: dict[str, Any] = {}
    if old:
        figures.update(old_median=old.median, old_total=old.stats.total, old_calls=old.stats.count)
    if new:
        figures.update(new_median=new.median, new_total=new.stats.total, new_calls=new.stats.count)
    if not (old and new):
        return SpanChange(name, "added" if new else "removed", **figures)
    noise = _noise(old.samples, new.samples)
    figures["change"] = math.expm1(_log_ratio(new.median, old.median))
    figures["noise"] = None if noise is None else math.expm1(noise)
    return SpanChange(name, _verdict(old, new, noise, threshold), **figures)


def compare_profiles(before: Profile, after: Profile, threshold: float) -> ProfileComparison:
    if not 0 <= threshold < math.inf:
        raise ValueError(f"threshold must be a fraction from 0 up, as 0.1 is 10%; got {threshold}")
    runs = [(profile.stats, profile.durations()) for profile in (before, after)]
    rows = []
    for name in before.stats | after.stats:
        old, new = (
            _Run(stats[name], times[name]) if name in stats else None for stats, times in runs
        )
        rows.append(_change(name, old, new, threshold))
    order = get_args(Verdict)
    rows.sort(key=lambda row: (order.index(row.verdict), -abs(row.new_total - row.old_total)))
    notes = [f"old run: {note}" for note in before.notes]
    notes += [f"new run: {note}" for note in after.notes]
    if not before.stats.keys() & after.stats.keys():
        notes.append("the runs have no span in common, so nothing was compared")
    return ProfileComparison(tuple(rows), threshold, tuple(notes))
