"""What each process of a job is doing, or was as it died, and who is holding up the rest."""

import os
import time
from dataclasses import dataclass
from typing import Literal

from .._formats.model import Line, Recording, State
from .._libraries.names import BACKGROUND, COLLECTIVE
from .._recording.identity import has_ended, host_name, process_state
from .clocks import NAMED_AS_COLLECTIVE
from .hotspots import cite, own_line
from .profile import Profile
from .text import format_seconds, printable_name

Life = Literal["alive", "stopped", "exited", "dead", "unknown"]

# In seconds: a wait that is no longer the usual one, a silence that is no longer the usual one, and
# how long a shared file system may take to show another host's writes.
_LONG_WAIT, _LONG_SILENCE, _REMOTE_DELAY = 1, 10, 90
_INNERMOST_LINES, _MOST_EXITED_WORKERS = 4, 8


@dataclass(frozen=True, slots=True)
class ProcessStatus:
    """One process of a job, now or as it ended.

    `state` is `"alive"`, `"stopped"` by a signal, `"exited"`, `"dead"` if it had no chance to clean
    up, or `"unknown"` if it is on another host and has not written lately. `open_spans` has each
    name with its age in seconds, outermost first. `stack` has the `function`, `file` and `line` of
    each call, innermost last, as it was `stack_age` seconds ago. Memory is in bytes.

    >>> with ProfileSession("run", quiet=True, auto=True), span("load"):
    ...     [process] = profile_status("run").processes
    >>> process.alive, process.open_spans[0][0]
    (True, 'load')
    """

    label: str
    pid: int
    host: str
    rank: int | None
    worker: bool
    state: Life
    alive: bool
    open_spans: tuple[tuple[str, float], ...]
    stack: tuple[Line, ...]
    stack_age: float
    memory: int
    gpu_memory: int


@dataclass(frozen=True, slots=True)
class JobStatus:
    """What `profile_status` found. It prints as the command does.

    `waiting_for` has the ranks that the others wait for, and `diagnosis` says so in a sentence.
    `dataclasses.asdict` of it is fit for JSON.

    >>> with ProfileSession("run", quiet=True, auto=True):
    ...     profile_status("run").waiting_for
    ()
    """

    processes: tuple[ProcessStatus, ...]
    waiting_for: tuple[int, ...]
    diagnosis: str
    notes: tuple[str, ...]

    def __str__(self) -> str:
        # A long run has had new workers in every epoch.
        shown = [each for each in self.processes if not (each.worker and each.state == "exited")]
        if (done := len(self.processes) - len(shown)) <= _MOST_EXITED_WORKERS:
            shown, done = list(self.processes), 0
        blocks = ["\n".join(map(printable_name, _describe(each))) for each in shown]
        blocks.append(f"{done:,} more workers have exited." * bool(done))
        blocks += map(printable_name, self.notes)
        return "\n\n".join(filter(None, [self.diagnosis, *blocks]))


def job_status(profile: Profile) -> JobStatus:
    found = {each: _status(each) for each in profile.recordings}
    # Of a rank that was restarted, the latest process counts.
    ranks = {each.rank: each for each in found if each.rank is not None and not each.worker}
    awaited, diagnosis = _diagnose(ranks, {rank: found[each] for rank, each in ranks.items()})
    notes = [note for each in found for note in each.notes] + profile.source_notes
    if any(each.state is None for each in found):
        notes.append(
            "Open spans and stacks are kept only by `underlay profile run` and automatic sessions."
        )
    return JobStatus(tuple(found.values()), tuple(awaited), diagnosis, tuple(notes))


def _state(recording: Recording) -> State:
    return recording.state or State(recording.end, 0, 0, 0, recording.end, 0, [])


def _life(recording: Recording, silence: float) -> Life:
    if _state(recording).exited:
        return "exited"
    if recording.host != host_name() or os.name != "posix":
        return "alive" if silence < _REMOTE_DELAY else "unknown"
    if recording.birth:
        letter, birth = process_state(recording.pid)
        if birth != recording.birth or letter in "ZX":
            return "dead"
        return "stopped" if letter in "Tt" else "alive"
    return "dead" if has_ended(recording.pid) else "alive"


def _status(recording: Recording) -> ProcessStatus:
    state, present = _state(recording), time.time_ns() - recording.epoch_offset
    life = _life(recording, (present - state.heartbeat) / 1e9)
    if life in ("exited", "dead"):
        present = state.heartbeat
    paths = recording.paths
    ages = [(path, max(present - start, 0) / 1e9) for start, path, _ in state.spans]
    return ProcessStatus(
        label=recording.label,
        pid=recording.pid,
        host=recording.host,
        rank=recording.rank,
        worker=recording.worker,
        state=life,
        alive=life in ("alive", "stopped"),
        open_spans=tuple((paths[path][1], age) for path, age in ages if path in paths),
        stack=recording.lines(state.stack),
        stack_age=max(present - state.stack_time, 0) / 1e9,
        memory=state.resident,
        gpu_memory=state.gpu,
    )


