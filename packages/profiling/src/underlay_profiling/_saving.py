"""Writing a report to a file."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ._report import ProfileReport
from ._storage import unique_name


def save(report: ProfileReport, path: Path, merge: list[Path]) -> Path:
    kind = path.suffix.lower()
    if kind not in (".json", ".html"):
        raise ValueError(f"expected a name that ends in .json or .html, but got {str(path)!r}")
    if merge and kind != ".json":
        raise ValueError("traces can be merged into a .json file only")
    profile = report._profile()
    pieces: Iterable[str]
    if kind == ".json":
        from ._torch_trace import read_torch_trace
        from ._trace import trace_text

        pieces = trace_text(profile, [read_torch_trace(trace) for trace in merge])
    else:
        from . import _html

        pieces = [_html.render(report)]
    if report._contents.recorded_here:
        ours = [each.rank for each in profile.recordings if each.pid == os.getpid()]
        path = _for_rank(path, ours[0] if ours else None)
    _write(path, pieces)
    return path


def _for_rank(path: Path, rank: int | None) -> Path:
    numbers = map(int, re.findall("[0-9]+", f"{path.parent.name} {path.name}"))
    return path if not rank or rank in numbers else path.with_suffix(f".rank{rank}{path.suffix}")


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
