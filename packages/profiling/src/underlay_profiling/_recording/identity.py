"""Who this process is, as the header of its record file says."""

import atexit
import functools
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .recorder import now


def identify(*, child: bool) -> dict[str, Any]:
    """The fields of a `Recording` that are known as it starts."""
    return {
        "pid": os.getpid(),
        "parent_pid": os.getppid(),
        "birth": process_state(os.getpid())[1],
        "host": host_name(),
        "name": "subprocess" if child else "main",
        "rank": None,
        "world_size": None,
        "child": child,
        "loader": False,
        **role(),
        "epoch_offset": _epoch_offset(),
        "start": now(),
    }


def host_name() -> str:
    import platform

    return platform.node()[:128]


def role() -> dict[str, Any]:
    """What the process has become, of a worker and a rank. It may be neither as it starts."""
    fields: dict[str, Any] = {}
    if parent := pool_parent():
        name = sys.modules["multiprocessing.process"].current_process().name
        fields |= {"name": str(name)[:128], "parent_pid": parent, "child": True}
    data = sys.modules.get("torch.utils.data")
    if worker := getattr(data, "get_worker_info", lambda: None)():
        fields |= {"name": f"DataLoader worker {worker.id}", "loader": True}
    rank, size = (os.environ.get(name, "").strip() for name in ("RANK", "WORLD_SIZE"))
    if rank.isdecimal():
        return fields | {"rank": int(rank), "world_size": int(size) if size.isdecimal() else None}
    distributed: Any = sys.modules.get("torch.distributed")
    # Another thread may be importing it, or destroying its group.
    with suppress(AttributeError, ValueError, RuntimeError):
        if distributed.is_initialized():
            fields |= {"rank": distributed.get_rank(), "world_size": distributed.get_world_size()}
    return fields


def pool_parent() -> int | None:
    """The pid of the process that started this one through `multiprocessing`, if one did."""
    processes = sys.modules.get("multiprocessing.process")
    return getattr(getattr(processes, "parent_process", lambda: None)(), "pid", None)


def process_state(pid: int) -> tuple[str, int]:
    """Linux's letter for its state, and its start, which tells it from a later one with its pid."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
        return fields[0].decode(), int(fields[19])
    except (OSError, IndexError):
        return "", 0


def has_ended(pid: int) -> bool:
    """On Windows, where signal 0 is not a question, it always says so."""
    try:
        if os.name == "posix" and pid > 0:
            with suppress(PermissionError):
                os.kill(pid, 0)
            return False
    except (OSError, OverflowError):
        pass
    return True


def at_exit(function: Callable[[], object]) -> None:
    """Call it as this process ends, which for a child of `multiprocessing` skips `atexit`."""
    atexit.register(function)
    if pool_parent():
        sys.modules["multiprocessing.util"].Finalize(None, function, exitpriority=-100)


@functools.cache
def after_fork(function: Callable[[], object]) -> None:
    """Call it once in each forked child, however often this is asked."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)


def _epoch_offset() -> int:
    """From the tightest of a few tries, since the scheduler may stop us between two reads."""
    tries = [(now(), time.time_ns(), now()) for _ in range(5)]
    before, epoch, after = min(tries, key=lambda times: times[2] - times[0])
    return epoch - (before + after) // 2
