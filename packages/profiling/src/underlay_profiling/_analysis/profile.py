"""One unchanging reading of a report, and all that is worked out from it, each on first use."""

from itertools import pairwise

from .._formats.model import Recording, cached
from .._formats.timeline import Timeline
from .._libraries.names import GC, IMPORT
from .._recording.layout import OTHER_SPANS
from .clocks import Alignment, align
from .sections import Section
from .statistics import SpanStats, by_name
from .window import Window, find_windows


def _is_busy(each: Recording) -> bool:
    """False for launchers and helpers, which were recorded only for being Python processes."""
    names = {name for _, name in each.paths.values()} - {GC, IMPORT}
    users = (not line.library for _, line in each.stacks.values())
    return not each.automatic or each.loader or bool(names) or any(users)


class Profile:
    def __init__(self, recordings: list[Recording], notes: list[str]) -> None:
        recordings = list(filter(_is_busy, recordings)) or recordings
        present = {(each.host, each.pid, each.rank) for each in recordings}
        for each in recordings:
            has_parent = (each.host, each.parent_pid, each.rank) in present
            each.worker = each.loader or (each.child and each.rank is None) or has_parent
        # A child that only asked whether to record is of no interest.
        self.recordings = sorted(
            (each for each in recordings if each.lanes or each.paths or not each.worker),
            key=lambda each: (
                -1 if each.rank is None else each.rank,
                each.worker,
                (len(each.name), each.name) if each.loader else (0, ""),
                each.start + each.epoch_offset,
            ),
        )
        self.source_notes = notes

    @cached
    def stats(self) -> dict[str, SpanStats]:
        return by_name(self.recordings).statistics()

    def durations(self, only: str | None = None) -> dict[str, memoryview]:
        return by_name(self.recordings, only).column()

    @cached
    def names(self) -> list[str]:
        names = (name for each in self.recordings for name in each.used_paths.values())
        return list(dict.fromkeys(names))

    @cached
    def sections(self) -> list[Section]:
        groups: dict[tuple[int | None, bool], list[Recording]] = {}
        for each in self.recordings:
            groups.setdefault((each.rank, each.worker), []).append(each)
        return [Section(members, *key) for key, members in groups.items()]

    @cached
    def windows(self) -> list[Window]:
        return find_windows(self.recordings)

    @cached
    def alignment(self) -> Alignment:
        return align(self.recordings)

    @cached
    def timeline(self) -> Timeline:
        return Timeline(self.recordings, self.alignment.corrections)

    @cached
    def notes(self) -> list[str]:
        notes = [
            *self.source_notes,
            *dict.fromkeys(note for each in self.recordings for note in each.notes),
        ]
        if left_out := sum(tally.calls for each in self.recordings for tally in each.tallies):
            notes.append(
                f"The timeline was cut at the limit on records, and lacks {left_out:,} spans. "
                "Counts and totals are exact, and percentiles within 2%."
            )
        if OTHER_SPANS in self.names:
            notes.append(
                f"There were too many different spans, and the rest are in {OTHER_SPANS!r}. "
                "Put what varies in an argument, not in the name."
            )
        if self._holds_several_runs():
            notes.append("This profile holds several runs, one after another, added together.")
        if self._holds_a_process_twice():
            notes.append(
                "This profile holds two recordings of one process at one time, so their spans are "
                "counted twice. Load a run only once, and give nested sessions a directory each."
            )
        return notes + self.alignment.notes

    def _holds_a_process_twice(self) -> bool:
        stretches = sorted(
            ((each.host, each.pid, str(each.rank)), each.start + each.epoch_offset, each.wall)
            for each in self.recordings
            # Durations that were added by hand have no true place in time.
            if set(each.lanes.values()) - {("device", "recorded")} and each.wall
        )
        return any(
            who == same and later < start + wall
            for (who, start, wall), (same, later, _) in pairwise(stretches)
        )

    def _holds_several_runs(self) -> bool:
        ends: dict[int | None, tuple[int, int]] = {}
        for each in self.recordings:
            if not each.worker:
                pid, end = ends.setdefault(each.rank, (each.pid, each.end + each.epoch_offset))
                if pid != each.pid and end < each.start + each.epoch_offset:
                    return True
        return False
