"""underlay-helpers beside tqdm. Its import is timed with the others, in `imports`."""

import io
from contextlib import redirect_stderr

import tqdm

import underlay_helpers

from .harness import Row, race

ITEMS = 2_000_000


class Terminal(io.StringIO):
    def isatty(self):
        return True


def bench_bar():
    def iterate(bar):
        for _ in (made := bar(range(ITEMS))):
            pass
        assert made.n == ITEMS

    def update(bar):
        with bar(total=ITEMS) as made:
            for _ in range(ITEMS):
                made.update(1)
        assert made.n == ITEMS

    for work, loop in ("progress bar, each item", iterate), ("progress bar, `update(1)`", update):
        with redirect_stderr(Terminal()):
            ours, theirs = race(
                lambda loop=loop: loop(underlay_helpers.tqdm),
                lambda loop=loop: loop(tqdm.tqdm),
                rounds=7,
            )
        yield Row(work, "tqdm", ours / ITEMS, theirs / ITEMS, goal=1)
