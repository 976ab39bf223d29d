"""The numbers by which a Chrome trace tells processes, threads and flows apart."""

from itertools import count
from typing import Any

from .._analysis._model import Timeline


def microseconds(nanoseconds: int) -> str:
    return f"{nanoseconds // 1000}.{nanoseconds % 1000:03}"


def metadata(kind: str, pid: int, tid: int, /, **args: object) -> dict[str, Any]:
    return {"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": args}


class TraceIds:
    """Keeps an id where it is free and fits, as hosts and merged files reuse each other's.

    Viewers take thread ids to be unique across processes, so threads and processes share one set.
    """

    def __init__(self, timeline: Timeline, wanted_later: set[int]) -> None:
        self._taken: set[int] = set()
        self._main_threads: set[int] = set()
        avoided = wanted_later | {process.recording.pid for process in timeline.processes}
        self._fresh = (n for n in count(1) if n not in avoided and n not in self._taken)
        self.flows = count(1)
        self.by_process: dict[tuple[str, int], int] = {}
        self.pids = []
        for process in timeline.processes:
            key = process.recording.host, process.recording.pid
            if key not in self.by_process:
                self.by_process[key] = self.claim(process.recording.pid)
            self.pids.append(self.by_process[key])
        self.tids = [self.claim(None) for _ in timeline.lanes]

    def claim(self, wanted: object) -> int:
        if not (isinstance(wanted, int) and 0 < wanted < 2**31 and wanted not in self._taken):
            wanted = next(self._fresh)
        self._taken.add(wanted)
        return wanted

    def claim_main_thread(self, pid: int) -> bool:
        """Whether the thread id that equals `pid` was still free."""
        free = pid not in self._main_threads
        self._main_threads.add(pid)
        return free
