"""A profile as text that fits a terminal."""

import math
import textwrap
from collections import Counter
from collections.abc import Iterator

from .._analysis.findings import describe_warm_up, find_findings, straggler_notes
from .._analysis.hotspots import find_hotspots
from .._analysis.profile import Profile
from .._analysis.sections import Path, Row, Section, pool_ranks
from .._analysis.stragglers import find_stragglers
from .._analysis.text import format_seconds, printable_name, shorten, width_of
from .._libraries.names import GC, IMPORT

_HEADINGS = ["calls", "total", "self", "mean", "p50", "p99", "share", "errors"]
_DROP_ORDER = ["mean", "p50", "p99", "self", "calls", "errors", "share"]
_MOST_SIBLINGS, _MOST_RANKS, _MOST_HOTSPOTS = 100, 16, 5
_NARROWEST_NAME, _LEAST_SHARE = 18, 0.005

_BOLD, _DIM, _RED, _YELLOW = "1", "2", "31", "33"

Line = tuple[str, dict[str, str], str]  # a name, its cells by heading, and a style


def render(profile: Profile, width: int, color: bool) -> str:
    def wrap(sentences: list[tuple[str, str]]) -> str:
        return "\n".join(
            _paint(line, style, color)
            for text, style in sentences
            for line in textwrap.wrap(printable_name(text), width, break_on_hyphens=False)
        )

    trees, findings = list(pool_ranks(profile.sections)), find_findings(profile)
    styled = [(each.text, "" if each.kind == "compute" else _BOLD) for each in findings]
    parts = [wrap([*styled, (describe_warm_up(profile), _DIM)])]
    # A launcher's own section is empty, and says nothing.
    blocks = [_tree(section) for section, _ in trees]
    blocks = [block for block in blocks if len(block) > 2] or blocks
    if any(section.rows for section in profile.sections):
        headings = [name for name in _HEADINGS if any(name in b[1] for k in blocks for b in k[1:])]
        parts.append(_grid(blocks, headings, width, color))
        slow = [straggler.rank for straggler in find_stragglers(profile)[0]]
        for whole, ranks in trees:
            for block in _rank_columns(whole, ranks, slow, width) if ranks else ():
                parts.append(_grid([block], list(block[0][1]), width, color))
    else:
        parts.append("No spans were recorded.")
    if hot := _hotspots(profile):
        parts.append(_grid([hot], ["total"], width, color))
    remarks = straggler_notes(profile, findings)[:_MOST_RANKS]
    if any(len(ranks) > _MOST_RANKS for _, ranks in trees):
        remarks.append(f"Only {_MOST_RANKS} ranks have a column, stragglers first.")
    parts.append(wrap([(text, _YELLOW) for text in remarks + profile.notes]))
    return "\n\n".join(filter(None, parts))


def _hotspots(profile: Profile) -> list[Line]:
    spots, total = find_hotspots(profile.recordings)
    spots = [spot for spot in spots if spot.seconds >= total / 100]
    lines: list[Line] = []
    for spot in sorted(spots, key=lambda spot: spot.library)[:_MOST_HOTSPOTS]:
        label = printable_name(f"  {spot} in {spot.span}".replace("`", ""))
        lines.append((label, {"total": format_seconds(spot.seconds)}, ""))
    return lines and [("hottest lines", {"total": "total"}, _BOLD), *lines]


def _shown(section: Section) -> Iterator[Row | Line]:
    """Its rows, with one line in place of the smallest of very many siblings."""
    # Collections and imports turn up everywhere, and the brief ones say nothing.
    paths = [row.path for row in section.rows if row.path[-1] not in (GC, IMPORT)]
    wanted = {path[: depth + 1] for path in paths for depth in range(len(path))}
    rows = [row for row in section.rows if row.share >= _LEAST_SHARE or row.path in wanted]
    siblings = Counter(row.path[:-1] for row in rows)
    seen: Counter[Path] = Counter()
    hidden_from = math.inf
    for row in rows:
        parent = row.path[:-1]
        if len(parent) >= hidden_from:
            continue
        seen[parent] += 1
        if seen[parent] > _MOST_SIBLINGS:
            hidden_from = len(parent)
            yield "  " * len(row.path) + f"({siblings[parent] - _MOST_SIBLINGS:,} more)", {}, _DIM
        else:
            hidden_from = math.inf
            yield row


def _label(row: Row) -> str:
    return "  " * len(row.path) + printable_name(row.path[-1])


def _tree(section: Section) -> list[Line]:
    heading = f"{section.title} ({format_seconds(section.wall)})"
    lines: list[Line] = [(heading, {name: name for name in _HEADINGS}, _BOLD)]
    for row in _shown(section):
        if not isinstance(row, Row):
            lines.append(row)
            continue
        stats = row.stats
        times = stats.total, stats.self_time, stats.mean, stats.p50, stats.p99
        values = [f"{stats.count:,}", *map(format_seconds, times), f"{row.share:.1%}"]
        values += [f"{stats.errors:,}"] if stats.errors else []
        cells = dict(zip(_HEADINGS, values, strict=False))
        lines.append((_label(row), cells, _RED if stats.errors else ""))
    idle = section.idle
    cells = {"total": format_seconds(idle.stats.total), "share": f"{idle.share:.1%}"}
    return [*lines, (_label(idle), cells, _DIM)]


def _rank_columns(
    whole: Section, sections: list[Section], slow: list[int], width: int
) -> Iterator[list[Line]]:
    """Each rank's totals, in as many blocks as the width calls for."""
    chosen = sorted(sections, key=lambda section: section.rank not in slow)[:_MOST_RANKS]
    totals = {
        f"rank {section.rank}": section.totals | {(): section.idle.stats.total}
        for section in sorted(chosen, key=lambda section: section.rank or 0)
    }
    rows = [(_label(row), row.path, "") for row in _shown(whole) if isinstance(row, Row)]
    rows.append((_label(whole.idle), (), _DIM))
    title = "workers' total" if whole.workers else "total"
    step = max((width - _NARROWEST_NAME) // (max(8, *map(len, totals)) + 2), 1)
    for first in range(0, len(totals), step):
        ranks = list(totals)[first : first + step]
        block: list[Line] = [(title, {rank: rank for rank in ranks}, _BOLD)]
        for label, path, style in rows:
            cells = {r: format_seconds(totals[r][path]) for r in ranks if path in totals[r]}
            block.append((label, cells, style))
        yield block


def _grid(blocks: list[list[Line]], headings: list[str], width: int, color: bool) -> str:
    lines = [line for block in blocks for line in block]
    widths = {name: max(len(cells.get(name, "")) for _, cells, _ in lines) + 2 for name in headings}
    longest = max(width_of(name) for name, _, _ in lines)
    for name in _DROP_ORDER:
        if sum(widths.values()) + min(longest, _NARROWEST_NAME) > width:
            widths.pop(name, None)
    room = max(min(longest, width - sum(widths.values())), 4)

    def text(name: str, cells: dict[str, str], style: str) -> str:
        name = shorten(name, room)
        figures = "".join(cells.get(heading, "").rjust(size) for heading, size in widths.items())
        return _paint((name + " " * (room - width_of(name)) + figures).rstrip(), style, color)

    return "\n\n".join("\n".join(text(*line) for line in block) for block in blocks)


def _paint(text: str, style: str, color: bool) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if color and style else text
