"""Running an example that starts processes of its own."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

from tests.support import ROOT

EXAMPLES = ROOT / "docs" / "examples"


@contextlib.contextmanager
def job(*arguments, cwd, env):
    """A Python process whose errors go to its output. All that it started ends with the block."""
    process = subprocess.Popen(
        [sys.executable, "-u", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in env.items()},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    with process:
        try:
            yield process
        finally:
            for member in family(process):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(member.pid, signal.SIGKILL)


def family(process):
    psutil = pytest.importorskip("psutil")
    with contextlib.suppress(psutil.NoSuchProcess):
        if process.poll() is None:
            parent = psutil.Process(process.pid)
            return [parent, *parent.children(recursive=True)]
    return []


def addresses(process):
    """Every address that the job listens on or is connected to."""
    psutil = pytest.importorskip("psutil")
    found = set()
    for member in family(process):
        with contextlib.suppress(psutil.Error):
            for each in member.net_connections("inet"):
                found.update(end.ip for end in (each.laddr, each.raddr) if end)
    return found
