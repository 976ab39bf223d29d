"""`underlay config`."""

import click

from underlay_config import ConfigModule, OptionInfo, diff_config_files

from .loading import load_module
from .mistakes import FINDING, reporting
from .output import json_option, show_json, show_table, tell


@click.group()
def config() -> None:
    """See a config module's options, and compare config files."""


@config.command()
@click.argument("module")
@click.option("--file", type=click.Path(dir_okay=False), help="Load this config file first.")
@click.option("--table", metavar="NAME", help="The file's table of options, such as tool.mylib.")
@click.option("--changed", is_flag=True, help="Only options that differ from their default.")
@json_option
def show(module: str, file: str | None, table: str | None, changed: bool, as_json: bool) -> None:
    """Each option of MODULE, a dotted name or a file: its value, and where that came from."""
    if table and not file:
        raise click.ClickException("--table names a table in a file; pass --file too")
    loaded = _config_module(module)
    with reporting(ImportError, KeyError, TypeError, ValueError):
        if file:
            loaded.load_file(file, table=table)
        options = [option for option in loaded.describe() if option.changed or not changed]
    if as_json:
        show_json([option._asdict() for option in options])
    elif options:
        show_table(["option", "value", "default", "source", "variable", "help"], map(_row, options))
    else:
        tell(f"{module} has no {'changed ' if changed else ''}options")


@config.command()
@click.argument("first", type=click.Path(dir_okay=False))
@click.argument("second", type=click.Path(dir_okay=False))
@click.option("--module", help="Read the files with this config module's types and defaults.")
@click.option("--table", metavar="NAME", help="The files' table of options, such as tool.mylib.")
@json_option
def diff(first: str, second: str, module: str | None, table: str | None, as_json: bool) -> int:
    """The options that differ between two config files. Exits with 1 if there are any."""
    loaded = _config_module(module) if module else None
    with reporting(ImportError, KeyError, TypeError, ValueError):
        found = diff_config_files(first, second, table=table, config=loaded)
    if as_json:
        sides = {name: zip(("first", "second"), pair, strict=True) for name, pair in found.items()}
        show_json([{"name": n, **{k: v for k, v in sides[n] if v is not ...}} for n in sides])
    elif found:
        rows = ([n, *("(not set)" if v is ... else repr(v) for v in found[n])] for n in found)
        show_table(["option", "first", "second"], rows)
    else:
        tell("the files give the same values")
    return FINDING if found else 0


def _row(option: OptionInfo) -> list[str]:
    values = repr(option.value), repr(option.default)
    help = " ".join(option.help.split())
    return [option.name, *values, option.source, option.variable or "", help]


def _config_module(module: str) -> ConfigModule:
    loaded = load_module(module)
    if not isinstance(loaded, ConfigModule):
        raise click.ClickException(
            f"{module} is not a config module: it never calls install_config_module"
        )
    return loaded
