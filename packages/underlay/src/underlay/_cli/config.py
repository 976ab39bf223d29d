"""`underlay config`."""

import click

from underlay_config import ConfigModule

from .loading import load_module
from .mistakes import reporting
from .output import json_option, show_json, show_table, tell


@click.group()
def config() -> None:
    """See a config module's options."""


@config.command()
@click.argument("module")
@click.option("--file", type=click.Path(dir_okay=False), help="Load this TOML or JSON file first.")
@click.option("--table", metavar="NAME", help="The file's table of options, such as tool.mylib.")
@click.option("--changed", is_flag=True, help="Only options that differ from their default.")
@json_option
def show(module: str, file: str | None, table: str | None, changed: bool, as_json: bool) -> None:
    """Each option of MODULE, a dotted name or a file: its value, and where that came from."""
    if table and not file:
        raise click.ClickException("--table names a table in a file; pass --file too")
    loaded = load_module(module)
    if not isinstance(loaded, ConfigModule):
        raise click.ClickException(
            f"{module} is not a config module: it never calls install_config_module"
        )
    with reporting(KeyError, TypeError, ValueError):
        if file:
            loaded.load_file(file, table=table)
        options = [option for option in loaded.describe() if option.changed or not changed]
    if as_json:
        show_json([option._asdict() for option in options])
    elif options:
        rows = (
            [
                o.name,
                repr(o.value),
                repr(o.default),
                o.source,
                o.variable or "",
                " ".join(o.help.split()),
            ]
            for o in options
        )
        show_table(["option", "value", "default", "source", "variable", "help"], rows)
    else:
        tell(f"{module} has no {'changed ' if changed else ''}options")
