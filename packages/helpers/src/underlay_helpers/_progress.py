"""A progress bar: when to draw it, and where."""

from __future__ import annotations

import _thread
import os
import sys
import time

from . import _meter
from ._generic import Generic, T

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any, Self, TextIO

LOG_SECONDS = 10
# Reading the clock costs more than the rest of an update. A loop that makes SPRINT_UPDATES updates
# within SPRINT_SECONDS stops reading it for that long, and a sleeping thread ends the sprint.
# Skipping a number of updates instead would freeze the bar when the loop turns slow.
SPRINT_UPDATES = 2000
SPRINT_SECONDS = 0.02


def _redraws(stream: TextIO) -> bool:
    """Whether a carriage return overwrites the line, as in a terminal or a notebook."""
    return stream.isatty() or type(stream).__module__.startswith("ipykernel")


def _columns(stream: TextIO) -> int:
    try:
        # One short, because some terminals wrap as soon as the last column is written.
        return (os.get_terminal_size(stream.fileno()).columns or 80) - 1
    except (OSError, ValueError):
        return 79


class tqdm(Generic[T]):
    """A progress bar on stderr, with the same text as tqdm's.

    A terminal or notebook is redrawn at most `rate` times a second. A log file gets a line at the
    start, one every ten seconds, and one at the end. `n` is the count so far.

    >>> sum(tqdm(range(5), desc="adding"))
    10
    """

    def __init__(
        self,
        iterable: Iterable[T] | None = None,
        desc: str | None = "",
        disable: bool = False,
        unit: str = "it",
        unit_scale: bool = False,
        total: float | None = None,
        rate: float = 100,
    ) -> None:
        if rate <= 0:
            raise ValueError(f"expected a positive number of redraws a second, got rate={rate}")
        if total is None:
            try:  # noqa: SIM105
                total = len(iterable)  # type: ignore[arg-type]
            except TypeError:  # A DataLoader has `__len__` even where its dataset has none.
                pass
        self.iterable, self.total, self.desc = iterable, total, desc
        self.unit, self.unit_scale = unit, unit_scale
        self.n: float = 0
        self._stream = sys.stderr
        self._open = self._watching = not disable and self._stream is not None
        self._redraws = self._open and _redraws(self._stream)
        self._interval = 1 / rate if self._redraws else max(1 / rate, LOG_SECONDS)
        self._start = self._due = self._counted_from = time.perf_counter()
        self._updates = self._drawn_width = 0
        self.update(0)

    def __len__(self) -> int:
        if self.total is None:
            raise TypeError("this bar has no length, as its iterable has none; pass total=")
        return int(self.total)

    def __bool__(self) -> bool:
        return self.total != 0

    def __iter__(self) -> Iterator[T]:
        if self.iterable is None:
            raise TypeError("this bar has no iterable; pass one, or call update()")
        try:
            for item in self.iterable:
                yield item
                self.n += 1
                if self._watching:
                    self._tick()
        finally:
            self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def update(self, n: float = 1, close: bool = False) -> None:
        """Count `n` more, and close the bar if asked to."""
        self.n += n
        if close:
            self.close()
        elif self._watching:
            self._tick()

    def set_description(self, desc: str | None) -> None:
        """Change the label before the bar."""
        self.desc = desc
        self.update(0)

    def close(self) -> None:
        """Draw the final count and end the line. Closing again does nothing."""
        if self._open:
            self._open = self._watching = False
            self._draw(time.perf_counter())

    @classmethod
    def write(cls, text: str) -> None:
        """Print a line on stderr in place of the bar, which comes back beneath it."""
        if sys.stderr is not None:
            erase = "\r\x1b[K" if _redraws(sys.stderr) else ""
            print(f"{erase}{text}", file=sys.stderr, flush=True)

    def _tick(self) -> None:
        now = time.perf_counter()
        if now >= self._due:
            self._due = now + self._interval
            self._draw(now)
        self._updates += 1
        if self._updates >= SPRINT_UPDATES:
            if now - self._counted_from < SPRINT_SECONDS:
                self._watching = False
                try:
                    _thread.start_new_thread(self._end_sprint, ())
                except RuntimeError:  # No more threads, or the interpreter is exiting.
                    self._watching = True
            self._updates, self._counted_from = 0, now

    def _end_sprint(self) -> None:
        time.sleep(SPRINT_SECONDS)
        self._counted_from = time.perf_counter()
        self._watching = self._open

    def _draw(self, now: float) -> None:
        is_unicode = "utf" in (getattr(self._stream, "encoding", None) or "utf").lower()
        line = _meter.meter(
            self.n,
            self.total,
            now - self._start,
            desc=self.desc or "",
            unit=self.unit,
            unit_scale=self.unit_scale,
            columns=_columns(self._stream) if self._redraws else None,
            blocks=_meter.BLOCKS if is_unicode else _meter.ASCII_BLOCKS,
        )
        if self._redraws:
            before, self._drawn_width = self._drawn_width, _meter.width(line)
            line = f"\r{line}{' ' * (before - self._drawn_width)}"
        try:
            end = "" if self._redraws and self._open else "\n"
            print(line, end=end, file=self._stream, flush=True)
        except (OSError, ValueError):  # A lost terminal or closed pipe must not end the work.
            self._open = self._watching = False


def trange(n: int, **kwargs: Any) -> tqdm[int]:
    """`tqdm(range(n), **kwargs)`.

    >>> list(trange(3, disable=True))
    [0, 1, 2]
    """
    return tqdm(range(n), **kwargs)
