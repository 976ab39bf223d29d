"""Timing ours beside a peer, and the rows that come of it."""

import statistics
import timeit
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One comparison. Less is better for both costs, so a ratio above 1 is a win."""

    work: str
    peer: str
    ours: float
    theirs: float
    goal: float | None = None  # the least ratio that meets it; "at most 1.3 times" is 1 / 1.3
    unit: str = "s"  # or "B"

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def race(
    *contenders: str | Callable[[], object],
    namespace: dict[str, object] | None = None,
    between: Callable[[], object] | None = None,
    number: int | None = None,
    rounds: int = 15,
) -> list[float]:
    """The median seconds for one run of each contender, a statement or a function.

    Contenders take turns, in an order that reverses each round, so that drift hits all alike.
    Each turn runs `number` times, by default enough for 10 ms. `between` runs, untimed, before
    each turn. The garbage collector stays on, as it is for users.
    """

    def turn(timer: timeit.Timer, count: int) -> float:
        if between:
            between()
        return timer.timeit(count) / count

    def enough(timer: timeit.Timer) -> int:
        turn(timer, 1)
        count = 1
        while number is None and turn(timer, count) * count < 0.01:
            count *= 3
        return number or count

    timers = [timeit.Timer(c, "import gc; gc.enable()", globals=namespace) for c in contenders]
    lanes = [(timer, enough(timer), []) for timer in timers]
    for index in range(rounds):
        for timer, count, samples in lanes[:: -1 if index % 2 else 1]:
            samples.append(turn(timer, count))
    return [statistics.median(samples) for _, _, samples in lanes]


def peak_memory(work: Callable[[], object]) -> int:
    """The most bytes that Python and NumPy hold at once while `work` runs."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