def _describe(status: ProcessStatus) -> list[str]:
    facts = [status.state, f"pid {status.pid} on {status.host}"]
    facts += [
        f"{size / 1e6:,.0f} MB {what}"
        for size, what in ((status.memory, "resident"), (status.gpu_memory, "on the GPU"))
        if size
    ]
    text = [f"{status.label}: {', '.join(facts)}"]
    if status.state == "exited":
        return text
    spans = " > ".join(f"{name} ({format_seconds(age)})" for name, age in status.open_spans)
    text.append(f"  open spans: {spans or 'none'}")
    if lines := status.stack:
        stale = f", as of {format_seconds(status.stack_age)} ago" * (status.stack_age > _LONG_WAIT)
        text.append(f"  last stack{stale}:")
        for place, line in enumerate(lines, -len(lines)):
            if not line.library or place >= -_INNERMOST_LINES:
                text.append(f"    {line.function} ({line.file}:{line.line})")
            elif text[-1] != "    ...":
                text.append("    ...")
    return text


def _is_collective(name: str) -> bool:
    named = name.startswith(COLLECTIVE) or NAMED_AS_COLLECTIVE.search(name)
    return bool(named) and not name.endswith(BACKGROUND)


def _diagnose(ranks: dict[int, Recording], now: dict[int, ProcessStatus]) -> tuple[list[int], str]:
    """The ranks that the others wait for, and a sentence on them."""
    waits: dict[int, tuple[float, str]] = {}  # the age and name of the collective that each is in
    failed, counts, deaths = set(), {}, {}
    for rank, each in ranks.items():
        named = [(each.paths[tally.path][1], tally) for tally in each.retained + each.tallies]
        tallies = [(name, tally) for name, tally in named if name.startswith(COLLECTIVE)]
        inside = [(age, name) for name, age in now[rank].open_spans if _is_collective(name)]
        counts[rank] = sum(tally.calls for _, tally in tallies) + bool(inside)
        errors = [(tally.longest / 1e9, name) for name, tally in tallies if tally.errors]
        if inside:
            waits[rank] = inside[-1]
            if now[rank].state == "dead":
                deaths[rank] = _state(each).heartbeat + each.epoch_offset
        elif errors and not (now[rank].alive and now[rank].open_spans):
            waits[rank] = max(errors)
            failed.add(rank)
    size = max((min(each.world_size or 0, 1 << 20) for each in ranks.values()), default=0)
    absent = [rank for rank in range(size) if rank not in ranks]
    awaited = [rank for rank in ranks if rank not in waits]
    gone = [rank for rank in awaited if not now[rank].alive]
    stalled = all(s.open_spans and s.open_spans[-1][1] >= _LONG_SILENCE for s in now.values())
    age, name = max(waits.values(), default=(0, ""))

    def blame(awaited: list[int], text: str) -> tuple[list[int], str]:
        return awaited, " ".join([text, *(_whereabouts(now[rank]) for rank in awaited[:4])])

    def blame_for_wait(awaited: list[int]) -> tuple[list[int], str]:
        others = sorted(waits.keys() - {*awaited})
        present = any(now[rank].alive and rank not in failed for rank in others)
        one, many = ("is", "are") if present else ("was", "were")
        who = f"{_ranks(others).capitalize()} {one if len(others) == 1 else many} waiting"
        return blame(awaited, f"{who} for {_ranks(awaited)} in {name}, for {format_seconds(age)}.")

    if awaited and age >= _LONG_WAIT:
        return blame_for_wait(awaited)
    if waits and gone:  # Those that merely have not reached the collective yet are behind it.
        return blame_for_wait(gone)
    if failed and deaths:  # The first to die within a collective made the others' fail.
        return blame_for_wait([min(deaths, key=deaths.__getitem__)])
    if stalled and len(set(counts.values())) > 1:
        # With NCCL the host waits not in the collective, but in whatever next needs the GPU.
        fewest = min(counts.values())
        behind = [rank for rank in ranks if counts[rank] == fewest]
        ahead = [rank for rank in ranks if rank not in behind]
        who = f"{_ranks(behind)}, which {'has' if len(behind) == 1 else 'have'} begun {fewest:,}"
        text = f"The job is probably waiting for {who} collectives, fewer than {_ranks(ahead)}."
        return blame(behind, text)
    if absent and age >= _LONG_WAIT:
        text = f"Waiting in {name} for {_ranks(absent)}, of which this folder has no records."
        return absent, text
    spans = ", ".join(sorted({name for _, name in waits.values()}))
    return [], f"Every rank is in a collective: {spans}." * (age >= _LONG_WAIT and not failed)


def _ranks(ranks: list[int]) -> str:
    more = f" and {len(ranks) - 8} more" * (len(ranks) > 8)
    return f"rank{'s' * (len(ranks) != 1)} {', '.join(map(str, ranks[:8]))}{more}"


def _whereabouts(status: ProcessStatus) -> str:
    phrases = {"exited": "has exited", "unknown": "has gone silent"}
    text = f"Rank {status.rank} {phrases.get(status.state, f'is {status.state}')}"
    if status.open_spans:
        text += f", in {status.open_spans[-1][0]}"
    if status.stack and status.state != "exited":
        text += f", at {cite(own_line(status.stack))}"
    return printable_name(text + ".")
