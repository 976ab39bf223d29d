"""`underlay cache`."""

import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

import underlay_diskcache
from underlay_diskcache import Cache, CacheEntry, CacheStats, FunctionStats
from underlay_helpers import pluralize

from .mistakes import FINDING, reporting
from .output import (
    fields,
    format_duration,
    format_size,
    json_option,
    printable,
    show_json,
    show_table,
    tell,
    working,
)

NO_FUNCTION = "(Cache.set)"


def _remember(context: click.Context, _: click.Parameter, directory: Path | None) -> None:
    if directory is not None:
        context.meta["underlay.directory"] = directory


# On the group and on each command, so that it may stand before the command's name or after it.
dir_option = click.option(
    "--dir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    callback=_remember,
    expose_value=False,
    help="The cache's folder; by default $UNDERLAY_CACHE_DIR, or the platform's.",
)


@contextmanager
def _opened(remote: str | None = None) -> Iterator[Cache]:
    directory = click.get_current_context().meta.get("underlay.directory")
    # The limit belongs to the programs that write. Assuming one here would make any prune of a
    # larger cache evict down to it.
    with (
        reporting(ValueError, ImportError, underlay_diskcache.StoreError),
        Cache(directory, size_limit=math.inf, remote=remote) as opened,
    ):
        yield opened


def _count(entries: int) -> str:
    return "1 entry" if entries == 1 else f"{entries:,} entries"


def _usage_row(name: str, usage: CacheStats | FunctionStats) -> list[str]:
    counts = [f"{n:,}" for n in (usage.entries, usage.hits, usage.misses)]
    rate = f"{usage.hit_rate:.0%}" if usage.hits or usage.misses else "-"
    return [name, format_size(usage.size), *counts, rate, format_duration(usage.seconds_saved)]


def _show_entries(entries: list[CacheEntry], as_json: bool) -> None:
    if as_json:
        show_json([fields(entry, "age") for entry in entries])
    elif entries:
        rows = (
            [_name(e), format_size(e.size), format_duration(e.age), e.digest, _brief(e.arguments)]
            for e in entries
        )
        show_table(["function", ">size", ">age", "key", "arguments"], rows)


def _name(each: CacheEntry | FunctionStats) -> str:
    return (each.function or NO_FUNCTION) + (f" ({Path(each.script).name})" if each.script else "")


def _brief(arguments: str | None) -> str:
    return f"{arguments[:57]}..." if arguments and len(arguments) > 60 else arguments or ""


def _moment(seconds: float | None) -> str:
    try:
        return "never" if seconds is None else time.strftime("%F %T", time.localtime(seconds))
    except (OverflowError, OSError, ValueError):  # A ttl of infinity.
        return "never"


def _entries_of(opened: Cache, function: str | None) -> list[CacheEntry]:
    entries = opened.entries(function)
    if function is not None and not entries:
        raise click.ClickException(
            f"no function {function!r} has entries in {opened.directory}; "
            "`underlay cache stats` lists those that do"
        )
    return entries


@click.group()
@dir_option
def cache() -> None:
    """See what a cache holds and saves, and tidy it."""


@cache.command()
@dir_option
@json_option
def stats(as_json: bool) -> None:
    """Size, hit rate and time saved, for each function."""
    with _opened() as opened:
        found = opened.stats()
    if as_json:
        functions = [fields(usage, "hit_rate") for usage in found.functions]
        totals = fields(found, "hit_rate") | {"functions": functions}
        show_json({name: totals[name] for name in totals if name not in ("size_limit", "remote")})
        return
    tell(f"Cache in {found.directory}")
    rows = [_usage_row(_name(usage), usage) for usage in found.functions]
    show_table(
        ["function", ">size", ">entries", ">hits", ">misses", ">hit rate", ">time saved"],
        [*rows, _usage_row("total", found)],
    )
    if found.remote_hits or found.remote_errors:
        hits, errors = pluralize("hit", found.remote_hits), pluralize("error", found.remote_errors)
        click.echo(f"remote: {hits}, {errors}")
    if found.network_filesystem:
        tell(
            f"The folder is on {found.network_filesystem}, so nodes share it; these figures are "
            f"of this node's tier, in {found.local_directory}"
        )


