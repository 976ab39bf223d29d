"""Noticing that a thread read an option without the patch of the code that started it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from .cell import Cell
from .frames import current, lift, push

_WATCHERS = "watchers"


class _Watched(dict[Any, Any]):
    """A frame that reports its reads to the `(cells, missed)` pairs under `_WATCHERS`."""

    # Frames are built with `|`, so each one above this layer is watched too.
    def __or__(self, above: Any) -> "_Watched":
        return _Watched({**self, **above})

    def __ror__(self, below: Any) -> "_Watched":
        return _Watched({**below, **self})

    def get(self, cell: Any, default: Any = None) -> Any:
        for cells, missed in self[_WATCHERS]:
            if cell in cells and cell not in self:
                missed.add(cell.rules.label)
        return super().get(cell, default)

    def __iter__(self) -> Iterator[Any]:  # As for a hash of all the options.
        for cells, missed in self[_WATCHERS]:
            missed.update(cell.rules.label for cell in cells if cell not in self)
        return super().__iter__()


def watch_patches(missed: set[str]) -> Callable[[], AbstractContextManager[None]] | None:
    """For a cache, which must not store under this thread's patches what others did without them.

    Another thread works inside the context manager that this gives, and sees its own values as
    ever. The options that it reads and should have had patched go in `missed`.
    """
    frame = dict(current())
    cells = {c for c in frame if isinstance(c, Cell) and c.hashed and frame[c] is not c.value}

    @contextmanager
    def watching() -> Iterator[None]:
        layer = _Watched({_WATCHERS: (*current().get(_WATCHERS, ()), (cells, missed))})
        push([(layer, layer)])
        try:
            yield
        finally:
            push(lift(layer)[1:])  # The thread may have applied a snapshot for good.

    return watching if cells else None
