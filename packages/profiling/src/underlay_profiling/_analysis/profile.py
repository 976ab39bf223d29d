"""One unchanging reading of a report, and all that is worked out from it, each on first use."""

from array import array
from itertools import pairwise

from .._formats.model import Recording, Timeline, cached
from .._recording.layout import OTHER_SPANS
from .clocks import Alignment, align
from .sections import Section, drop_idle, find_workers, make_section
from .statistics import Groups, SpanStats
from .timeline import make_timeline
from .window import Window, find_windows


class Profile:
    def __init__(self, recordings: list[Recording], notes: list[str]) -> None:
        recordings = drop_idle(recordings)
        self.workers = find_workers(recordings)
        # A child that only asked whether to record is of no interest.
        self.recordings = sorted(
            (each for each in recordings if each.lanes or each.paths or each not in self.workers),
            key=lambda each: (
                -1 if each.rank is None else each.rank,
                each in self.workers,
                (len(each.name), each.name) if each.loader else (0, ""),
                each.start + each.epoch_offset,
            ),
        )
        self.source_notes = notes

    @cached
    def stats(self) -> dict[str, SpanStats]:
        return self._by_name(None).statistics()

    def durations(self, name: str) -> "array[int]":
        """Raises `KeyError` if there was no such span."""
        return array("q", self._by_name(name).column()[name].tobytes())

    def all_durations(self) -> dict[str, memoryview]:
        return self._by_name(None).column()

    def _by_name(self, only: str | None) -> Groups[str]:
        keys = {
            each: {key: name for key, (_, name) in each.paths.items() if only in (None, name)}
            for each in self.recordings
        }
        return Groups(keys)

    @cached
    def names(self) -> list[str]:
        paths = [(each, sorted(each.used_paths)) for each in self.recordings]
        return list(dict.fromkeys(each.paths[key][1] for each, keys in paths for key in keys))

    @cached
    def sections(self) -> list[Section]:
        groups: dict[tuple[int | None, bool], list[Recording]] = {}
        for each in self.recordings:
            groups.setdefault((each.rank, each in self.workers), []).append(each)
        return [make_section(members, *key) for key, members in groups.items()]

    @cached
    def windows(self) -> list[Window]:
        return find_windows(self.recordings, self.workers)

    @cached
    def alignment(self) -> Alignment:
        return align(self.recordings, self.workers)

    @cached
    def timeline(self) -> Timeline:
        return make_timeline(self.recordings, self.workers, self.alignment.corrections)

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
            if each not in self.workers:
                pid, end = ends.setdefault(each.rank, (each.pid, each.end + each.epoch_offset))
                if pid != each.pid and end < each.start + each.epoch_offset:
                    return True
        return False
