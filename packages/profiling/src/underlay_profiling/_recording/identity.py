"""Who this process is, as the header of its record file says."""

import os
import sys
import time
from typing import Any

from .recorder import now


def identify(*, child: bool) -> dict[str, Any]:
    """The fields of a `Recording` that are known as it starts."""
    import platform

    name, parent_pid = "main", os.getppid()
    processes = sys.modules.get("multiprocessing.process")
    if processes and (parent := processes.parent_process()):
        name, parent_pid, child = processes.current_process().name, parent.pid, True
    elif child:
        name = "subprocess"
    rank, world_size = _rank()
    loader = sys.modules.get("torch.utils.data._utils.worker")
    worker = getattr(loader, "get_worker_info", lambda: None)()
    return {
        "pid": os.getpid(),
        "parent_pid": parent_pid,
        "host": platform.node()[:128],
        "name": f"DataLoader worker {worker.id}" if worker else str(name)[:128],
        "rank": rank,
        "world_size": world_size,
        "child": child,
        "loader": worker is not None,
        "epoch_offset": _epoch_offset(),
        "start": now(),
    }


def _rank() -> tuple[int | None, int | None]:
    rank, size = (os.environ.get(name, "").strip() for name in ("RANK", "WORLD_SIZE"))
    if rank.isdecimal():
        return int(rank), int(size) if size.isdecimal() else None
    distributed: Any = sys.modules.get("torch.distributed")
    if hasattr(distributed, "is_initialized") and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None, None


def _epoch_offset() -> int:
    """From the tightest of a few tries, since the scheduler may stop us between two reads."""
    tries = [(now(), time.time_ns(), now()) for _ in range(5)]
    before, epoch, after = min(tries, key=lambda times: times[2] - times[0])
    return epoch - (before + after) // 2
