"""Writing a report to a file."""

import os
from collections.abc import Iterable
from pathlib import Path

from ._recording._storage import unique_name
from ._report import ProfileReport


def save(report: ProfileReport, path: Path, merge: list[Path]) -> Path:
    kind = path.suffix.lower()
    if kind not in (".json", ".html"):
        raise ValueError(f"expected a name that ends in .json or .html, but got {str(path)!r}")
    if merge and kind != ".json":
        raise ValueError("traces can be merged into a .json file only")
    profile = report._profile()
    pieces: Iterable[str]
    if kind == ".json":
        from ._formats._torch_trace import read_torch_trace
        from ._formats._trace import trace_text

        pieces = trace_text(profile, [read_torch_trace(trace) for trace in merge])
    else:
        from ._display import _html

        pieces = [_html.render(profile)]
    if report._contents.recorded_here:
        ours = [each.rank for each in profile.recordings if each.pid == os.getpid()]
        path = _for_rank(path, ours[0] if ours else None)
    _write(path, pieces)
    return path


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
