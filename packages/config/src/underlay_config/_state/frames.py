"""The patches that are active in this thread or task.

One context variable holds a *frame*: a dict from each patched cell to its value. Beginning a patch
makes a new frame, so tasks can share one, and its identity tells whether a remembered hash still
holds. One variable for each option would cost a patch more, and could neither list what is patched
nor end patches out of order.

Under the key None a frame has its link: the changes as the patch made them (whose identity names
the patch), those changes after any assignments, and the frame below. The frame of an outermost
patch is just its changes, with no link, so that the usual patch builds nothing as it begins.

A generator has no context of its own. A patch that it holds across a `yield` is seen by its
consumer, and may end somewhere else altogether, as asyncio closes an abandoned generator in a new
task. One context cannot set another's variable, so such a patch edits the frames built on it.
Those frames list the patches that generators hold under a second key, `_HELD`.
"""

import contextvars
import sys
from _thread import allocate_lock
from collections.abc import Callable, Container
from types import FrameType
from typing import Any

from .._values.data import copy_value
from . import callers

Changes = dict[Any, Any]  # Cell to checked value.
Frame = dict[Any, Any]
Layers = list[tuple[Changes, Changes]]  # As made and as assigned; outermost first.

_HELD = "held"
_BOTTOM: Frame = {}
_frame = contextvars.ContextVar("underlay_config", default=_BOTTOM)
current: Callable[[], Frame] = _frame.get
_set, _reset = _frame.set, _frame.reset
_getframe, _plain = sys._getframe, callers.plain
_last_plain: object = None  # Saves a loop the look-up in `_plain`, a sixth of a patch's time.


class Layer:
    """Changes that hold inside `with`. Any threads and tasks can share it, even at once."""

    # `_token` is from its latest use as an outermost patch. Resetting is quicker than setting,
    # which pays for the look at the caller. Any such token that is accepted leads to `_BOTTOM`.
    __slots__ = ("_careful", "_token")
    _changes: Changes
    _careful: bool  # Whether it needs `begin`: it has a list to copy, or a generator held it.

    def __enter__(self) -> None:
        # `begin` written out for the usual cases, which take no step that they can do without.
        global _last_plain
        if _getframe(1).f_code is not _last_plain or self._careful:
            if self._careful or id(_getframe(1).f_code) not in _plain:
                begin(self, _getframe(1))
                return
            _last_plain = _getframe(1).f_code
        if current() is _BOTTOM:
            self._token = _set(self._changes)
            return
        below, changes = current(), self._changes
        frame = below | changes
        frame[None] = (changes, changes, below)
        if _HELD in frame:
            _tracked.append(frame)
            for held in frame[_HELD]:
                if held.ended:
                    push([(changes, changes)])
                    return
            if len(_tracked) > _prune_at:
                _prune()
        _set(frame)

    def __exit__(self, kind: object = None, error: object = None, trace: object = None) -> None:
        if self._careful and _held and (mine := _held.get((self, id(callers.owner(_getframe(1)))))):
            mine[-1].end()
        elif current() is self._changes:
            try:
                _reset(self._token)
            except (ValueError, RuntimeError):  # Another context has used the patch since.
                _set(_BOTTOM)
        elif (link := current().get(None)) and link[0] is self._changes:
            _set(link[2])
        elif layers := lift(self._changes):  # Out of order.
            push(layers[1:])
        elif mine := _held_nearby(self, _getframe(1)):
            mine[-1].end()
        elif kind is not GeneratorExit:  # The collector closes a coroutine from any context.
            raise RuntimeError(
                "this patch is not active here; end it once, in the thread or task that began it"
            )


def closure(layer: Layer) -> Callable[[], Callable[[], None]]:
    """`change()`, which begins a patch and returns what ends it. No generator holds it."""
    changes, careful = layer._changes, layer._careful
    enter, revert = layer.__enter__, layer.__exit__

    def change() -> Callable[[], None]:
        if current() is _BOTTOM and not careful:
            layer._token = _set(changes)
        else:
            enter()
        return revert

    return change


class _Held(dict[Any, Any]):
    """The changes of one `with` block in a generator."""

    __eq__, __hash__ = object.__eq__, object.__hash__  # type: ignore[assignment]

    def __init__(self, layer: Layer, generator: FrameType) -> None:
        super().__init__(layer._changes)
        self.key, self.ended, layer._careful = (layer, id(generator)), False, True
        _held.setdefault(self.key, []).append(self)

    def end(self) -> None:
        """End it in every context. No variable is set, as the collector may call this anywhere."""
        self.ended = True
        if others := [held for held in _held.pop(self.key) if held is not self]:
            _held[self.key] = others
        for frame in _tracked.copy():
            if self in frame[_HELD]:
                _refill(frame)
        for cell in self:
            cell.void_hashes()


