"""The patches that are active in this thread or task.

One context variable holds a *frame*: a dict from each patched cell to its value. A frame is never
edited, so tasks can share it, and its identity tells whether a remembered hash still holds. One
variable for each option would cost a patch more, and could neither list what is patched nor end
patches out of order.

Under the key None a frame has its link: the changes as the patch made them (whose identity names
the patch), those changes after any assignments, and the frame below. The frame of an outermost
patch is just its changes, with no link, so that the usual patch builds nothing as it begins.
"""

import contextvars
from collections.abc import Callable, Container, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

Changes = dict[Any, Any]  # Cell to checked value.
Frame = dict[Any, Any]
Layers = list[tuple[Changes, Changes]]  # As made and as assigned; outermost first.

_BOTTOM: Frame = {}
_frame: contextvars.ContextVar[Frame] = contextvars.ContextVar("underlay_config", default=_BOTTOM)
current: Callable[[], Frame] = _frame.get
_set = _frame.set


class Layer:
    """Changes that hold inside `with`. It keeps no state of its own, so anyone can share it."""

    __slots__ = ()
    _changes: Changes

    def __enter__(self) -> None:
        below, changes = current(), self._changes
        if below is _BOTTOM:
            _set(changes)
        else:
            frame = below | changes
            frame[None] = (changes, changes, below)
            _set(frame)

    def __exit__(self, kind: object = None, error: object = None, trace: object = None) -> None:
        frame = current()
        if frame is self._changes:
            _set(_BOTTOM)
        elif (link := frame.get(None)) and link[0] is self._changes:
            _set(link[2])
        elif layers := lift(self._changes):  # Out of order, as when two generators each hold one.
            push(layers[1:])
        elif kind is not GeneratorExit:  # The collector closes a generator from any context.
            raise RuntimeError(
                "this patch is not active here; end it once, in the thread or task that began it"
            )


def push(layers: Layers) -> None:
    """Put layers on top."""
    _set(_stack(current(), layers))


def lift(made: Changes) -> Layers:
    """Take off the innermost layer of a patch, if it has one, and all above it."""
    below, layers = _split(lambda candidate: candidate is made)
    _set(below)
    return layers


def replace(cell: object, value: object) -> None:
    """Change a patched value until the innermost patch of it ends."""
    below, [(made, changes), *above] = _split(lambda made: cell in made)
    _set(_stack(below, [(made, changes | {cell: value}), *above]))


def restore(cells: Container[object]) -> None:
    """Undo `replace` for these cells."""
    frame, layers = current(), []
    while frame is not _BOTTOM:
        made, changes, frame = _link(frame)
        layers.append((made, changes | {cell: made[cell] for cell in made if cell in cells}))
    _set(_stack(_BOTTOM, layers[::-1]))


def _link(frame: Frame) -> tuple[Changes, Changes, Frame]:
    return frame.get(None) or (frame, frame, _BOTTOM)


def _stack(frame: Frame, layers: Layers) -> Frame:
    for made, changes in layers:
        frame = {**frame, **changes, None: (made, changes, frame)}
    return frame


def _split(wanted: Callable[[Changes], bool]) -> tuple[Frame, Layers]:
    """The layers from the innermost wanted one up, and the frame below them."""
    frame, layers = current(), []
    while frame is not _BOTTOM:
        made, changes, frame = _link(frame)
        layers.append((made, changes))
        if wanted(made):
            return frame, layers[::-1]
    return current(), []


class _Watching(dict[Any, Any]):
    """A thread's frame, which notes each read of a cell that only another thread has patched."""

    __slots__ = ("watchers",)
    watchers: list[tuple[set[Any], set[str]]]  # Each one's cells, and the labels that it missed.

    def get(self, cell: Any, default: Any = None) -> Any:
        for cells, missed in self.watchers:
            if cell in cells and cell not in self:
                missed.add(cell.rules.label)
        return super().get(cell, default)

    def __iter__(self) -> Iterator[Any]:  # As for a hash of all the options.
        for cells, missed in self.watchers:
            missed.update(cell.rules.label for cell in cells if cell not in self)
        return super().__iter__()

    def __or__(self, changes: Any) -> Any:
        frame = _Watching([*self.items(), *changes.items()])
        frame.watchers = self.watchers
        return frame


def watch_patches(missed: set[str]) -> Callable[[], AbstractContextManager[None]] | None:
    """For a cache, which must not store under this thread's patches what others did without them.

    Another thread works inside the context manager that this gives, and sees its own values as
    ever. The options that it reads and should have had patched go in `missed`.
    """
    cells = {c for c, value in current().items() if c and c.hashed and value is not c.value}

    @contextmanager
    def watching() -> Iterator[None]:
        below, nothing = current(), dict[Any, Any]()
        frame = _Watching([*below.items(), (None, (nothing, nothing, below))])
        frame.watchers = [*getattr(below, "watchers", ()), (cells, missed)]
        _set(frame)
        try:
            yield
        finally:
            if current() is frame:  # Or the thread has applied a snapshot for good.
                _set(below)

    return watching if cells else None
