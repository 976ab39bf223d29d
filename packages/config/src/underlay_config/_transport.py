"""Changes by name, so that another process can find the same options."""

import importlib
from typing import Any, NamedTuple

from . import _registry
from ._cell import Cell
from ._layers import Changes
from ._messages import warn
from ._values import freeze, thaw


class Parcel(NamedTuple):
    module: str
    name: str
    value: Any
    is_knob: bool
    default: Any  # Of a knob, which may have to be declared on arrival.


Name = tuple[str | None, str]  # A module and its option, or None and a knob.


def pack(changes: Changes) -> tuple[Parcel, ...]:
    return tuple(
        Parcel(c.module, c.name, thaw(v), c.is_knob, thaw(c.rules.default) if c.is_knob else None)
        for c, v in changes.items()
    )


def unpack(parcels: tuple[Parcel, ...]) -> Changes:
    """The same changes here, checked against this process's declarations."""
    from ._knobs import receive_knob

    changes = {}
    for module, name, value, is_knob, default in parcels:
        if is_knob:
            cell = receive_knob(module, name, default)._cell
        elif module in _registry.modules or (try_import(module) and module in _registry.modules):
            cell = _registry.modules[module].__scope__.find(name).cell
        else:
            # No code here can read it, so this should not stop work that has no use for it.
            warn(f"{module}.{name} is not applied, as this process has no config module {module}")
            continue
        changes[cell] = cell.rules.check(value)
        cell.allow_patches()
    return changes


def name_of_cell(cell: Cell) -> Name:
    return None if cell.is_knob else cell.module, cell.name


def undoing(names: tuple[Name, ...]) -> Changes:
    """Changes that put those of these options that are overridden here back as they began."""
    changes = {}
    for module, name in names:
        cell = _registry.find_cell(module, name)
        if cell and cell.setting() is not cell.initial:
            changes[cell] = freeze(cell.initial.value)
            cell.allow_patches()
    return changes


def try_import(module: str) -> bool:
    """Import a module if there is one. A module that is there but broken still raises."""
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        return False
    return True
