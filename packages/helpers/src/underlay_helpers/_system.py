"""The host: facts about it, its temporary folder and its commands."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

# `platform.machine()` would do, but importing `platform` is slow and it may start a process.
MACHINE = (
    os.environ.get("PROCESSOR_ARCHITECTURE", "") if sys.platform == "win32" else os.uname().machine
).lower()

OSX: bool = sys.platform == "darwin"
"""Whether this is macOS."""
WIN: bool = sys.platform == "win32"
"""Whether this is Windows."""
CI: bool = os.environ.get("CI", "").strip().lower() not in ("", "0", "false", "no", "off")
"""Whether `$CI` was set, to anything but a way of saying no, at import."""
ARCH_X86: bool = MACHINE in ("x86_64", "amd64", "x86", "i386", "i686")
"""Whether the processor is of the x86 family."""
CPU_COUNT: int = (
    len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
)
"""How many CPUs this process could run on at import, which respects `taskset` and Slurm."""


def temp(name: str, append_user: bool = False) -> str:
    """The path of `name` in the temporary folder, with `.USER` appended on request.

    A user with no name, as in many containers, is called by their numeric id. Creates nothing.

    >>> temp("scratch.bin").endswith("scratch.bin")
    True
    """
    import getpass
    import tempfile
    from pathlib import PurePath

    if PurePath(name).anchor or ".." in PurePath(name).parts:
        raise ValueError(f"expected a name inside the temporary folder, got {name!r}")
    if append_user:
        try:
            user = getpass.getuser()
        except (KeyError, OSError):
            user = str(os.getuid())
        name += "." + user.replace("/", "_").replace("\\", "_")
    return os.path.join(tempfile.gettempdir(), name)


def system(cmd: str | Sequence[str | os.PathLike[str]], **kwargs: Any) -> str:
    """Run a command with no shell, and return its stripped standard output.

    A string is split as a shell would, quotes included, but nothing in it is expanded. `kwargs` go
    to `subprocess.check_output`, which raises `CalledProcessError` on failure.

    >>> import sys
    >>> system([sys.executable, "-c", "print(6 * 7)"])
    '42'
    """
    import shlex
    import subprocess

    # Windows takes a command line whole, and backslashes there are not escapes.
    args = shlex.split(cmd) if isinstance(cmd, str) and not WIN else cmd
    if not args:
        raise ValueError("expected a command, got nothing")
    return os.fsdecode(subprocess.check_output(args, **kwargs)).strip()
