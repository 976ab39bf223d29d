"""Assigning to an option as an attribute, and undoing it for a mocking tool.

A mock remembers the value that it read, and assigns that when it is undone. If a patch has begun or
ended meanwhile, that puts a value in the wrong place. So a mock's assignment is recorded with where
it went, and its undoing goes to the same place.

The tools are recognised by their frames, which is tested with `unittest.mock` of Python 3.11 and
3.14 and with pytest's `monkeypatch`. Any other caller just assigns.
"""

from types import FrameType

from .._values.data import is_editable
from . import frames
from .cell import Cell, Setting

_TOOLS = ("unittest.mock", "mock.mock", "_pytest.monkeypatch")
_UNDOING = ("__exit__", "undo")
DELETE = object()
# By cell and tool: the patch that each assignment went to, if any, and what it replaced.
_mocked: dict[tuple[Cell, object], list[tuple[frames.Changes | None, Setting]]] = {}


def assign_attribute(cell: Cell, value: object, caller: FrameType) -> None:
    """Do what `caller` means by assigning `value` to an option, or by `del`."""
    tool = caller.f_locals.get("self") if caller.f_globals.get("__name__") in _TOOLS else None
    if tool is not None and caller.f_code.co_name in _UNDOING:
        return _undo(cell, tool)
    setting = cell.initial if value is DELETE else Setting(_checked(cell, value), "assignment")
    if tool is not None:
        patch = None if value is DELETE else frames.holder(cell)
        _mocked.setdefault((cell, tool), []).append((patch, cell.setting()))
    return cell.share(setting) if value is DELETE else cell.assign(setting)


def _checked(cell: Cell, value: object) -> object:
    try:
        return cell.rules.check(value)
    except (TypeError, ValueError):
        if value is cell.read() and is_editable(value):  # `+=` edited it before assigning it.
            if frames.holder(cell):
                frames.restore({cell})
            else:
                cell.share(cell.shared)
        raise


def _undo(cell: Cell, tool: object) -> None:
    if assignments := _mocked.pop((cell, tool), None):
        patch, before = assignments.pop()
        if assignments:
            _mocked[cell, tool] = assignments
        return frames.replace(patch, {cell: before.value}) if patch else cell.share(before)
