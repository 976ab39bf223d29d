"""The patches that are active in this thread or task.

One context variable holds a *frame*: a dict from each patched cell to its value, with the link to
the frame below under the key None. A frame is never edited, so tasks can share it, and its identity
tells whether a remembered hash still holds. One variable for each option would read no faster, and
could neither list what is patched nor end patches out of order.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

Changes = dict[Any, Any]  # Cell to checked value.
Frame = dict[Any, Any]
Owned = list[tuple[object, Changes]]  # Outermost first.

_BOTTOM: Frame = {None: (None, {}, None)}
_frame: ContextVar[Frame] = ContextVar("underlay_config", default=_BOTTOM)
current: Callable[[], Frame] = _frame.get
_set = _frame.set


class Layer:
    """Changes that hold inside `with`. It keeps no state of its own, so anyone can share it."""

    __slots__ = ()
    _changes: Changes

    def __enter__(self) -> None:
        below, changes = current(), self._changes
        _set({**below, **changes, None: (self, changes, below)})

    def __exit__(self, kind: object = None, error: object = None, trace: object = None) -> None:
        owner, _, below = current()[None]
        if owner is self:
            _set(below)
        else:  # Out of order, as when two generators each hold a patch.
            push(lift(self)[1:])


def push(layers: Owned) -> None:
    """Put layers on top."""
    _set(_stack(current(), layers))


def lift(owner: object) -> Owned:
    """Take off the innermost layer of `owner` and all above it."""
    below, layers = _split(lambda candidate, _: candidate is owner)
    _set(below)
    return layers


def replace(cell: object, value: object) -> None:
    """Change a patched value until the innermost patch of it ends."""
    below, [(owner, changes), *above] = _split(lambda _, changes: cell in changes)
    _set(_stack(below, [(owner, {**changes, cell: value}), *above]))


def _stack(frame: Frame, layers: Owned) -> Frame:
    for owner, changes in layers:
        frame = {**frame, **changes, None: (owner, changes, frame)}
    return frame


def _split(wanted: Callable[[object, Changes], bool]) -> tuple[Frame, Owned]:
    frame, layers = current(), []
    while frame is not _BOTTOM:
        owner, changes, frame = frame[None]
        layers.append((owner, changes))
        if wanted(owner, changes):
            return frame, layers[::-1]
    raise RuntimeError(
        "this patch is not active here; a patch must end once, in the thread or task that began it"
    )
