"""The result of comparing two runs, and its table."""

from dataclasses import dataclass
from typing import Literal

from ._display._text import format_seconds, printable_name, width_of

_HEADINGS = ("span", "old p50", "new p50", "change", "noise", "total", "calls", "verdict")


@dataclass(frozen=True)
class SpanChange:
    """How the spans of one name differ between two runs. Times are in seconds.

    `change` is that of the median call, as a fraction: 0.2 is 20% slower. `noise` is how far off
    the scatter of the calls may put it, or None with fewer than four calls. What a run lacks is
    None or zero.
    """

    name: str
    verdict: Literal["slower", "faster", "unsure", "added", "removed", "same"]
    change: float | None = None
    noise: float | None = None
    old_median: float | None = None
    new_median: float | None = None
    old_total: float = 0.0
    new_total: float = 0.0
    old_calls: int = 0
    new_calls: int = 0


def _cells(row: SpanChange) -> tuple[str, ...]:
    gained = row.new_total - row.old_total
    same_calls = row.old_calls == row.new_calls
    return (
        printable_name(row.name),
        "-" if row.old_median is None else format_seconds(row.old_median),
        "-" if row.new_median is None else format_seconds(row.new_median),
        "-" if row.change is None else f"{row.change:+.1%}",
        "-" if row.noise is None else f"{row.noise:.1%}",
        ("-" if gained < 0 else "+") + format_seconds(abs(gained)),
        f"{row.new_calls:,}" if same_calls else f"{row.old_calls:,} -> {row.new_calls:,}",
        row.verdict,
    )


@dataclass(frozen=True, repr=False)
class ProfileComparison:
    """What `compare` found. It prints as a table.

    `rows` has a `SpanChange` for each name, the regressions first, and `notes` says what limits the
    comparison. `dataclasses.asdict` of it is fit for JSON.
    """

    rows: tuple[SpanChange, ...]
    threshold: float
    notes: tuple[str, ...] = ()

    @property
    def regressions(self) -> list[str]:
        """The names of the spans that are slower, the one whose total changed most first."""
        return [row.name for row in self.rows if row.verdict == "slower"]

    def __repr__(self) -> str:
        table = [_HEADINGS, *map(_cells, self.rows)]
        widths = [max(map(width_of, column)) for column in zip(*table, strict=True)]
        lines = []
        for name, *figures, verdict in table:
            padded = name + " " * (widths[0] - width_of(name))
            lines.append("  ".join([padded, *map(str.rjust, figures, widths[1:]), verdict]))
        count = len(self.regressions)
        found = "1 span is" if count == 1 else f"{count} spans are" if count else "No span is"
        lines.append(f"{found} clearly more than {self.threshold * 100:g}% slower.")
        return "\n".join([*lines, *(f"note: {note}" for note in self.notes)])
