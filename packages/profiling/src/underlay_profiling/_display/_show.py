"""Putting a report before the user as a session ends."""

import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .._report import ProfileReport


def show(report: "ProfileReport") -> None:
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        ipython.display.display(report)
    elif sys.stdout is not None:
        color = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        text = report.table(color=color and os.environ.get("TERM") != "dumb") + "\n"
        # One write, so that the tables of ranks that share a terminal do not interleave.
        sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
