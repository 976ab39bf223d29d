"""The config modules and knobs that this process has declared."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._cell import Cell
    from ._knobs import ContextVar
    from ._module import ConfigModule

modules: dict[str, ConfigModule] = {}
knobs: dict[str, ContextVar[Any]] = {}

# Only ever appended to, so its length dates the listing without a lock.
_declarations: list[None] = []
_listing: tuple[int, tuple[tuple[str, object], ...]] = (0, ())


def portable_name(module: str) -> str:
    """A module's name in every process: a spawned worker runs the script under another name."""
    return "__main__" if module == "__mp_main__" else module


def note_declaration() -> None:
    _declarations.append(None)


def all_cells() -> list[Cell]:
    own = [cell for module in list(modules.values()) for cell in module.__scope__.cells.values()]
    return own + [knob._cell for knob in list(knobs.values())]


def find_cell(module: str | None, name: str) -> Cell | None:
    """A module's option, or with no module a knob, if it is declared. Imports nothing."""
    if module is None:
        return knobs[name]._cell if name in knobs else None
    return modules[module].__scope__.cells.get(name) if module in modules else None


def declared_settings() -> tuple[tuple[str, object], ...]:
    """`(name of the declaring module, config module or knob)` for each one in this process.

    It is the very same tuple until another is declared, so `is` tells whether to look again.

    >>> declared_settings() is declared_settings()
    True
    """
    global _listing
    count, listing = len(_declarations), _listing
    if listing[0] != count:
        found = [*modules.items(), *((knob._cell.module, knob) for knob in list(knobs.values()))]
        listing = _listing = (count, tuple(found))
    return listing[1]
