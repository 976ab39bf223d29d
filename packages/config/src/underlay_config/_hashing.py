"""The hash of a set of options as one context sees them, remembered until it may have changed."""

from typing import NamedTuple

from ._cell import Cell
from ._layers import Frame, current
from ._literals import canonical

_REMEMBERED = 64


class Hashed(NamedTuple):
    text: str  # A line `name=value` for each hashed option, in order of name.
    digest: bytes


class _Shared(NamedTuple):
    """What holds until the next assignment."""

    epoch: object
    lines: dict[Cell, str]
    by_patches: dict[frozenset[tuple[Cell, str]], Hashed]


class Fingerprint:
    """Hashes `cells`. Each attribute is replaced whole, so threads need no lock."""

    __slots__ = ("_cells", "_epoch", "_last", "_shared")

    def __init__(self, cells: dict[str, Cell]) -> None:
        self._cells = sorted(cells.items())
        self._epoch = [object()]  # Replaced after each change to a process-wide value.
        for cell in cells.values():
            cell.epochs.append(self._epoch)
        self._shared = _Shared(None, {}, {})
        self._last: tuple[object, object, Hashed] = (None, None, Hashed("", b""))

    def get(self) -> Hashed:
        epoch, frame, hashed = self._last
        if epoch is not self._epoch[0] or frame is not current():
            # Taken before any value is read, so that a racing assignment voids the result.
            epoch, frame = self._epoch[0], current()
            hashed = self._look_up(epoch, frame)
            self._last = (epoch, frame, hashed)
        return hashed

    def _look_up(self, epoch: object, frame: Frame) -> Hashed:
        """A set of patches seen before costs its own size, however many options there are."""
        shared = self._shared
        if shared.epoch is not epoch:
            lines = {cell: cell.canonical() for _, cell in self._cells if cell.hashed}
            shared = self._shared = _Shared(epoch, lines, {})
        patched = {cell: canonical(frame[cell]) for cell in frame if cell in shared.lines}
        key = frozenset(patched.items())
        hashed = shared.by_patches.get(key)
        if hashed is None:
            import hashlib

            seen = shared.lines | patched
            text = "".join([f"{name}={seen[cell]}\n" for name, cell in self._cells if cell in seen])
            hashed = Hashed(text, hashlib.sha256(text.encode()).digest())
            if len(shared.by_patches) >= _REMEMBERED:
                shared.by_patches.clear()
            shared.by_patches[key] = hashed
        return hashed
