"""The command on a real pseudo-terminal."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest

from .conftest import COMMAND

needs_terminal = pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
LOGIN = "import os, sys; os.login_tty(os.dup(0)); os.execv(sys.argv[1], sys.argv[1:])"


def on_terminal(*args, cwd, env=None, when=None, type=b""):
    """The exit status and the screen. Types `type` once `when` has appeared."""
    ours, theirs = os.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": "", "COLUMNS": "100", **(env or {})}
    command = [sys.executable, "-c", LOGIN, COMMAND, *args]
    with subprocess.Popen(command, cwd=cwd, env=env, stdin=theirs) as process:
        os.close(theirs)
        screen = b""
        with suppress(OSError):  # how Linux reports that the other end is closed
            while chunk := os.read(ours, 4096):
                screen += chunk
                if when and when in screen:
                    when = None
                    os.write(ours, type)
    os.close(ours)
    return process.returncode, screen.decode()
