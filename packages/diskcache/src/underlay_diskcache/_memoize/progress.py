"""Showing how far an `each` call has got: a bar on a screen, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm

_SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress(name: str, cached: int, total: int) -> Iterator[Callable[[int], object]]:
    """Give a function that takes the number of items just done."""
    if sys.stderr is None:  # As under pythonw.
        yield int
    elif sys.stderr.isatty() or "ipykernel" in type(sys.stderr).__module__:
        with tqdm(desc=name, total=total, initial=cached, unit="item") as bar:
            yield bar.update
    else:
        yield _lines(name, cached, total)


def _lines(name: str, cached: int, total: int) -> Callable[[int], None]:
    started = due = time.monotonic()
    done = cached

    def advance(count: int) -> None:
        nonlocal done, due
        done, now = done + count, time.monotonic()
        if now >= due or done == total:
            due = now + _SECONDS_BETWEEN_LINES
            line = tqdm.format_meter(
                done, total, now - started, ncols=0, prefix=name, unit="item", initial=cached
            )
            print(line, file=sys.stderr, flush=True)

    advance(0)
    return advance
