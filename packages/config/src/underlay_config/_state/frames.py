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
from collections.abc import Callable, Container, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType
from typing import Any

from .._values.data import copy_value
from . import callers

Changes = dict[Any, Any]  # Cell to checked value.
Frame = dict[Any, Any]
Layers = list[tuple[Changes, Changes]]  # As made and as assigned; outermost first.

_HELD = "held"
_LINKS = (None, _HELD)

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
        global _last_plain
        code = _getframe(1).f_code
        if code is not _last_plain and id(code) in _plain:
            _last_plain = code
        if code is not _last_plain or self._careful:
            begin(self, _getframe(1))
        elif (below := current()) is _BOTTOM:
            self._token = _set(self._changes)
        else:
            changes = self._changes
            frame = below | changes
            frame[None] = (changes, changes, below)
            if _HELD not in frame or (type(below) is dict and _track(frame)):
                _set(frame)
            else:
                push([(changes, changes)])

    def __exit__(self, kind: object = None, error: object = None, trace: object = None) -> None:
        if _held and self._careful and (mine := _held.get((self, id(callers.owner(_getframe(1)))))):
            mine[-1].end()
        elif (frame := current()) is self._changes:
            try:
                _reset(self._token)
            except (ValueError, RuntimeError):  # Another context has used the patch since.
                _set(_BOTTOM)
        elif (link := frame.get(None)) and link[0] is self._changes:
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
    changes, careful, revert = layer._changes, layer._careful, layer.__exit__

    def change() -> Callable[[], None]:
        if current() is _BOTTOM and not careful:
            layer._token = _set(changes)
        else:
            push([(changes, copied(changes))])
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
        for frame in _tracked.copy().values():
            if self in frame[_HELD]:
                _refill(frame)
        for cell in self:
            cell.void_hashes()


_held: dict[tuple[Layer, int], list[_Held]] = {}  # By patch and generator.
_tracked: dict[int, Frame] = {}  # The frames that are built on those.
_prune_at = 0


def _held_nearby(layer: Layer, caller: FrameType | None) -> list[_Held]:
    """A generator's uses of a patch, when it has left their ending to other code."""
    while caller:
        if mine := _held.get((layer, id(caller))):
            return mine
        caller = caller.f_back
    return [held for held in current().get(_HELD, ()) if held.key[0] is layer and not held.ended]


def _track(frame: Frame) -> bool:
    """Let the generators under a frame edit it. False if one has ended its patch already."""
    global _prune_at
    _tracked[id(frame)] = frame
    if len(_tracked) > _prune_at:
        # A weak reference would need a subclass of dict, which slows every read by a tenth.
        for key in (frames := _tracked.copy()):  # The copy keeps each id from being reused.
            if sys.getrefcount(frames[key]) == 3:  # The two tables and this call have it.
                _tracked.pop(key, None)
        _prune_at = 2 * len(_tracked) + 32
    for held in frame[_HELD]:  # noqa: SIM110  (`all` takes four times as long)
        if held.ended:
            return False
    return True


def _refill(frame: Frame) -> None:
    """Take the values of ended patches out of a frame."""
    values = {cell: value for _, changes in _layers(frame) for cell, value in changes.items()}
    frame.update(values)
    for cell in set(frame.keys()) - {*_LINKS, *values}:
        frame.pop(cell, None)
    if all(held.ended for held in frame[_HELD]):
        _tracked.pop(id(frame), None)


class _Watcher(dict[Any, Any]):
    """A layer with no changes, which notes each read of a cell that only another thread patched."""

    def __init__(self, cells: set[Any], missed: set[str]) -> None:
        self.cells, self.missed = cells, missed


class _Watched(dict[Any, Any]):
    """A frame that is built on watchers."""

    __slots__ = ("watchers",)
    watchers: list[_Watcher]

    def get(self, cell: Any, default: Any = None) -> Any:
        for watcher in self.watchers:
            if cell in watcher.cells and cell not in self:
                watcher.missed.add(cell.rules.label)
        return super().get(cell, default)

    def __iter__(self) -> Iterator[Any]:  # As for a hash of all the options.
        for watcher in self.watchers:
            watcher.missed.update(cell.rules.label for cell in watcher.cells if cell not in self)
        return super().__iter__()


def watch_patches(missed: set[str]) -> Callable[[], AbstractContextManager[None]] | None:
    """For a cache, which must not store under this thread's patches what others did without them.

    Another thread works inside the context manager that this gives, and sees its own values as
    ever. The options that it reads and should have had patched go in `missed`.
    """
    frame = dict(current())
    cells = {c for c in frame if c not in _LINKS and c.hashed and frame[c] is not c.value}

    @contextmanager
    def watching() -> Iterator[None]:
        push([(watcher := _Watcher(cells, missed), {})])
        try:
            yield
        finally:
            push(lift(watcher)[1:])  # The thread may have applied a snapshot for good.

    return watching if cells else None


def begin(layer: Layer, caller: FrameType) -> None:
    """Begin a patch the slow way, which suits any caller and any values."""
    owner = callers.owner(caller)
    made = _Held(layer, owner) if callers.can_pause(owner) else layer._changes
    push([(made, copied(patchable(made)))])


def patchable(changes: Changes) -> Changes:
    for cell in changes:
        cell.allow_patches()
    return changes


def copied(changes: Changes) -> Changes:
    return {cell: copy_value(value) for cell, value in changes.items()}


def push(layers: Layers) -> None:
    """Put layers on top."""
    frame = current()
    if any(held.ended for held in frame.get(_HELD, ())):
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
        watchers = getattr(frame, "watchers", [])
        if isinstance(made, _Watcher):
            watchers = [*watchers, made]
        frame = {**frame, **changes, None: (made, changes, frame)}
        if isinstance(made, _Held):
            frame[_HELD] = (*frame.get(_HELD, ()), made)
        if watchers:
            frame = _Watched({_HELD: (), **frame})  # That key keeps `Layer` off its short cut.
            frame.watchers = watchers
        if frame.get(_HELD) and not _track(frame):  # Even in another thread, a moment ago.
            _refill(frame)
    return frame
