"""Sessions, and the report of the current one."""

import atexit
import os
import sys
from pathlib import Path

from .._recording.process_tree import default_max_records
from .capture import Capture
from .report import ProfileReport


class _LatestReport(ProfileReport):
    """Whichever report is current: the innermost running session's, or else the last to end.

    >>> with ProfileSession(quiet=True):
    ...     profile_report.record("load", 0.5)
    >>> profile_report["load"]
    [0.5]
    """


profile_report: ProfileReport = _LatestReport()
"""Whichever report is current: the innermost running session's, or else the last to end."""

_running: list["ProfileSession"] = []


class ProfileSession:
    """Records every span of this process and of its descendants, and prints the table at the end.

    With a `directory`, each process's record file stays there, for `load_report` to read during
    the run or after a crash. `quiet` leaves out the printing. Each process keeps `max_records`
    records of 32 bytes (12 million, or `UNDERLAY_PROFILE_MAX_RECORDS`); past them the timeline is
    cut, while the statistics go on. Sessions nest, and each gets all that happens during it.

    With `auto`, it also finds the steps of a torch program, records spans for their parts, and
    samples Python stacks and memory. The report then has `findings` and `hotspots()`.

    >>> session = ProfileSession(quiet=True)
    >>> report = session.start()
    >>> with span("kept"):
    ...     pass
    >>> session.pause()
    >>> with span("left out"):
    ...     pass
    >>> list(session.stop().stats)
    ['kept']
    """

    _auto = False  # for one that the first release pickled

    def __init__(
        self,
        directory: str | os.PathLike[str] | None = None,
        quiet: bool = False,
        *,
        max_records: int | None = None,
        auto: bool = False,
    ) -> None:
        if max_records is not None and not (type(max_records) is int and 0 <= max_records < 2**63):
            raise ValueError(f"max_records must be a whole number, but got {max_records!r}")
        self._directory = None if directory is None else Path(directory).expanduser().absolute()
        self._quiet, self._max_records, self._auto = quiet, max_records, bool(auto)
        self._report: ProfileReport | None = None

    def start(self) -> ProfileReport:
        """Begin recording, and return the report, which can be read at any time."""
        if self._capture() is not None:
            raise RuntimeError("this session is already running; make another one to nest them")
        limit = default_max_records() if self._max_records is None else self._max_records
        report = ProfileReport()
        report._capture, report._recorded_here = Capture(self._directory, limit, self._auto), True
        self._report = report
        _make_current(report)
        _running.append(self)
        # Registered afresh, so that it runs before the hooks that clear up after sessions.
        atexit.unregister(_stop_all)
        atexit.register(_stop_all)
        return report

    def stop(self) -> ProfileReport:
        """End the session if it is running, and return its report. Open spans are left out."""
        if self._report is None:
            raise RuntimeError("this session has not started; call start() or use it in a with")
        if (capture := self._capture()) is not None:
            _running.remove(self)
            try:
                self._report._hold(*capture.finish())
            finally:
                self._report._capture = None
                _make_current(_running[-1]._report if _running else self._report)
            if not self._quiet:
                _show(self._report)
        return self._report

    def pause(self) -> None:
        """Leave out the spans that open from now on, in every process, until `unpause`."""
        self._running_capture("pause").set_paused(True)

    def unpause(self) -> None:
        """Record again."""
        self._running_capture("unpause").set_paused(False)

    def __enter__(self) -> ProfileReport:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _capture(self) -> Capture | None:
        capture = None if self._report is None else self._report._capture
        return capture if capture is not None and capture.is_ours else None

    def _running_capture(self, action: str) -> Capture:
        if (capture := self._capture()) is None:
            raise RuntimeError(f"cannot {action} a session that is not running in this process")
        return capture


def profile_environment(directory: str | os.PathLike[str], auto: bool = True) -> dict[str, str]:
    """The variables that make a program and its descendants record into `directory`, unedited.

    This is how `underlay profile run` starts its command. `auto` is as for `ProfileSession`.

    >>> import os, subprocess, sys
    >>> variables = {**os.environ, **profile_environment("run")}
    >>> _ = subprocess.run([sys.executable, "-c", "import gc; gc.collect()"], env=variables)
    >>> "gc.collect" in load_report("run").stats
    True
    """
    variables = {"UNDERLAY_PROFILE": str(Path(directory).expanduser().absolute())}
    if auto:
        folders = str(Path(__file__).parent / "startup"), os.environ.get("PYTHONPATH")
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    return variables


def _make_current(report: ProfileReport | None) -> None:
    # With one dictionary of attributes between them, each sees what is done to the other.
    profile_report.__dict__ = vars(report)


def _stop_all() -> None:
    for session in _running[::-1]:
        session.stop()


def _show(report: ProfileReport) -> None:
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        ipython.display.display(report)
    elif sys.stdout is not None:
        color = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        text = report.table(color=color and os.environ.get("TERM") != "dumb") + "\n"
        # One write, so that the tables of ranks that share a terminal do not interleave.
        sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
