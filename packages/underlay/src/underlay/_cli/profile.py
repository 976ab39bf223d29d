"""`underlay profile`."""

import re
import shutil
import tempfile
from pathlib import Path

import click

import underlay_profiling
from underlay_profiling import (
    ProfileFileError,
    ProfileReport,
    load_report,
    profile_environment,
    profile_status,
)

from .child import run_child
from .mistakes import FINDING, MISTAKE, reporting
from .output import fields, in_color, json_option, show_json, tell, working

RUN = click.Path(exists=True, path_type=Path)


def _check_suffix(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    # Checked before the command runs, which may take hours.
    if path is not None and path.suffix.lower() not in (".json", ".html"):
        raise click.BadParameter(f"{path} must end in .json (a trace) or .html (a page)")
    return path


def _percentage(_: click.Context, __: click.Parameter, text: str) -> float:
    # A bare 0.5 could be half a percent or a half.
    if not (match := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*%\s*", text)):
        raise click.BadParameter(f"expected a percentage such as 10%, got {text!r}")
    return float(match[1]) / 100


output_option = click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_check_suffix,
    help="Save a .json trace for Perfetto, or an .html page.",
)


def _load(*runs: Path) -> ProfileReport:
    with reporting(ProfileFileError), working("Reading"):
        return load_report(*runs)


def _show(found: ProfileReport, as_json: bool) -> None:
    if as_json:
        show_json(found.rows())
        for finding in found.findings:
            tell(finding.text)
        for note in found.notes:
            tell(f"note: {note}")
    else:
        click.echo(found.table(color=in_color()))


def _save(found: ProfileReport, path: Path) -> None:
    with reporting(), working("Saving"):
        saved = found.save(path)
    tell(f"Saved {saved}")


@click.group()
def profile() -> None:
    """Record, read and compare profiles."""


@profile.command(context_settings={"allow_interspersed_args": False})
@output_option
@json_option
@click.option(
    "--records",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Keep the records here, for `status` and `report`.",
)
@click.option("--spans-only", is_flag=True, help="Record only the spans that the program marks.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(
    output: Path | None,
    as_json: bool,
    records: Path | None,
    spans_only: bool,
    command: tuple[str, ...],
) -> int:
    """Run COMMAND, say where its time went, and exit as it did.

    For example: underlay profile run -o run.html -- torchrun --nproc-per-node 4 train.py
    """
    folder = records.expanduser() if records else Path(tempfile.mkdtemp(prefix="underlay-profile-"))
    with reporting():
        folder.mkdir(parents=True, exist_ok=True)
    earlier = set(folder.glob("*.uprof"))
    if earlier:
        tell(f"{folder} holds records already; `status` and `report` will show those too")
    try:
        # What the command prints would make the JSON unreadable.
        variables = profile_environment(folder, auto=not spans_only)
        status = run_child(command, variables, to_stderr=as_json)
    except click.ClickException:
        if not records:
            folder.rmdir()
        raise
    if not (files := sorted(set(folder.glob("*.uprof")) - earlier)):
        why = "it started no Python, or one that ignores PYTHONPATH, as with -I, -E or -S"
        why = "mark its work with `underlay.span`" if spans_only else why
        tell(f"{command[0]} recorded no spans; {why}")
        if as_json:
            show_json([])
    else:
        try:
            found = _load(*files) if earlier else _load(folder)
            _show(found, as_json)
            if output:
                _save(found, output)
        except click.ClickException as error:
            tell(f"underlay: {error.message}; the records are kept in {folder}")
            return status or MISTAKE
    if not records:
        shutil.rmtree(folder, ignore_errors=True)
    return status


@profile.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@json_option
def status(folder: Path, as_json: bool) -> None:
    """What each process of a job is doing, or was doing when it died.

    FOLDER is the one given to `run --records`. It names the rank that the others wait for.
    """
    with reporting(ProfileFileError), working("Reading"):
        job = profile_status(folder)
    show_json(fields(job)) if as_json else click.echo(job)


@profile.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=RUN)
@output_option
@json_option
def report(runs: tuple[Path, ...], output: Path | None, as_json: bool) -> None:
    """Print or save RUN: a folder of records or a saved trace. Several are merged."""
    found = _load(*runs)
    if output:
        _save(found, output)
    if as_json or not output:
        _show(found, as_json)


@profile.command()
@click.argument("old", type=RUN)
@click.argument("new", type=RUN)
@click.option(
    "--fail-over",
    default="10%",
    show_default=True,
    metavar="PERCENT",
    callback=_percentage,
    help="How much slower a span may get.",
)
@json_option
def compare(old: Path, new: Path, fail_over: float, as_json: bool) -> int:
    """What changed from OLD to NEW. Exits 1 if a span is clearly slower than the limit."""
    changes = underlay_profiling.compare(_load(old), _load(new), threshold=fail_over)
    show_json(fields(changes, "regressions")) if as_json else click.echo(changes)
    return FINDING if changes.regressions else 0
