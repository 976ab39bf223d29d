"""A profile as text that fits a terminal."""

import textwrap
from collections import Counter

from .._analysis.findings import describe_warm_up, find_findings
from .._analysis.hotspots import find_hotspots
from .._analysis.profile import Profile
from .._analysis.sections import NO_SPAN, Row, Section, pool_ranks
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
    trees = pool_ranks(profile.sections)
    stragglers = find_stragglers(profile)[0]
    slow = [straggler.rank for straggler in stragglers]
    blocks = [_tree(section) for section, _ in trees]
    by_rank = [
        block for whole, ranks in trees for block in _rank_columns(whole, ranks, slow, width)
    ]
    if not any(section.rows for section in profile.sections):
        parts = ["No spans were recorded."]
    else:
        # A launcher's own section is empty, and says nothing.
        blocks = [block for block in blocks if len(block) > 2] or blocks
        headings = [name for name in _HEADINGS if any(name in b[1] for k in blocks for b in k[1:])]
        parts = [_grid(blocks, headings, width, color)]
        parts += [_grid([block], list(block[0][1]), width, color) for block in by_rank]
    findings = find_findings(profile)
    if findings:
        styled = [(each.text, "" if each.kind == "compute" else _BOLD) for each in findings]
        parts.insert(
            0,
            "\n".join(
                _wrap(*each, width, color)
                for each in [*styled, (describe_warm_up(profile), _DIM)]
                if each[0]
            ),
        )
    if hot := _hotspots(profile):
        parts.append(_grid([hot], ["total"], width, color))
    said = any(finding.kind == "straggler" for finding in findings)
    remarks = [f"Straggler: {straggler}." for straggler in stragglers[:_MOST_RANKS] if not said]
    if any(len(ranks) > _MOST_RANKS for _, ranks in trees):
        remarks.append(f"Only {_MOST_RANKS} ranks have a column, stragglers first.")
    if remarks := remarks + profile.notes:
        parts.append("\n".join(_wrap(text, _YELLOW, width, color) for text in remarks))
    return "\n\n".join(parts)


def _wrap(text: str, style: str, width: int, color: bool) -> str:
    lines = textwrap.wrap(printable_name(text), width, break_on_hyphens=False)
    return "\n".join(_paint(line, style, color) for line in lines)


def _hotspots(profile: Profile) -> list[Line]:
    spots, total = find_hotspots(profile, profile.recordings)
    spots = sorted(
        (spot for spot in spots if spot.seconds >= total / 100), key=lambda spot: spot.library
    )
    lines: list[Line] = [
        (
            printable_name(f"  {spot} in {spot.span}".replace("`", "")),
            {"total": format_seconds(spot.seconds)},
            "",
        )
        for spot in spots[:_MOST_HOTSPOTS]
    ]
    return lines and [("hottest lines", {"total": "total"}, _BOLD), *lines]


def _shown(section: Section) -> list[Row | tuple[int, int]]:
    """Its rows, with a (depth, count) in place of the smallest of very many siblings."""
    # Collections and imports turn up everywhere, and the brief ones say nothing.
    parents = {
        row.path[:depth]
        for row in section.rows
        if row.path[-1] not in (GC, IMPORT)
        for depth in range(len(row.path))
    }
    rows = [
        row
        for row in section.rows
        if row.share >= _LEAST_SHARE or row.path[-1] not in (GC, IMPORT) or row.path in parents
    ]
    siblings = Counter(row.path[:-1] for row in rows)
    seen: Counter[tuple[str, ...]] = Counter()
    shown: list[Row | tuple[int, int]] = []
    hidden_depth = None
    for row in rows:
        parent = row.path[:-1]
        if hidden_depth is not None and len(parent) >= hidden_depth:
            continue
        hidden_depth = None
        seen[parent] += 1
        if seen[parent] > _MOST_SIBLINGS:
            hidden_depth = len(parent)
            shown.append((hidden_depth, siblings[parent] - _MOST_SIBLINGS))
        else:
            shown.append(row)
    return shown


def _label(row: Row) -> str:
    return "  " * len(row.path) + printable_name(row.path[-1])


def _tree(section: Section) -> list[Line]:
    heading = f"{section.title} ({format_seconds(section.wall)})"
    lines: list[Line] = [(heading, {name: name for name in _HEADINGS}, _BOLD)]
    for row in _shown(section):
        if not isinstance(row, Row):
            lines.append(("  " * (row[0] + 1) + f"({row[1]:,} more)", {}, _DIM))
            continue
        stats = row.stats
        times = stats.total, stats.self_time, stats.mean, stats.p50, stats.p99
        values = [f"{stats.count:,}", *map(format_seconds, times), f"{row.share:.1%}"]
        values += [f"{stats.errors:,}"] if stats.errors else []
        cells = dict(zip(_HEADINGS, values, strict=False))
        lines.append((_label(row), cells, _RED if stats.errors else ""))
    cells = {"total": format_seconds(section.uncovered), "share": f"{section.uncovered_share:.1%}"}
    return [*lines, (f"  {NO_SPAN}", cells, _DIM)]


def _rank_columns(
    whole: Section, sections: list[Section], slow: list[int], width: int
) -> list[list[Line]]:
    """Each rank's totals, in as many blocks as the width calls for."""
    if not sections:
        return []
    chosen = sorted(sections, key=lambda section: section.rank not in slow)[:_MOST_RANKS]
    totals = {
        f"rank {section.rank}": {row.path: row.stats.total for row in section.rows}
        | {(): section.uncovered}
        for section in sorted(chosen, key=lambda section: section.rank or 0)
    }
    rows = [(_label(row), row.path, "") for row in _shown(whole) if isinstance(row, Row)]
    rows.append((f"  {NO_SPAN}", (), _DIM))
    title = "workers' total" if whole.workers else "total"
    step = max((width - _NARROWEST_NAME) // (max(8, *map(len, totals)) + 2), 1)
    blocks = []
    for first in range(0, len(totals), step):
        ranks = list(totals)[first : first + step]
        block: list[Line] = [(title, {rank: rank for rank in ranks}, _BOLD)]
        for label, path, style in rows:
            cells = {r: format_seconds(totals[r][path]) for r in ranks if path in totals[r]}
            block.append((label, cells, style))
        blocks.append(block)
    return blocks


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
