"""`underlay patch`."""

import sys
from contextlib import redirect_stdout

import click

from underlay_patching import PatchSet

from .loading import load_module
from .mistakes import FINDING
from .output import fields, json_option, show_json, working


def _find(reference: str) -> PatchSet:
    module, _, name = reference.rpartition(":")
    if not module or not name:
        raise click.ClickException(
            f"expected MODULE:PATCHSET, as in mylib:patches, got {reference}"
        )
    members = vars(load_module(module))
    sets = {key: value for key, value in members.items() if isinstance(value, PatchSet)}
    if name not in sets:
        others = f"; it has {', '.join(sets)}" if sets else ""
        raise click.ClickException(f"{module} has no PatchSet named {name!r}{others}")
    return sets[name]


@click.group()
def patch() -> None:
    """Check patches against the installed libraries."""


@patch.command()
@click.argument("reference", metavar="MODULE:PATCHSET")
@json_option
def check(reference: str, as_json: bool) -> int:
    """A dry run of a PatchSet, with each call that would break. Exits 1 on a refusal."""
    with working("Checking"), redirect_stdout(sys.stderr):  # it imports the targets
        report = _find(reference).check()
    show_json(fields(report, "ok")) if as_json else click.echo(report)
    return 0 if report.ok else FINDING