@cache.command("list")
@click.argument("function", required=False)
@click.option(
    "--sort",
    type=click.Choice(["age", "size"]),
    default="age",
    help="Newest first (the default), or largest.",
)
@click.option(
    "--limit", type=click.IntRange(min=1), help="Rows to show; by default 50 on a terminal, or all."
)
@dir_option
@json_option
def list_entries(function: str | None, sort: str, limit: int | None, as_json: bool) -> None:
    """Entries by age or size: all, or those of FUNCTION."""
    with _opened() as opened, working("Reading the index"):
        entries = _entries_of(opened, function)
    if sort == "size":
        entries.sort(key=lambda entry: -entry.size)
    shown = entries[: limit or (50 if sys.stdout.isatty() and not as_json else None)]
    _show_entries(shown, as_json)
    if not entries:
        tell(f"No entries in {opened.directory}")
    elif len(shown) < len(entries):
        tell(f"Showing {len(shown):,} of {_count(len(entries))}; --limit shows more")


@cache.command()
@click.argument("key")
@dir_option
@json_option
def show(key: str, as_json: bool) -> None:
    """One entry, with its call's arguments. KEY is from `list` or `f.key()`; its start will do."""
    start = key.strip().lower()
    with _opened() as opened, working("Reading the index"):
        entries = opened.entries() if start else []
    found = [e for e in entries if e.digest.startswith(start) or (e.key or "").startswith(start)]
    if not found:
        raise click.ClickException(
            f"no entry in {opened.directory} has the key {key!r}; `underlay cache list` shows keys"
        )
    # One call has an entry for each version of its files. Other keys that start alike are a doubt.
    if len({entry.key or entry.digest for entry in found}) > 1:
        raise click.ClickException(f"{len(found):,} keys start with {key!r}; give more of it")
    entry = found[0]
    if as_json:
        show_json(fields(entry, "age"))
    else:
        unknown = "not known, as it was not computed by a memoized call on this machine"
        lines = {
            "key": entry.digest,
            "function": entry.function or NO_FUNCTION,
            "script": entry.script,
            "arguments": unknown if entry.arguments is None else entry.arguments or "none",
            "size": format_size(entry.size),
            "created": _moment(entry.created),
            "last used": _moment(entry.last_used),
            "expires": _moment(entry.expires),
        }
        for label, text in lines.items():
            if text:
                click.echo(f"{label:<11}{printable(text)}")
    if len(found) > 1:
        tell(f"This is the newest of {_count(len(found))} with that key; `list` shows them all")


@cache.command()
@click.option("--size", metavar="SIZE", help="Keep this much, as in 5GB, most recently used first.")
@click.option("--older-than", metavar="AGE", help="Remove what was not used for this long: 30d.")
@click.option("--remote", is_flag=True, help="Prune $UNDERLAY_CACHE_REMOTE instead.")
@dir_option
def prune(size: str | None, older_than: str | None, remote: bool) -> None:
    """Remove expired entries and leftovers, and more by size or age."""
    for option, value, example in ("--size", size, "GB"), ("--older-than", older_than, "d"):
        # The package would read bytes or seconds, and empty the cache of someone who meant more.
        if value and value.strip().replace(".", "", 1).isdecimal() and float(value):
            raise click.ClickException(f"{option} {value} needs a unit, as in {value}{example}")
    url = os.environ.get("UNDERLAY_CACHE_REMOTE") if remote else None
    if remote and not url:
        raise click.ClickException("--remote needs the remote's URL in UNDERLAY_CACHE_REMOTE")
    with _opened(url) as opened, working("Pruning"):
        removed = opened.prune(size, older_than, remote=remote)
        left = opened.stats()
    kept = f"; kept {_count(left.entries)}, {format_size(left.size)}"
    click.echo(f"Removed {_count(removed)}{' from the remote' if remote else kept}")


@cache.command()
@click.argument("function", required=False)
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@dir_option
def clear(function: str | None, yes: bool) -> None:
    """Remove every entry, or those of FUNCTION."""
    with _opened() as opened:
        count = len(opened) if function is None else len(_entries_of(opened, function))
        what = f"{_count(count)} from {opened.directory}"
        try:
            if not (yes or click.confirm(f"Remove {what}?", err=True)):
                tell("Nothing was removed")
                return
        except click.Abort:
            if sys.stdin.isatty():
                raise
            raise click.ClickException("no one is there to answer; pass --yes") from None
        with working("Clearing"):
            removed = opened.clear(function)
    click.echo(f"Removed {_count(removed)}")


@cache.command()
@dir_option
@json_option
def verify(as_json: bool) -> int:
    """Check every byte, and remove what is damaged. Exits 1 if anything was."""
    with _opened() as opened, working("Verifying"):
        damaged = opened.verify()
        sound = len(opened)
    _show_entries(damaged, as_json)
    summary = f"{_count(sound)} sound; {len(damaged):,} damaged and removed"
    tell(summary) if as_json else click.echo(summary)
    return FINDING if damaged else 0
