"""The hash of a set of options as one context sees them, remembered until it may have changed."""

from typing import Any, NamedTuple

from .._values.data import holds_function
from .._values.printing import appearance
from . import frames
from .cell import Cell

_REMEMBERED = 64
_current = frames.current


class Hashed(NamedTuple):
    text: str  # A line `name=value` for each hashed option, in order of name.
    digest: bytes
    with_functions: list[Cell]


class _Shared(NamedTuple):
    """What holds until the next assignment."""

    epoch: object
    lines: dict[Cell, str]  # Of every hashed cell; empty for a volatile one.
    volatile: list[Cell]
    known: dict[frozenset[tuple[Cell, str]], Hashed]  # By the lines that differ from those.


class Fingerprint:
    """Hashes `cells`. Each attribute is replaced whole, so threads need no lock."""

    def __init__(self, cells: dict[str, Cell]) -> None:
        self._cells = cells
        self._order: list[tuple[str, Cell]] = []
        self.epoch = object()  # A cell replaces it after each change to a process-wide value.
        self._shared = _Shared(None, {}, [], {})
        self._last: Any = (None, None, [], None)
        for cell in cells.values():
            cell.fingerprints += (self,)

    def get(self) -> Hashed:
        epoch, frame, watched, hashed = self._last
        if epoch is self.epoch and frame is _current() and not (watched and _edited(watched)):
            return hashed  # type: ignore[no-any-return]
        return self._refresh()

    def _refresh(self) -> Hashed:
        # Taken before any value is read, so that a racing assignment voids the result.
        epoch, frame, shared = self.epoch, _current(), self._shared
        if shared.epoch is not epoch:
            # Not sorted while installing, as most sections are never hashed.
            self._order = self._order or sorted(self._cells.items())
            lines = {cell: cell.stable_text() for _, cell in self._order if cell.hashed}
            volatile = [] if all(lines.values()) else [cell for cell in lines if not lines[cell]]
            shared = self._shared = _Shared(epoch, lines, volatile, {})
        lines, watched = {}, []
        for cell in (*shared.volatile, *frame):
            if cell in shared.lines:
                value = frame.get(cell, cell.value)
                if cell.is_volatile(value):
                    watched.append((cell, appearance(value)))
                lines[cell] = cell.canonical(value)
        hashed = self._look_up(shared, lines)
        self._last = (epoch, frame, watched, hashed)
        return hashed

    def cache_key(self) -> object:
        """The text, and any functions themselves: a cache follows their code, not their names."""
        text, _, cells = self.get()
        return (text, *(cell.read() for cell in cells)) if cells else text

    def _look_up(self, shared: _Shared, lines: dict[Cell, str]) -> Hashed:
        """A set of patches seen before costs its own size, however many options there are."""
        key = frozenset(lines.items())
        hashed = shared.known.get(key)
        if hashed is None:
            import hashlib

            seen = shared.lines | lines
            text = "".join([f"{name}={seen[cell]}\n" for name, cell in self._order if cell in seen])
            named = [cell for cell in seen if "<" in seen[cell]] if "<" in text else []
            cells = [cell for cell in named if holds_function(cell.read())]
            hashed = Hashed(text, hashlib.sha256(text.encode()).digest(), cells)
            if len(shared.known) >= _REMEMBERED:
                shared.known.clear()
            shared.known[key] = hashed
        return hashed


def _edited(watched: list[tuple[Cell, object]]) -> bool:
    return any(appearance(cell.read()) != look for cell, look in watched)
