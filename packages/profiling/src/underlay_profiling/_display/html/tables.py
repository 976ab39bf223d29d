"""The tree of spans as HTML tables. They read well alone; in the page, `table.js` sorts them."""

import heapq
import html
from collections.abc import Iterable, Iterator, Sequence

from ..._analysis.profile import Profile
from ..._analysis.sections import NO_SPAN, Row, Section, pool_ranks
from ..._analysis.text import format_seconds, printable_name

_TIMES = {"total": "total", "self_time": "self", "mean": "mean", "p50": "p50", "p99": "p99"}


def _text(text: str) -> str:
    return html.escape(printable_name(text))


def time_text(seconds: float) -> str:
    """Return a time as the terminal's table has it, but for the micro sign."""
    return format_seconds(seconds).replace("us", "\N{MICRO SIGN}s")


def hues_of(sections: Sequence[Section]) -> dict[str, int]:
    """Give each name a hue far from its neighbours' and from red, which marks errors."""
    places: dict[str, int] = {}
    hues = {}
    for section in sections:
        for *_, name in (row.path for row in section.rows):
            layer = name.removesuffix(" forward").removesuffix(" backward")
            hues[name] = 55 + (200 + places.setdefault(layer, len(places)) * 111) % 290
    return hues


def notes_html(notes: Iterable[str]) -> str:
    """Return a paragraph for each note."""
    return "".join(f'<p class="note">{_text(note)}</p>' for note in notes)


def _cell(value: float, text: str) -> str:
    return f'<td data-value="{value!r}">{text}</td>'


def _bar(value: float, share: float, text: str) -> str:
    return f'<td class="bar" data-value="{value!r}" style="--share:{min(share, 1):.1%}">{text}</td>'


def _row(row: Row, hues: dict[str, int], cells: Iterable[str]) -> str:
    depth, name, errors = len(row.path) - 1, _text(row.path[-1]), row.stats.errors
    raised = f'<span class="raised">{errors:,} raised</span>' if errors else ""
    return (
        f'<tr data-depth="{depth}" style="--depth:{depth};--hue:{hues[row.path[-1]]}">'
        f'<th scope="row" title="{name}"><span class="name">{name}</span>{raised}</th>'
        f"{''.join(cells)}</tr>"
    )


def _table(kind: str, section: Section, headings: Iterable[str], rows: str) -> str:
    pids = " ".join(str(recording.pid) for recording in section.recordings)
    head = "".join(f'<th scope="col">{_text(heading)}</th>' for heading in ("span", *headings))
    return f'<table class="{kind}" data-pids="{pids}"><thead><tr>{head}</tr></thead>{rows}</table>'


def _folding(title: str, detail: str, content: str) -> str:
    return f"<details open><summary><b>{_text(title)}</b> {detail}</summary>{content}</details>"


def _longest(section: Section, most_rows: int) -> tuple[list[Row], str]:
    """Return the rows worth their room, with those around them, and a note if any are left out."""
    longest = heapq.nlargest(most_rows, section.rows, key=lambda row: row.stats.total)
    paths = {row.path[: depth + 1] for row in longest for depth in range(len(row.path))}
    rows = [row for row in section.rows if row.path in paths]
    left_out = len(section.rows) - len(rows)
    note = f"The {left_out:,} shortest rows are left out. report.rows() has them all."
    return rows, notes_html([note] if left_out else [])


def _figures(row: Row) -> Iterator[str]:
    yield _cell(row.stats.count, f"{row.stats.count:,}")
    for field in _TIMES:
        seconds = getattr(row.stats, field)
        yield _cell(seconds, time_text(seconds))
    yield _bar(row.share, row.share, f"{row.share:.1%}")


def _tree(section: Section, hues: dict[str, int], most_rows: int) -> str:
    rows, note = _longest(section, most_rows)
    body = "".join(_row(row, hues, _figures(row)) for row in rows)
    share = section.uncovered_share
    uncovered = (
        f'<tr><th scope="row">{NO_SPAN}</th><td></td><td>{time_text(section.uncovered)}</td>'
        f"{'<td></td>' * (len(_TIMES) - 1)}{_bar(share, share, f'{share:.1%}')}</tr>"
    )
    headings = ("calls", *_TIMES.values(), "share")
    table = _table("spans", section, headings, f"<tbody>{body}</tbody><tfoot>{uncovered}</tfoot>")
    wall = time_text(section.wall) + " in all" * (len(section.recordings) > 1)
    return _folding(section.title, wall, table + note)


def _by_rank(whole: Section, ranks: Sequence[Section], hues: dict[str, int], most_rows: int) -> str:
    totals = [{row.path: row.stats.total for row in section.rows} for section in ranks]

    def cells(row: Row) -> Iterator[str]:
        figures = [rank.get(row.path) for rank in totals]
        most = max(figure or 0 for figure in figures) or 1
        for total in figures:
            yield _cell(0, "-") if total is None else _bar(total, total / most, time_text(total))

    rows, note = _longest(whole, max(most_rows * 8 // len(ranks), 1))
    body = "".join(_row(row, hues, cells(row)) for row in rows)
    headings = (f"rank {section.rank}" for section in ranks)
    table = _table("ranks", whole, headings, f"<tbody>{body}</tbody>")
    return _folding(whole.title, "total time of each rank", table + note)


def tables_html(profile: Profile, hues: dict[str, int], most_rows: int) -> str:
    """Return a table for the main process and one for its workers; for ranks, also by rank."""
    tables = []
    for whole, ranks in pool_ranks([each for each in profile.sections if each.rows]):
        tables.append(_tree(whole, hues, most_rows))
        if ranks:
            tables.append(_by_rank(whole, ranks, hues, most_rows))
    return "".join(tables) or '<p class="empty">No span was recorded.</p>'
