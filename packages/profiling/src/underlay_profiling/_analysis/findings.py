"""Saying in a few sentences what a run's time went to, and what to try."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import log
from typing import Literal

from .._formats.model import Recording
from .._libraries import names
from .._recording.layout import FREE_HEAP, GPU, RESIDENT
from .hotspots import find_hotspots, innermost, is_work
from .profile import Profile
from .sections import NO_SPAN, Path
from .stragglers import find_stragglers
from .text import format_seconds
from .window import OTHER, kind_of

Kind = Literal[
    "input",
    "compute",
    "optimizer",
    "communication",
    "straggler",
    "checkpoint",
    "compile",
    "gc",
    "memory",
]

_LEAST_SHARE = 0.1
# Memory is judged by its lowest point in each of some stretches of time, which ignores its swings.
_STRETCHES = 8
_LEAST_GROWTH, _LEAST_FRAGMENTATION = 24, 1000  # MB

# For each kind that needs no more looking into: the spans whose calls it counts, and its text.
_OVERHEADS: dict[Kind, tuple[tuple[str, ...], str]] = {
    "optimizer": (
        (names.OPTIMIZER,),
        "Optimizer-bound: {share:.0%} of {whole} is in the optimizer's step, which ran {times}."
        "{spent} Try fused=True or foreach=True, or a larger batch.",
    ),
    "checkpoint": (
        names.SAVES,
        "Checkpoints: {share:.0%} of the time goes to saving, which happened {times}.{spent} "
        "Try saving less often, to a faster disk, or in the background.",
    ),
    "compile": (
        (names.COMPILE,),
        "Compiling: {share:.0%} of the time goes to torch.compile{when}, which ran {times}.{spent} "
        "Run with TORCH_LOGS=recompiles to see why, and try dynamic=True or one fixed shape.",
    ),
    "gc": (
        (names.GC,),
        "Garbage collection: {share:.0%} of the time goes to Python's collector, which ran "
        "{times}. Try gc.freeze() after setting up, fewer calls of gc.collect(), or a higher "
        "gc.set_threshold().",
    ),
}


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing that costs a run time. `text` gives the evidence, and what to try.

    `share` is the part of the time after warm-up that it takes, from 0 to 1. For `"memory"` it is
    the part of that time during which memory grows.

    >>> import time
    >>> with ProfileSession(quiet=True, auto=True) as report, span("data.wait"):
    ...     time.sleep(0.5)
    >>> report.findings[0].kind
    'input'
    """

    kind: Kind
    share: float
    text: str

    def __str__(self) -> str:
        return self.text


def find_findings(profile: Profile) -> list[Finding]:
    """What costs a tenth of the time or more, worst first, and then the model's own work."""
    if not profile.windows:
        return []
    run = _Run(profile)
    found = [*run.waiting_for_ranks(), *run.overheads(), *_leaks(profile)]
    alarms = [each for each in found if each.share >= _LEAST_SHARE]
    alarms.sort(key=lambda each: -each.share)
    return [*alarms, run.compute(healthy=not alarms)]


def straggler_notes(profile: Profile, findings: list[Finding]) -> list[str]:
    """A sentence for each straggler, unless a finding tells of them."""
    said = any(finding.kind == "straggler" for finding in findings)
    return [] if said else [f"Straggler: {each}." for each in find_stragglers(profile)[0]]


def describe_warm_up(profile: Profile) -> str:
    window = max(profile.windows, key=lambda each: each.warm_up, default=None)
    if window is None or not window.warm_steps:
        return ""
    steps = "step" if window.warm_steps == 1 else "two steps"
    return (
        f"This leaves out {format_seconds(window.warm_up / 1e9)} of warm-up: the first {steps} and "
        f"all that came before. The {window.steps:,} later steps took "
        f"{format_seconds(window.wall / max(window.steps, 1) / 1e9)} each."
    )


def _hottest(wanted: Callable[[Path], bool], recordings: list[Recording]) -> str:
    """As in "81% in `decode` (data.py:41)". The user's own line says more than a library's."""
    spots, total = find_hotspots(recordings, wanted)
    if not spots:
        return ""
    top = next((spot for spot in spots if not spot.library), spots[0])
    seconds = top.seconds
    # The lines of a function count together, but not those of a whole module.
    if top.function != "<module>" and not top.library:
        seconds = sum(s.seconds for s in spots if (s.function, s.file) == (top.function, top.file))
    text = f"{seconds / total:.0%} in {top}"
    # Under a trainer, the user's only line is the call of `train()`.
    inner = next((spot for spot in spots if spot.library), top)
    if inner is not top and inner.seconds >= total / 10:
        text += f", and of library code, {inner.seconds / total:.0%} in {inner}"
    return text


