"""One unchanging reading of a report, and all that is worked out from it, each on first use."""

from array import array
from functools import cached_property

from ._clocks import Alignment, align
from ._layout import OTHER_SPANS
from ._model import Recording, Section, SpanStats, Timeline
from ._sections import find_workers, make_section
from ._statistics import Groups, Sums
from ._timeline import make_timeline


class Profile:
    def __init__(self, recordings: list[Recording], notes: list[str]) -> None:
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

    @cached_property
    def sums(self) -> Sums:
        return Sums(self.recordings)

    @property
    def cut(self) -> bool:
        return any(recording.tallies for recording in self.recordings)

    @cached_property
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
        return Groups(self.sums, keys)

    @cached_property
    def names(self) -> list[str]:
        paths = [(each, sorted(self.sums.used_paths(each))) for each in self.recordings]
        return list(dict.fromkeys(each.paths[key][1] for each, keys in paths for key in keys))

    @cached_property
    def sections(self) -> list[Section]:
        groups: dict[tuple[int | None, bool], list[Recording]] = {}
        for each in self.recordings:
            groups.setdefault((each.rank, each in self.workers), []).append(each)
        return [make_section(self.sums, members, *key) for key, members in groups.items()]

    @cached_property
    def alignment(self) -> Alignment:
        return align(self.sums, self.recordings, self.workers)

    @cached_property
    def timeline(self) -> Timeline:
        return make_timeline(self.recordings, self.workers, self.alignment.corrections)

    @cached_property
    def notes(self) -> list[str]:
        notes = [*self.source_notes, *(note for each in self.recordings for note in each.notes)]
        if self.cut:
            left_out = sum(tally.calls for each in self.recordings for tally in each.tallies)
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
        return notes + self.alignment.notes

    def _holds_several_runs(self) -> bool:
        ends: dict[int | None, tuple[int, int]] = {}
        for each in self.recordings:
            if each not in self.workers:
                pid, end = ends.setdefault(each.rank, (each.pid, each.end + each.epoch_offset))
                if pid != each.pid and end < each.start + each.epoch_offset:
                    return True
        return False
