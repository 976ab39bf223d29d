"""The steady part of a run, from the end of its warm-up to its last step, and where that went."""

from collections import Counter

from .._formats.columns import add_up
from .._formats.model import Recording, Tally
from .._libraries import names
from .._recording.layout import PAUSED
from .sections import NO_SPAN, Path
from .statistics import calls_of

OTHER = "other"

_KINDS = {
    **dict.fromkeys([names.DATA_START, names.DATA_WAIT], "input"),
    **dict.fromkeys([names.FORWARD, names.LOSS, names.BACKWARD], "compute"),
    **dict.fromkeys(names.SAVES, "checkpoint"),
    names.OPTIMIZER: "optimizer",
    names.CLOSURE: OTHER,
    names.GC: "gc",
}


def kind_of(path: Path) -> str | None:
    """What the self time of a span counts as, or None if the steps do not wait for it."""
    if path[-1:] != (names.GC,) and any(name.endswith(names.BACKGROUND) for name in path):
        return None
    if names.COMPILE in path:
        return "compile"
    for name in reversed(path):
        if kind := "communication" if name.startswith(names.COLLECTIVE) else _KINDS.get(name):
            return "input" if kind == OTHER and names.COPY in path else kind
    return "input" if names.COPY in path else OTHER


class Window:
    """Times are nanoseconds. `by_kind` and `by_name` hold self times, and add up to `wall`."""

    def __init__(self, recording: Recording, step: str) -> None:
        self.recording = recording
        starts, ends = calls_of(recording, step)
        # The second step is often the one that compiles again, now for dynamic shapes.
        compiles = calls_of(recording, names.COMPILE)[0]
        slow_second = len(ends) >= 10 and any(ends[0] < time < ends[1] for time in compiles)
        self.warm_steps = (len(ends) > 1) + slow_second
        set_up = calls_of(recording, names.COLLECTIVE + "init_process_group")[1]
        began = [*starts, *set_up, recording.start][0]
        self.since = ends[self.warm_steps - 1] if self.warm_steps else began
        evaluated = calls_of(recording, names.EVAL_STEP)[1][-1:]
        self.until = max(ends + evaluated, default=recording.end)
        pauses = recording.counter(PAUSED) if recording.paused else []
        paused = [
            max((total for time, total in pauses if time <= edge), default=0) * 1e9
            for edge in (self.since, self.until)
        ]
        if recording.tallies or not ends:
            self.until, paused[1] = recording.end, recording.paused
        self.by_kind: Counter[str] = Counter()
        self.by_name: Counter[str] = Counter()
        self.calls: Counter[str] = Counter()
        rows = add_up(recording.spans, max(recording.paths, default=0), self.since, self.until)
        for tally in [*map(Tally._make, rows), *recording.tallies]:
            path = recording.names(tally.path)
            if kind := kind_of(path):
                self.by_kind[kind] += tally.self_time * (kind != OTHER)
                self.by_name[path[-1]] += tally.self_time
                self.calls[path[-1]] += tally.calls
        self.steps = self.calls[step]
        running = self.until - self.since - round(paused[1] - paused[0])
        self.wall = max(running, self.by_kind.total(), 1)
        self.by_kind[OTHER] = self.wall - self.by_kind.total()
        self.by_name[NO_SPAN] = max(self.wall - self.by_name.total(), 0)
        self.warm_up = max(self.since - recording.start - round(paused[0]), 0)


def find_windows(recordings: list[Recording]) -> list[Window]:
    """One for each process that trains, or else evaluates, or else for each main process."""
    automatic = [each for each in recordings if each.automatic and not each.loader]
    for step in names.TRAIN_STEP, names.EVAL_STEP:
        if found := [each for each in automatic if step in each.used_paths.values()]:
            return [Window(each, step) for each in found]
    return [Window(each, names.TRAIN_STEP) for each in automatic if not each.worker]
