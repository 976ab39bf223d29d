"""Bringing the events of a `torch.profiler` trace into ours, with ids that do not clash."""

import gzip
import json
import zlib
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from .model import ProfileFileError
from .timeline import Timeline


def metadata(kind: str, pid: int, tid: int, /, **args: object) -> dict[str, Any]:
    return {"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": args}


class TraceIds:
    """Keeps an id where it is free and fits, as hosts and merged files reuse each other's.

    Viewers take thread ids to be unique across processes, so threads and processes share one set.
    """

    def __init__(self, timeline: Timeline, wanted_later: set[int]) -> None:
        self._taken: set[int] = set()
        avoided = wanted_later | {each.pid for each in timeline.processes}
        self._fresh = (n for n in count(1) if n not in avoided and n not in self._taken)
        self.flows = count(1)
        self.main_threads: set[int] = set()  # the pids that a thread has taken as its id too
        keys = [(each.host, each.pid) for each in timeline.processes]
        self.by_process = {key: self.claim(key[1]) for key in dict.fromkeys(keys)}
        self.pids = [self.by_process[key] for key in keys]
        self.tids = [self.claim(None) for _ in timeline.lanes]

    def claim(self, wanted: object) -> int:
        if not (isinstance(wanted, int) and 0 < wanted < 2**31 and wanted not in self._taken):
            wanted = next(self._fresh)
        self._taken.add(wanted)
        return wanted


class TorchTrace:
    def __init__(self, path: Path, corrections: Mapping[str, int]) -> None:
        trace = _read(path)
        self._found: list[dict[str, Any]] = trace["traceEvents"]
        self._host = host if isinstance(host := trace.get("host_name"), str) else None
        self._base: int = trace["baseTimeNanoseconds"] + corrections.get(self._host or "", 0)
        ids = {event.get(key) for event in self._found for key in ("pid", "tid")}
        self.numbers = {number for number in ids if isinstance(number, int)}
        timed = (event for event in self._found if event.get("ph") != "M" and "ts" in event)
        self.first = min(map(self._time, timed), default=2**63)

    def _time(self, event: dict[str, Any]) -> int:
        """In nanoseconds since 1970."""
        since_base: int = round(event["ts"] * 1000)
        return self._base + since_base

    def events(self, ids: TraceIds, origin: int) -> Iterator[dict[str, Any]]:
        ours = {
            pid: new for (host, pid), new in ids.by_process.items() if self._host in (None, host)
        }
        pids: dict[object, int] = dict(ours.items())
        tids: dict[tuple[object, object], int] = {}
        flows: dict[tuple[object, object], int] = {}
        for event in self._found:
            pid, tid = event.get("pid"), event.get("tid")
            if event.get("ph") == "M" and pid in ours and str(event.get("name")).startswith("proc"):
                continue  # our own label for it says more
            if pid not in pids:
                pids[pid] = ids.claim(pid)
                if isinstance(pid, str):
                    yield metadata("process_name", pids[pid], 0, name=pid or "torch.profiler")
            if (pid, tid) not in tids:
                if main := pid == tid and pids[pid] not in ids.main_threads:
                    ids.main_threads.add(pids[pid])
                tids[pid, tid] = pids[pid] if main else ids.claim(tid)
                if isinstance(tid, str) and tid:
                    yield metadata("thread_name", pids[pid], tids[pid, tid], name=tid)
            event = event | {"pid": pids[pid], "tid": tids[pid, tid]}
            event.pop("underlay", None)
            if event.get("ph") == "M":
                event.pop("ts", None)
            elif "ts" in event:
                event["ts"] = (self._time(event) - origin) / 1000
            if "id" in event:
                key = event.get("cat"), event["id"]
                event["id"] = flows.get(key) or flows.setdefault(key, next(ids.flows))
            yield event


def _read(path: Path) -> Any:
    data = path.read_bytes()
    try:
        trace = json.loads(
            gzip.decompress(data) if path.suffix == ".gz" else data, parse_constant=str
        )
    except (ValueError, RecursionError, OSError, EOFError, zlib.error) as error:
        raise ProfileFileError(f"{path} cannot be merged, as it is not JSON: {error}") from None
    match trace:
        case {"baseTimeNanoseconds": int(), "traceEvents": list(events)}:
            if all(map(_is_event, events)):
                return trace
    raise ProfileFileError(
        f"{path} cannot be merged: expected a trace from torch.profiler's export_chrome_trace, "
        "with traceEvents and baseTimeNanoseconds"
    )


def _is_event(event: object) -> bool:
    return (
        isinstance(event, dict)
        and isinstance(event.get("ts", 0), int | float)
        and abs(event.get("ts", 0)) < 1e16
        and all(isinstance(event.get(key, 0), int | str) for key in ("pid", "tid", "id", "cat"))
    )
