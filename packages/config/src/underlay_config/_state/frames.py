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
"""

import contextvars
import sys
from collections.abc import Callable, Container, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import FrameType
from typing import Any

from .._values.data import copy_value

Changes = dict[Any, Any]  # Cell to checked value.
Frame = dict[Any, Any]
Layers = list[tuple[Changes, Changes]]  # As made and as assigned; outermost first.

_GENERATORS = 0x20 | 0x200  # CO_GENERATOR and CO_ASYNC_GENERATOR; `inspect` is slow to import.

_BOTTOM: Frame = {}
_frame = contextvars.ContextVar("underlay_config", default=_BOTTOM)
current: Callable[[], Frame] = _frame.get
_set, _reset = _frame.set, _frame.reset
_getframe = sys._getframe
_ENTER_CONTEXT = ExitStack.enter_context.__code__


class Layer:
    """Changes that hold inside `with`. Any threads and tasks can share it, even at once."""

    # `_token` is from its latest use as an outermost patch. Resetting is quicker than setting,
    # which pays for the look at the caller. Any such token that is accepted leads to `_BOTTOM`.
    __slots__ = ("_careful", "_token")
    _changes: Changes
    _careful: bool  # Whether it needs `begin`, as when each use must have its own copy of a list.

    def __enter__(self) -> None:
        code = _getframe(1).f_code
        if code.co_flags & _GENERATORS or self._careful or code is _ENTER_CONTEXT:
            begin(self, _getframe(1))
        elif (below := current()) is _BOTTOM:
            self._token = _set(self._changes)
        elif type(below) is dict:
            changes = self._changes
            frame = below | changes
            frame[None] = (changes, changes, below)
            _set(frame)
        else:
            push([(self._changes, self._changes)])

    def __exit__(self, kind: object = None, error: object = None, trace: object = None) -> None:
        if _held and (mine := _held.get((self, id(_outside_contextlib(_getframe(1)))))):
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
        elif mine := [held for held in getattr(frame, "held", ()) if held.belongs_to(self)]:
            mine[-1].end()  # A generator began it, and left the ending to someone else.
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

    def __init__(self, layer: Layer, generator: FrameType) -> None:
        from weakref import WeakValueDictionary

        super().__init__(layer._changes)
        self.key, self.ended = (layer, id(generator)), False
        self.frames: WeakValueDictionary[int, _Exposed] = WeakValueDictionary()
        _held.setdefault(self.key, []).append(self)

    def belongs_to(self, layer: Layer) -> bool:
        return self.key[0] is layer and not self.ended

    def end(self) -> None:
        """End it in every context. No variable is set, as the collector may call this anywhere."""
        self.ended = True
        if others := [held for held in _held.pop(self.key) if held is not self]:
            _held[self.key] = others
        for reference in self.frames.valuerefs():
            if frame := reference():
                frame.refill()
        for cell in self:
            cell.void_hashes()


_held: dict[tuple[Layer, int], list[_Held]] = {}


class _Exposed(dict[Any, Any]):
    """A frame that is built on patches which generators hold."""

    __slots__ = ("__weakref__", "held")
    held: list[_Held]

    def refill(self) -> None:
        values = {cell: value for _, changes in _layers(self) for cell, value in changes.items()}
        self.update(values)
        for cell in set(self.keys()) - {None, *values}:
            self.pop(cell, None)


class _Watcher(dict[Any, Any]):
    """A layer with no changes, which notes each read of a cell that only another thread patched."""

    def __init__(self, cells: set[Any], missed: set[str]) -> None:
        self.cells, self.missed = cells, missed


class _Watched(_Exposed):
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
    cells = {c for c, value in current().items() if c and c.hashed and value is not c.value}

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
    caller = _outside_contextlib(caller)
    made = _Held(layer, caller) if _can_pause(caller) else layer._changes
    push([(made, copied(patchable(made)))])


def _can_pause(caller: FrameType) -> bool:
    """Whether this is a generator. One under `@contextmanager` counts as the code that uses it."""
    while caller.f_code.co_flags & _GENERATORS:
        driver = caller.f_back
        if driver is None or (caller := _outside_contextlib(driver)) is driver:
            return True
    return False


def _outside_contextlib(caller: FrameType) -> FrameType:
    while caller.f_back and caller.f_globals.get("__name__") == "contextlib":
        caller = caller.f_back
    return caller


def patchable(changes: Changes) -> Changes:
    for cell in changes:
        cell.allow_patches()
    return changes


def copied(changes: Changes) -> Changes:
    return {cell: copy_value(value) for cell, value in changes.items()}


def push(layers: Layers) -> None:
    """Put layers on top."""
    frame = current()
    if any(held.ended for held in getattr(frame, "held", ())):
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
        held: list[Any] = [*getattr(frame, "held", ()), *[made] * isinstance(made, _Held)]
        watchers = [*getattr(frame, "watchers", ()), *[made] * isinstance(made, _Watcher)]
        frame = {**frame, **changes, None: (made, changes, frame)}
        if held or watchers:
            special: Any = _Watched(frame) if watchers else _Exposed(frame)
            frame, special.held = special, held
            if watchers:
                special.watchers = watchers
            for each in held:
                each.frames[id(frame)] = special
            if any(each.ended for each in held):  # Even in another thread, a moment ago.
                special.refill()
    return frame
