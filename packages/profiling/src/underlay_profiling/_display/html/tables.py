"""The tree of spans as HTML tables. They read well alone; in the page, `table.js` sorts them."""

import heapq
import html
from collections.abc import Iterable, Iterator, Sequence

from ..._analysis.profile import Profile
from ..._analysis.sections import NO_SPAN, Row, Section, pool_ranks
from ..._analysis.text import format_seconds, printable_name
from .colors import colors_of

_TIMES = {"total": "total", "self_time": "self", "mean": "mean", "p50": "p50", "p99": "p99"}
_KEPT_END = 11


def text_html(text: str) -> str:
    return html.escape(printable_name(text))


def time_text(seconds: float) -> str:
    """Return a time as the terminal's table has it, but for the micro sign."""
    return format_seconds(seconds).replace("us", "\N{MICRO SIGN}s")


class Index:
    """The numbers by which the page finds a row's spans in the timeline, and their colours."""

    def __init__(self, profile: Profile) -> None:
        self.colors = colors_of(profile)
        self._processes = {recording: place for place, recording in enumerate(profile.recordings)}
        paths = dict.fromkeys(row.path for section in profile.sections for row in section.rows)
        self.paths = {path: place for place, path in enumerate(paths)}

    def processes(self, section: Section) -> str:
        return " ".join(str(self._processes[recording]) for recording in section.recordings)


def notes_html(notes: Iterable[str]) -> str:
    """Return a paragraph for each note."""
    return "".join(f'<p class="note">{text_html(note)}</p>' for note in notes)


def _cell(value: float, text: str) -> str:
    return f'<td data-value="{value!r}">{text}</td>'


def _bar(value: float, share: float, text: str) -> str:
    return f'<td class="bar" data-value="{value!r}" style="--share:{min(share, 1):.1%}">{text}</td>'


def _row(row: Row, index: Index, cells: Iterable[str]) -> str:
    depth, name, errors = len(row.path) - 1, row.path[-1], row.stats.errors
    raised = f'<span class="raised">{errors:,} raised</span>' if errors else ""
    hue, shade = index.colors[name]
    # With too little room the middle goes, as the names of layers differ at their ends.
    last_word = max(name.rfind(" "), 0) or len(name)
    cut = len(name) - _KEPT_END if len(name) > 2 * _KEPT_END else last_word
    parts = f'<span class="head">{text_html(name[:cut])}</span><span>{text_html(name[cut:])}</span>'
    return (
        f'<tr data-depth="{depth}" data-path="{index.paths[row.path]}" '
        f'style="--depth:{depth};--hue:{hue};--shade:{shade}">'
        f'<th scope="row" title="{text_html(name)}"><div><span class="name">{parts}</span>{raised}'
        f"</div></th>{''.join(cells)}</tr>"
    )


def _table(kind: str, columns: Iterable[tuple[str, str]], rows: str) -> str:
    """Each column has a heading, and the processes that it sums."""
    head = "".join(
        f'<th scope="col" data-processes="{processes}">{text_html(heading)}</th>'
        for heading, processes in columns
    )
    return f'<table class="{kind}"><thead><tr>{head}</tr></thead>{rows}</table>'


def _folding(title: str, detail: str, content: str) -> str:
    return f"<details open><summary><b>{text_html(title)}</b> {detail}</summary>{content}</details>"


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


def _tree(section: Section, index: Index, most_rows: int) -> str:
    rows, note = _longest(section, most_rows)
    body = "".join(_row(row, index, _figures(row)) for row in rows)
    _, idle, share = section.idle
    uncovered = (
        f'<tr><th scope="row">{NO_SPAN}</th><td></td><td>{time_text(idle.total)}</td>'
        f"{'<td></td>' * (len(_TIMES) - 1)}{_bar(share, share, f'{share:.1%}')}</tr>"
    )
    processes = index.processes(section)
    columns = [(name, processes) for name in ("span", "calls", *_TIMES.values(), "share")]
    table = _table("spans", columns, f"<tbody>{body}</tbody><tfoot>{uncovered}</tfoot>")
    wall = time_text(section.wall) + " in all" * (len(section.recordings) > 1)
    return _folding(section.title, wall, table + note)


def _by_rank(whole: Section, ranks: Sequence[Section], index: Index, most_rows: int) -> str:
    def cells(row: Row) -> Iterator[str]:
        figures = [rank.totals.get(row.path) for rank in ranks]
        most = max(figure or 0 for figure in figures) or 1
        for total in figures:
            yield _cell(0, "-") if total is None else _bar(total, total / most, time_text(total))

    rows, note = _longest(whole, max(most_rows * 8 // len(ranks), 1))
    body = "".join(_row(row, index, cells(row)) for row in rows)
    columns = [(f"rank {section.rank}", index.processes(section)) for section in ranks]
    table = _table("ranks", [("span", index.processes(whole)), *columns], f"<tbody>{body}</tbody>")
    return _folding(whole.title, "total time of each rank", table + note)


def tables_html(profile: Profile, index: Index, most_rows: int) -> str:
    """Return a table for the main process and one for its workers; for ranks, also by rank."""
    tables = []
    for whole, ranks in pool_ranks([each for each in profile.sections if each.rows]):
        tables.append(_tree(whole, index, most_rows))
        if ranks:
            tables.append(_by_rank(whole, ranks, index, most_rows))
    return "".join(tables) or '<p class="empty">No span was recorded.</p>'
