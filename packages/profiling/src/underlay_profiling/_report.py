"""`ProfileReport`: what a session recorded."""

import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._analysis._model import NO_SPAN, Recording, SpanStats
from ._analysis._profile import Profile
from ._analysis._stragglers import Straggler, find_stragglers
from ._formats._record_file import read_memory
from ._recording._family import default_max_records
from ._recording._identity import identify
from ._recording._recorder import Writer, add_span, now
from ._recording._storage import Storage

if TYPE_CHECKING:
    from ._capture import Capture

_LONGEST = 1e8  # seconds


class Contents:
    """What a report holds: a running capture, or recordings and what was added to them by hand."""

    def __init__(self, capture: "Capture | None" = None) -> None:
        self.capture = capture
        self.recorded_here = capture is not None
        self.hold([], [])

    def hold(self, recordings: list[Recording], notes: list[str]) -> None:
        self._recordings, self._notes = recordings, notes
        self._added: Writer | None = None
        self._profile: Profile | None = None

    def finish(self) -> None:
        if self.capture is not None:
            try:
                self.hold(*self.capture.finish())
            finally:
                self.capture = None

    def profile(self) -> Profile:
        if (capture := self.capture) is not None:
            return Profile(*capture.read())
        if self._profile is None:
            added = [] if self._added is None else [read_memory(self._added.storage)]
            for recording in added:
                recording.covered = recording.end - recording.start
            self._profile = Profile(self._recordings + added, self._notes)
        return self._profile

    def add(self, name: str, duration: int) -> None:
        if (capture := self.capture) is not None:
            end = now()
            (capture.writer.add if capture.is_ours else add_span)(name, end - duration, end)
            return
        if self._added is None:
            process = identify(child=False) | {"child": False, "loader": False}
            self._added = Writer(Storage(None, process), default_max_records(), standalone=True)
            self._added_until: int = process["start"]
        # With no session there is no clock to go by, so they are laid end to end.
        self._added.add(name, self._added_until, self._added_until + duration)
        self._added_until += duration
        self._profile = None


class ProfileReport:
    """The spans of a session or of a saved profile, from all its processes. Printing gives a table.

    It can be read while its session runs, and stays readable afterwards. `ProfileReport()` is an
    empty one, to fill with `record`.

    >>> report = ProfileReport()
    >>> report.record("load", 0.25)
    >>> report.record("load", 0.75)
    >>> report["load"], report.summary()
    ([0.25, 0.75], {'load': 0.5})
    """

    def __init__(self) -> None:
        self._own_contents = Contents()

    @staticmethod
    def _of(contents: Contents) -> "ProfileReport":
        report = ProfileReport()
        report._own_contents = contents
        return report

    @property
    def _contents(self) -> Contents:
        return self._own_contents

    def _profile(self) -> Profile:
        return self._contents.profile()

    @property
    def active(self) -> bool:
        """Whether its session is running and not paused."""
        capture = self._contents.capture
        return capture is not None and not capture.paused

    @property
    def stats(self) -> dict[str, SpanStats]:
        """The statistics of each span name, over all threads, workers and ranks."""
        return dict(self._profile().stats)

    @property
    def notes(self) -> list[str]:
        """What to know before trusting it: a cut timeline, a damaged file, unaligned clocks."""
        return list(self._profile().notes)

    @property
    def recorded_times(self) -> dict[str, list[float]]:
        """`report[name]` for each name."""
        columns = self._profile().all_durations()
        return {name: [time / 1e9 for time in column] for name, column in columns.items()}

    def __getitem__(self, name: str) -> list[float]:
        """The retained durations in seconds, process by process, in the order that they ended."""
        return [time / 1e9 for time in self._profile().durations(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._profile().names)

    def summary(self) -> dict[str, float]:
        """The mean duration of each span name, in seconds."""
        return {name: stats.mean for name, stats in self.stats.items()}

    def record(self, name: str, seconds: float) -> None:
        """Add a duration that was measured some other way."""
        if not 0 <= seconds <= _LONGEST:
            raise ValueError(f"expected from 0 to {_LONGEST:g} seconds for {name!r}, got {seconds}")
        self._contents.add(name, round(float(seconds) * 1e9))

    def clear(self) -> None:
        """Forget every span, the open ones too. A running session goes on, with new files."""
        capture = self._contents.capture
        if capture is None:
            self._contents.hold([], [])
        elif capture.is_ours:
            capture.restart()
        else:
            raise RuntimeError("only the process that started a session can clear its report")

    def stragglers(self) -> list[Straggler]:
        """The ranks that the others wait for, worst first. It warns if the report cannot tell."""
        stragglers, obstacle = find_stragglers(self._profile())
        if obstacle is not None:
            warnings.warn(f"cannot look for stragglers: {obstacle}", RuntimeWarning, stacklevel=2)
        return stragglers

    def table(self, width: int | None = None, color: bool = False) -> str:
        """The tree of spans as text, within `width` columns, or the terminal's."""
        import shutil

        from ._display._table import render

        if width is None:
            width = shutil.get_terminal_size((120, 24)).columns
        return render(self._profile(), max(width, 20), color)

    def rows(self) -> list[dict[str, Any]]:
        """The table's rows, ready for JSON or a DataFrame, for each rank and then its workers.

        Each has `rank`, `workers`, `name`, `path`, `share` and the fields of `SpanStats`. The row
        named `(no span)` has a `count` of 0, and the time that no span covers as its `total`.
        """
        rows = []
        for section in self._profile().sections:
            idle = SpanStats(0, section.uncovered, section.uncovered, 0.0, 0.0, 0.0, 0.0, 0.0, 0)
            lines = [(row.path, row.stats, row.share) for row in section.rows]
            lines.append(((NO_SPAN,), idle, section.uncovered_share))
            whose = {"rank": section.rank, "workers": section.workers}
            rows += [
                {**whose, "name": path[-1], "path": list(path), **asdict(stats), "share": share}
                for path, stats, share in lines
            ]
        return rows

    def save(
        self, path: str | os.PathLike[str], merge: Iterable[str | os.PathLike[str]] = ()
    ) -> Path:
        """Write a Chrome trace (`.json`) or a page (`.html`), whole or not at all.

        `merge` names traces from `torch.profiler` to put on the same clock in a `.json` file.
        Returns the path. On rank 2 of a job, a session's `run.json` becomes `run.rank2.json`,
        so that no rank overwrites another. A name that already ends so is kept.
        """
        from ._saving import save

        merge = [merge] if isinstance(merge, str | os.PathLike) else merge
        return save(self, Path(path).expanduser(), [Path(trace) for trace in merge])

    def __str__(self) -> str:
        return self.table()

    def __repr__(self) -> str:
        return f"<ProfileReport of {len(self._profile().names)} span names>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from ._display import _html

        return _html.table(self._profile())

    def __reduce__(self) -> tuple[Any, ...]:
        from ._formats._trace import trace_text
        from ._loading import report_from_text

        return report_from_text, ("".join(trace_text(self._profile(), [])),)
