"""Importing the user's module."""

import os
import sys
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from types import ModuleType

import click


def load_module(name: str) -> ModuleType:
    """By dotted name, with the working folder searched first, or by the path of its file."""
    folder, dotted = Path.cwd(), name
    if name.endswith(".py") or os.sep in name:
        path = Path(name).absolute()
        if not path.is_file():
            raise click.ClickException(f"there is no file {name}")
        folder, dotted = path.parent, path.stem
        while (folder / "__init__.py").exists():  # so that its relative imports work
            folder, dotted = folder.parent, f"{folder.name}.{dotted}"
    sys.path[:0] = [str(folder), str(Path.cwd())]  # as `python -m underlay` has the second
    try:
        with redirect_stdout(sys.stderr):  # what it prints is not our result
            return import_module(dotted.removesuffix(".__init__"))
    except (Exception, SystemExit) as error:
        reason = f"{type(error).__name__}: {error}"
        raise click.ClickException(f"cannot import {name}: {reason}") from error
