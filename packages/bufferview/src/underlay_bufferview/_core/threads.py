"""How many threads a kernel may use on a large buffer."""

import os

_MOST = 16  # memory is the limit long before this


def available() -> int:
    """One for each CPU that the process may run on, but no more than `OMP_NUM_THREADS`."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cpus or 1, (limit.isdecimal() and int(limit)) or _MOST, _MOST)
