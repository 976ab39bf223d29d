"""`load_report`."""

import os
from pathlib import Path

from ._analysis._model import Recording
from ._formats._record_file import read_file, read_files
from ._formats._soundness import ProfileFileError
from ._recording._layout import MAGIC, SUFFIX
from ._report import Contents, ProfileReport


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
    return _report(recordings, [note for _, notes in parts for note in notes])


def report_from_text(text: str) -> ProfileReport:
    from ._formats._trace_reader import read_trace

    return _report(*read_trace(text, "the pickled report"))


def _report(recordings: list[Recording], notes: list[str]) -> ProfileReport:
    contents = Contents()
    contents.hold(recordings, notes)
    return ProfileReport._of(contents)


def _read(path: Path) -> tuple[list[Recording], list[str]]:
    from ._formats._trace_reader import read_trace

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
    if not recordings:
        raise ProfileFileError(
            notes[0]
            if notes
            else f"{folder} has no record files (*{SUFFIX}): no process has run a span under "
            "UNDERLAY_PROFILE or a session with this directory"
        )
    return recordings, notes