_held: dict[tuple[Layer, int], list[_Held]] = {}  # By patch and generator.
_tracked: list[Frame] = []  # The frames that are built on those.
_prune_at, _pruning = 0, allocate_lock()


def _held_nearby(layer: Layer, caller: FrameType | None) -> list[_Held]:
    """A generator's uses of a patch, when it has left their ending to other code."""
    while caller:
        if mine := _held.get((layer, id(caller))):
            return mine
        caller = caller.f_back
    return [held for held in current().get(_HELD, ()) if held.key[0] is layer and not held.ended]


def _prune() -> None:
    """Forget the frames that nothing else refers to.

    A weak reference would need a subclass of dict, which slows every read by a tenth.
    """
    global _prune_at
    if _pruning.acquire(blocking=False):  # Nobody waits for it, so a fork cannot hang.
        try:
            # Newest first, as a frame refers to those below it. Other threads only append.
            for at in reversed(range(len(_tracked))):
                if sys.getrefcount(_tracked[at]) == 2:  # The list and this call have it.
                    del _tracked[at]
            _prune_at = 2 * len(_tracked) + 32
        finally:
            _pruning.release()


def _refill(frame: Frame) -> None:
    """Take the values of ended patches out of a frame."""
    values = {cell: value for _, changes in _layers(frame) for cell, value in changes.items()}
    frame.update(values)
    for cell in frame.keys() - {None, _HELD, *values}:
        frame.pop(cell, None)


def begin(layer: Layer, caller: FrameType) -> None:
    """Begin a patch the slow way, which suits any caller and any values."""
    owner = callers.owner(caller)
    push([fresh(_Held(layer, owner) if callers.can_pause(owner) else layer._changes)])


def fresh(made: Changes) -> tuple[Changes, Changes]:
    """A layer with its own copy of each list, set and dict."""
    for cell in made:
        cell.allow_patches()
    return made, {cell: copy_value(value) for cell, value in made.items()}


def push(layers: Layers) -> None:
    """Put layers on top."""
    frame = current()
    if _has_ended(frame):
        frame, layers = _BOTTOM, _layers(frame) + layers
    _set(_stack(frame, layers))


def lift(made: Changes) -> Layers:
    """Take off the innermost layer of a patch, if it has one, and all above it."""
    frame, layers = current(), []
    while frame is not _BOTTOM:
        top, changes, frame = _link(frame)
        layers.append((top, changes))
        if top is made:
            _set(frame)
            return layers[::-1]
    return []


def holder(cell: object) -> Changes | None:
    """The changes, as made, of the innermost patch of a cell."""
    if cell not in current():
        return None
    return next((made for made, _ in reversed(_layers(current())) if cell in made), None)


def replace(made: Changes, changes: Changes) -> None:
    """Change values of a patch until it ends, if it is active here."""
    if layers := lift(made):
        push([(made, layers[0][1] | changes), *layers[1:]])


def restore(cells: Container[object]) -> None:
    """Undo `replace`, and edits in place, for these cells."""
    layers = [
        (made, changes | {cell: copy_value(made[cell]) for cell in made if cell in cells})
        for made, changes in _layers(current())
    ]
    _set(_stack(_BOTTOM, layers))


def _has_ended(frame: Frame) -> bool:
    return _HELD in frame and any(held.ended for held in frame[_HELD])


def _link(frame: Frame) -> tuple[Changes, Changes, Frame]:
    return frame.get(None) or (frame, frame, _BOTTOM)


def _layers(frame: Frame) -> Layers:
    layers = []
    while frame is not _BOTTOM:
        made, changes, frame = _link(frame)
        if not getattr(made, "ended", False):
            layers.append((made, changes))
    return layers[::-1]


def _stack(frame: Frame, layers: Layers) -> Frame:
    for made, changes in layers:
        if getattr(made, "ended", False):
            continue
        below, frame = frame, frame | changes
        frame[None] = (made, changes, below)
        if isinstance(made, _Held):
            frame[_HELD] = (*frame.get(_HELD, ()), made)
        if _HELD in frame:
            _tracked.append(frame)
        if _has_ended(frame):  # In another thread, a moment ago.
            _refill(frame)
    if len(_tracked) > _prune_at:
        _prune()
    return frame
