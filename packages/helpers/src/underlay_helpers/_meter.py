"""The text of a progress bar, which matches tqdm's."""

from __future__ import annotations

from ._ansi import ansistrip

BLOCKS = " ▏▎▍▌▋▊▉█"
ASCII_BLOCKS = " 123456789#"


def _clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute:02}:{second:02}"


def _si(x: float) -> str:
    """Three significant digits and an SI prefix."""
    for prefix in ("", *"kMGTPEZ"):
        if abs(x) < 999.5:
            return f"{x:.{2 if abs(x) < 9.995 else 1 if abs(x) < 99.95 else 0}f}{prefix}"
        x /= 1000
    return f"{x:.1f}Y"


def _speed(per_second: float, unit: str, unit_scale: bool) -> str:
    if not per_second:
        return f"?{unit}/s"
    x, label = (1 / per_second, f"s/{unit}") if 0 < per_second < 1 else (per_second, f"{unit}/s")
    return (_si(x) if unit_scale else f"{x:5.2f}") + label


def width(text: str) -> int:
    """The columns that `text` takes in a terminal."""
    from unicodedata import east_asian_width

    return sum(1 + (east_asian_width(char) in "FW") for char in ansistrip(text))


def _fit(line: str, columns: int) -> str:
    """A line that wraps cannot be redrawn, so a long one is cut."""
    if width(line) > columns:
        line = ansistrip(line)[:columns]
        while width(line) > columns:
            line = line[:-1]
    return line


def meter(
    n: float,
    total: float | None,
    elapsed: float,
    *,
    desc: str,
    unit: str,
    unit_scale: bool,
    columns: int | None,
    blocks: str,
) -> str:
    """One line, `columns` wide at most. With no width, the bar itself takes ten."""
    number = _si if unit_scale else str
    per_second = n / elapsed if elapsed else 0
    speed = _speed(per_second, unit, unit_scale)
    label = desc and desc.removesuffix(": ") + ": "
    if not total or n >= total + 0.5 or total == float("inf"):
        line = f"{label}{number(n)}{unit} [{_clock(elapsed)}, {speed}]"
    else:
        remaining = _clock(max(total - n, 0) / per_second) if per_second > 0 else "?"
        left = f"{label}{n / total * 100:3.0f}%|"
        right = f"| {number(n)}/{number(total)} [{_clock(elapsed)}<{remaining}, {speed}]"
        cells = max(1, columns - width(left + right)) if columns else 10
        steps = len(blocks) - 1
        full, part = divmod(int(min(max(n / total, 0), 1) * cells * steps), steps)
        line = left + (blocks[-1] * full + blocks[part]).ljust(cells)[:cells] + right
    return _fit(line, columns) if columns else line
