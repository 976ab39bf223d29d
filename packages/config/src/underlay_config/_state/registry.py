"""The config modules and knobs that this process has declared."""

import importlib
from typing import Any

from .._values.option import Declaration, Rules
from .cell import Cell

modules: dict[str, Any] = {}  # Each has a `__scope__`.
knobs: dict[str, Cell] = {}

# What users hold of each cell or module, in order. Never shortened, so its length dates a listing.
_declarations: list[tuple[object, str, object]] = []
_listing: tuple[int, tuple[tuple[str, object], ...]] = (0, ())


def declare(key: object, module: str, setting: object) -> None:
    """List a module or knob, in place of an earlier one with this key."""
    _declarations.append((key, module, setting))


def all_cells() -> list[Cell]:
    own = [cell for module in list(modules.values()) for cell in module.__scope__.cells.values()]
    return [*own, *knobs.values()]


def declared_settings() -> tuple[tuple[str, object], ...]:
    """`(name of the declaring module, config module or knob)` for each one in this process.

    It is the very same tuple until another is declared, so `is` tells whether to look again.

    >>> declared_settings() is declared_settings()
    True
    """
    global _listing
    count, listing = len(_declarations), _listing
    if listing[0] != count:
        latest = {key: (module, setting) for key, module, setting in _declarations[:count]}
        listing = _listing = (count, tuple(latest.values()))
    return listing[1]


def find_module(name: str) -> Any:
    """The config module of this name, imported if need be; None if there is none."""
    if name not in modules:
        _try_import(name)
    return modules.get(name)


def find_knob(module: str, key: str, default: object) -> Cell:
    """The knob that another process means. One from a script or notebook is made now."""
    if key not in knobs:
        _try_import(module)
    cell = Cell(module, key, is_knob=True)
    cell.define(Rules(key, Declaration(default)))
    return knobs.setdefault(key, cell)


def _try_import(module: str) -> None:
    """Import a module if there is one. A module that is there but broken still raises."""
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