class _Run:
    """The steady parts of all ranks, added together."""

    def __init__(self, profile: Profile) -> None:
        self._profile, self._windows = profile, profile.windows
        self._recordings = [window.recording for window in self._windows]
        self._wall = sum(window.wall for window in self._windows)
        self._by_kind = sum((window.by_kind for window in self._windows), Counter[str]())
        self._by_name = sum((window.by_name for window in self._windows), Counter[str]())
        self._calls = sum((window.calls for window in self._windows), Counter[str]())
        self._has_steps = any(window.steps for window in self._windows)
        self._whole = "each step" if self._has_steps else "the time"

    def _share(self, kind: str) -> float:
        return self._by_kind[kind] / self._wall

    def _spent(self, kind: str, subject: str = "It spends") -> str:
        def wanted(path: Path) -> bool:
            in_step = names.TRAIN_STEP in path or names.EVAL_STEP in path
            steady = in_step or kind != OTHER or not self._has_steps
            return steady and kind_of(path) == kind and is_work(path)

        where = _hottest(wanted, self._recordings)
        return f" {subject} {where}." if where else ""

    def overheads(self) -> Iterator[Finding]:
        if (share := self._share("input")) >= _LEAST_SHARE:
            text = f"Input-bound: {share:.0%} of {self._whole} waits for data.{self._input()}"
            yield Finding("input", share, text)
        for kind, (spans, text) in _OVERHEADS.items():
            if (share := self._share(kind)) >= _LEAST_SHARE:
                calls = max(sum(self._calls[name] for name in spans), 1)
                each = format_seconds(self._by_kind[kind] / calls / 1e9)
                times = f"{calls:,} times, {each} each" if calls > 1 else f"once, for {each}"
                facts = {"share": share, "times": times, "spent": self._spent(kind)}
                when = " after warm-up" * self._has_steps
                yield Finding(kind, share, text.format(**facts, whole=self._whole, when=when))

    def _input(self) -> str:
        workers = [each for each in self._profile.recordings if each.loader]
        if self._by_name[names.COPY] > self._by_kind["input"] / 2:
            return " Most is copies to the device. Try pin_memory and non_blocking=True."
        if self._by_name[names.DATA_START] > self._by_kind["input"] / 2:
            return " Most of that is the start of each epoch. Try persistent_workers=True."
        if not workers:
            loading = self._spent("input", "The main process loads it, and spends")
            return f"{loading} Try num_workers, or cache it."
        fetching = self._profile.stats.get(names.FETCH)
        if fetching and fetching.total * 1e9 < self._by_kind["input"] / 2:
            return (
                " The workers are mostly idle, so it goes to starting them and to passing "
                "batches. Try persistent_workers=True, or num_workers=0."
            )
        count = len({(each.rank, each.name) for each in workers})
        where = _hottest(lambda path: names.FETCH in path, workers)
        who = "The worker spends" if count == 1 else f"The {count} workers spend"
        return f"{f' {who} {where}.' * bool(where)} Try more workers, or cache it."

    def waiting_for_ranks(self) -> Iterator[Finding]:
        share, wall = self._share("communication"), self._wall / len(self._windows)
        stragglers = find_stragglers(self._profile)[0]
        if stragglers and (lost := min(stragglers[0].seconds * 1e9 / wall, 1)) >= _LEAST_SHARE:
            worst, others = stragglers[0], ", ".join(str(each.rank) for each in stragglers[1:9])
            slow = [each for each in self._recordings if each.rank == worst.rank]
            where = _hottest(lambda path: innermost(path) == worst.span, slow)
            text = (
                f"Straggler: the other ranks wait {lost:.0%} of {self._whole} for rank "
                f"{worst.rank} in {worst.collective}. It loses the time in {worst.span}"
                f"{f', {where}' * bool(where)}.{f' Also slow: rank {others}.' * bool(others)} "
                "Try giving the ranks equal work, or check its host."
            )
            yield Finding("straggler", lost, text)
            # What even the last rank to arrive waits is the cost of the collectives themselves.
            share = min(window.by_kind["communication"] / window.wall for window in self._windows)
        if share >= _LEAST_SHARE:
            spans = [name for name in self._by_name if name.startswith(names.COLLECTIVE)]
            name = max(spans, key=self._by_name.__getitem__, default="a collective")
            alone = " This report has one rank, which may be waiting for a slower one."
            text = (
                f"Communication-bound: {share:.0%} of {self._whole} waits in collectives, "
                f"most of all in {name}."
                f"{self._spent('communication')}{alone * (len(self._windows) == 1)} "
                "Try fewer and larger collectives, no_sync() while accumulating, "
                "or a faster network."
            )
            yield Finding("communication", share, text)

    def compute(self, healthy: bool) -> Finding:
        share, rest = self._share("compute"), self._share(OTHER)
        if not self._has_steps and not share:
            text = f"No training steps were found.{self._spent(OTHER, 'The program spends')}"
            return Finding("compute", rest, text)
        bound = healthy and share >= rest
        text = f"Compute{'-bound' * bound}: {share:.0%} of {self._whole} "
        text += "is the model's forward and backward passes."
        if rest >= _LEAST_SHARE:
            text += f" Another {rest:.0%} is other code, or waiting for a GPU."
            text += self._spent(OTHER, "That spends")
        elif healthy:
            text += " Nothing else takes a tenth of the time."
        advice = " To go faster, try mixed precision or torch.compile."
        return Finding("compute", share, text + advice * bound)


