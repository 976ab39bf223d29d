"""Running the user's command to its end, whatever signals come."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence

import click


def _terminal_signals_us() -> bool:
    """Whether Ctrl-C reaches our whole process group, and so the child without our help."""
    if os.name != "posix":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def run_child(command: Sequence[str], variables: Mapping[str, str], *, to_stderr: bool) -> int:
    """Its exit status as a shell gives it. An interrupt or termination is the child's to act on."""
    try:
        # Descriptors that we inherited are the command's too, as in `python x.py <(ls)`.
        child = subprocess.Popen(
            command,
            env={**os.environ, **variables},
            stdout=sys.stderr if to_stderr else None,
            close_fds=False,
        )
    except OSError as error:
        hint = f"; try `-- python {command[0]}`" if command[0].endswith(".py") else ""
        raise click.ClickException(f"cannot run {command[0]}: {error.strerror}{hint}") from error

    def pass_on(number: int, _: object) -> None:
        # A second interrupt would break into the child's own cleaning up.
        if number != signal.SIGINT or not _terminal_signals_us():
            child.send_signal(number)

    earlier = {number: signal.signal(number, pass_on) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        status = child.wait()
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    return status if status >= 0 else 128 - status
