"""Results on stdout, as tables or JSON; everything else on stderr."""

import json
import math
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from enum import Enum
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def printable(text: str) -> str:
    """Names come from files that anyone may have written, and must not steer the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def tell(message: str) -> None:
    click.echo(printable(message), err=True)


def in_color() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


@contextmanager
def working(activity: str) -> Iterator[None]:
    """A spinner and the time so far, on a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), activity, TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
        progress.add_task(activity, total=None)
        yield


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A heading that starts with `>` aligns right. A terminal folds long cells; a pipe does not."""
    right = [heading.startswith(">") for heading in headings]
    cells = [[h.removeprefix(">") for h in headings], *([*map(printable, row)] for row in rows)]
    if not sys.stdout.isatty():
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        pads = [str.rjust if flag else str.ljust for flag in right]
        for row in cells:
            padded = (pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True))
            click.echo("  ".join(padded).rstrip())
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold cyan")
    for heading, flag in zip(cells[0], right, strict=True):
        table.add_column(heading, justify="right" if flag else "left", overflow="fold")
    for row in cells[1:]:
        table.add_row(*map(Text, row))  # A str would be read as markup.
    Console(color_system="auto" if in_color() else None).print(table)


def fields(record: Any, *properties: str) -> dict[str, Any]:
    """A dataclass as a dict, with the properties named."""
    return asdict(record) | {name: getattr(record, name) for name in properties}


def _plain(value: object) -> object:
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, Mapping):
        return {str(_plain(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=repr)
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_number or value is None else str(value)


def show_json(value: object) -> None:
    """Strict JSON. What it has no form for, such as a path or infinity, becomes text."""
    click.echo(json.dumps(_plain(value), indent=2, allow_nan=False))


def format_size(size: float) -> str:
    for unit, scale in ("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


def format_duration(seconds: float) -> str:
    for unit, scale in ("d", 86400), ("h", 3600), ("min", 60), ("s", 1):
        if seconds >= scale:
            return f"{seconds / scale:.1f} {unit}"
    return f"{seconds * 1000:.0f} ms"