def _leaks(profile: Profile) -> list[Finding]:
    """The finding for the process whose memory grew most, if any did."""
    # With no steps to mark the end of warm-up, imports may be all that made memory grow.
    steady = [w for w in profile.windows if w.steps or w.by_name[names.IMPORT] < w.wall / 4]
    stretches = [(window.recording, window.since, window.until) for window in steady]
    for each in profile.recordings:
        if each.loader:  # whose first quarter is left for warming up
            stretches.append((each, each.start + (each.end - each.start) // 4, each.end))
    found = [leak for stretch in stretches if (leak := _leak(*stretch))]
    return [finding for _, finding in sorted(found, key=lambda leak: leak[0])[-1:]]


def _leak(each: Recording, since: int, until: int) -> tuple[float, Finding] | None:
    # malloc keeps freed blocks, and in a healthy run their number creeps up for a while.
    resident, free = each.counter(RESIDENT), dict(each.counter(FREE_HEAP))
    used = [(time, size - free.get(time, 0)) for time, size in resident]
    kept = "Look for a list or cache that keeps growing, or a tensor kept without detach()."
    freed = "The program has freed it, but malloc has not. Try jemalloc, or fewer shapes."
    for what, points, least, advice in (
        ("GPU", each.counter(GPU), _LEAST_GROWTH, kept),
        ("resident", used, _LEAST_GROWTH, kept),
        ("resident", resident, _LEAST_FRAGMENTATION, freed),
    ):
        if growth := _steady_growth(points, since, until, least):
            size, share = growth
            span = _growing_span(each, size * 1e6) if what == "resident" else ""
            text = (
                f"Memory grows: the {what} memory of {each.label} rose steadily, by {size:,.0f} MB "
                f"in {format_seconds((until - since) / 1e9)}{f', in {span}' * bool(span)}. {advice}"
            )
            return size, Finding("memory", share, text)
    return None


def _steady_growth(
    points: list[tuple[int, float]], since: int, until: int, least: float
) -> tuple[float, float] | None:
    """The megabytes gained and the share of the time that they took, if it is still going on."""
    floors: dict[int, float] = {}
    for time, value in points:
        if since <= time < until:
            place = (time - since) * _STRETCHES // (until - since)
            floors[place] = min(floors.get(place, value), value)
    gains = [later - earlier for earlier, later in pairwise(floors.values())]
    if len(gains) < _STRETCHES - 3 or (total := sum(gains)) <= 0:
        return None
    rising = [gain > total / len(gains) / 4 for gain in gains]
    size, share = total * (len(gains) + 1) / len(gains), sum(rising) / len(rising)
    large = size >= max(least, min(floors.values()) / 50)
    return (size, share) if large and share > 0.7 and any(rising[-2:]) else None


def _growing_span(recording: Recording, size: float) -> str:
    """The span that gained about what all did together. One that gained far more only lent it."""
    gains: Counter[str] = Counter()
    times: Counter[str] = Counter()
    for sample in recording.samples:
        if is_work(path := recording.names(sample.path)):
            gains[innermost(path)] += sample.growth
            times[innermost(path)] += sample.time
    if not +gains:  # Growth is measured between the edges of spans, and one span lasted throughout.
        return next((name for name, time in times.items() if time > 0.9 * times.total()), "")
    if names.TRAIN_STEP in gains:  # What leaked may be freed when the loop is over.
        gains[NO_SPAN] = max(gains[NO_SPAN], 0)
    # It is measured only now and then, so the gains are a part of `size`.
    whole = gains.total() if gains.total() > size / 500 else size
    near = {name: abs(log(gain / whole)) for name, gain in gains.items() if gain > whole / 3}
    return min(near, key=near.__getitem__, default="")
