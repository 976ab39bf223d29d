"""`ProfileReport`: what a session recorded, and saving, loading and comparing it."""

import os
import shutil
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

from .._analysis.comparison import ProfileComparison, compare_profiles
from .._analysis.findings import Finding, find_findings
from .._analysis.hotspots import Hotspot, find_hotspots, is_work
from .._analysis.profile import Profile
from .._analysis.statistics import SpanStats
from .._analysis.status import JobStatus, job_status
from .._analysis.stragglers import Straggler, find_stragglers
from .._display.table import render
from .._formats.model import ProfileFileError, Recording
from .._formats.record_file import read_file, read_files, read_memory
from .._formats.trace_reader import read_trace
from .._recording.identity import identify
from .._recording.layout import MAGIC, SUFFIX
from .._recording.process_tree import default_max_records
from .._recording.recorder import Writer, add_span, now
from .._recording.storage import Storage, unique_name
from .capture import Capture

_LONGEST = 1e8  # seconds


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
        self._capture: Capture | None = None  # while its session runs
        self._recorded_here = False
        self._hold([], [])

    def _hold(self, recordings: list[Recording], notes: list[str]) -> Self:
        self._recordings, self._notes = recordings, notes
        self._added: Writer | None = None  # what `record` was given outside a session
        self._cached: Profile | None = None
        return self

    def _profile(self) -> Profile:
        if (capture := self._capture) is not None:
            return Profile(*capture.read())
        if self._cached is None:
            added = [] if self._added is None else [read_memory(self._added.storage)]
            for recording in added:
                recording.covered = recording.end - recording.start
            self._cached = Profile(self._recordings + added, self._notes)
        return self._cached

    @property
    def active(self) -> bool:
        """Whether its session is running and not paused."""
        return (capture := self._capture) is not None and not capture.session.paused

    @property
    def stats(self) -> dict[str, SpanStats]:
        """The statistics of each span name, over all threads, workers and ranks."""
        return dict(self._profile().stats)

    @property
    def notes(self) -> list[str]:
        """What to know before trusting it: a cut timeline, a damaged file, unaligned clocks."""
        return list(self._profile().notes)

    @property
    def findings(self) -> list[Finding]:
        """What is costing the run time, most costly first. It needs automatic spans.

        Anything that takes a tenth of the time after warm-up comes before `"compute"`, the model's
        own work, which is last. So a healthy run has only that one.
        """
        return find_findings(self._profile())

    def hotspots(self, span: str | None = None) -> list[Hotspot]:
        """The lines that the sampled time went to, in all processes, largest first.

        With `span`, only the time inside spans of that name counts. Without it, all does but the
        imports that a program starts with. It needs an automatic session.
        """
        wanted = is_work if span is None else lambda path: span in path
        return find_hotspots(self._profile().recordings, wanted)[0]

    @property
    def recorded_times(self) -> dict[str, list[float]]:
        """`report[name]` for each name."""
        columns = self._profile().durations()
        return {name: [time / 1e9 for time in column] for name, column in columns.items()}

    def __getitem__(self, name: str) -> list[float]:
        """The retained durations in seconds, process by process, in the order that they ended."""
        return [time / 1e9 for time in self._profile().durations(name)[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._profile().names)

    def summary(self) -> dict[str, float]:
        """The mean duration of each span name, in seconds."""
        return {name: stats.mean for name, stats in self.stats.items()}

    def record(self, name: str, seconds: float) -> None:
        """Add a duration that was measured some other way."""
        if not 0 <= seconds <= _LONGEST:
            raise ValueError(f"expected from 0 to {_LONGEST:g} seconds for {name!r}, got {seconds}")
        duration = round(float(seconds) * 1e9)
        if (capture := self._capture) is not None:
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
        self._cached = None

    def clear(self) -> None:
        """Forget every span, the open ones too. A running session goes on, with new files."""
        if (capture := self._capture) is None:
            self._hold([], [])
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
            whose = {"rank": section.rank, "workers": section.workers}
            rows += [
                {**whose, "name": path[-1], "path": list(path), **asdict(stats), "share": share}
                for path, stats, share in (*section.rows, section.idle)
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
        merge = [merge] if isinstance(merge, str | os.PathLike) else merge
        target, others = Path(path).expanduser(), [Path(trace) for trace in merge]
        kind = target.suffix.lower()
        if kind not in (".json", ".html"):
            raise ValueError(f"expected a name that ends in .json or .html, but got {str(path)!r}")
        if others and kind != ".json":
            raise ValueError("traces can be merged into a .json file only")
        profile = self._profile()
        pieces = _trace(profile, others) if kind == ".json" else [_html().render(profile)]
        if self._recorded_here:
            ours = [each.rank for each in profile.recordings if each.pid == os.getpid()]
            target = _for_rank(target, ours[0] if ours else None)
        _write(target, pieces)
        return target

    def __str__(self) -> str:
        return self.table()

    def __repr__(self) -> str:
        return f"<ProfileReport of {len(self._profile().names)} span names>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return str(_html().table(self._profile()))

    def __reduce__(self) -> tuple[Any, ...]:
        return report_from_text, ("".join(_trace(self._profile(), [])),)


def _html() -> Any:
    from .._display.html import page  # now, as most sessions never need it

    return page


def _trace(profile: Profile, merge: list[Path]) -> Iterator[str]:
    from .._formats.torch_trace import TorchTrace
    from .._formats.trace_writer import trace_text

    others = [TorchTrace(path, profile.timeline.corrections) for path in merge]
    return trace_text(profile.timeline, profile.source_notes, others)


def _for_rank(path: Path, rank: int | None) -> Path:
    # Any other number in a name may be every rank's, as in `gpt2/run.json` or `lora-rank4.json`.
    if not rank or path.stem.rpartition(".")[2] == f"rank{rank}":
        return path
    return path.with_suffix(f".rank{rank}{path.suffix}")


def _write(path: Path, pieces: Iterable[str]) -> None:
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{unique_name()}.partial")
    try:
        # A lone surrogate, as from an undecodable file name, comes out as its JSON escape.
        with open(partial, "x", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            file.writelines(pieces)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def load_report(path: str | os.PathLike[str], *more: str | os.PathLike[str]) -> ProfileReport:
    """Read a saved `.json` trace, a folder of record files or one such file. Several are merged.

    A folder can be read while its program runs, or after a crash. Of a damaged profile you get
    what is readable, and `report.notes` says so; if nothing is, `ProfileFileError` says why.

    >>> with ProfileSession("run", quiet=True) as report, span("step"):
    ...     pass
    >>> load_report("run").stats == load_report(report.save("run.json")).stats == report.stats
    True
    """
    paths = {each.resolve(): each for each in (Path(name).expanduser() for name in (path, *more))}
    parts = [_read(each) for each in paths.values()]
    recordings = [recording for found, _ in parts for recording in found]
    return ProfileReport()._hold(recordings, [note for _, notes in parts for note in notes])


def profile_status(directory: str | os.PathLike[str]) -> JobStatus:
    """What each process that records into `directory` is doing, or was doing when it died.

    It reads only the files, so it works during a hang and after `kill -9`.

    >>> with ProfileSession("run", quiet=True, auto=True), span("load"):
    ...     print(profile_status("run"))
    main: alive, pid ...
      open spans: load (...
    """
    return job_status(Profile(*_read_folder(Path(directory).expanduser())))


def compare(old: ProfileReport, new: ProfileReport, threshold: float = 0.1) -> ProfileComparison:
    """Tell which spans of `new` are slower or faster than in `old`, by their median call.

    A span is `"slower"` when its median grew by more than `threshold` (0.1 is 10%), and the samples
    show that this is neither noise nor a busier machine. A change that they cannot vouch for is
    `"unsure"`, and is not among the `regressions`.

    >>> old, new = ProfileReport(), ProfileReport()
    >>> for ms in (10, 11, 10, 10, 11, 10, 10, 11):
    ...     old.record("load", ms / 1000), new.record("load", ms / 1000 * 1.02)
    ...     old.record("step", ms / 1000), new.record("step", ms / 1000 * 1.2)
    (...)
    >>> compare(old, new).regressions
    ['step']
    """
    for report in (old, new):
        if not isinstance(report, ProfileReport):
            raise TypeError(
                f"compare() takes two reports, got {type(report).__name__}; "
                "open a saved profile with load_report(path)"
            )
    return compare_profiles(old._profile(), new._profile(), threshold)


def report_from_text(text: str) -> ProfileReport:
    return ProfileReport()._hold(*read_trace(text, "the pickled report"))


def _read(path: Path) -> tuple[list[Recording], list[str]]:
    if path.is_dir():
        return _read_folder(path)
    if path.suffix.lower() == ".html":
        raise ProfileFileError(f"{path} is a page; only a report saved as .json can be loaded")
    with open(path, "rb") as file:
        if file.read(len(MAGIC)) == MAGIC or path.suffix == SUFFIX:
            return [read_file(path)], []
    return read_trace(path.read_text(encoding="utf-8-sig", errors="replace"), str(path))


def _read_folder(folder: Path) -> tuple[list[Recording], list[str]]:
    files = sorted(path for path in folder.iterdir() if path.suffix == SUFFIX)
    recordings, notes = read_files(files)
    if notes and not recordings:
        raise ProfileFileError(notes[0])
    if not recordings:
        raise ProfileFileError(
            f"{folder} has no record files (*{SUFFIX}): no process has run a span under "
            "UNDERLAY_PROFILE or a session with this directory"
        )
    return recordings, notes
