"""What each process of a job is doing, or was as it died, and who is holding up the rest."""

import os
import platform
import time
from dataclasses import dataclass
from typing import Literal

from .._formats.model import Line, Recording, State
from .._libraries.names import BACKGROUND
from .._libraries.names import COLLECTIVE as AUTOMATIC_COLLECTIVE
from .._recording.identity import has_ended, process_state
from .clocks import COLLECTIVE
from .hotspots import own_line
from .profile import Profile
from .sections import title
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
        done = [each for each in self.processes if each.worker and each.state == "exited"]
        done = done if len(done) > _MOST_EXITED_WORKERS else []
        shown = (
            each for each in self.processes if not (done and each.worker and each.state == "exited")
        )
        blocks = ["\n".join(map(printable_name, _describe(each))) for each in shown]
        blocks.append(f"{len(done):,} more workers have exited." * bool(done))
        return "\n\n".join(
            filter(None, [self.diagnosis, *blocks, *map(printable_name, self.notes)])
        )


def job_status(profile: Profile) -> JobStatus:
    found = {each: _status(each, each in profile.workers) for each in profile.recordings}
    # Of a rank that was restarted, the latest process counts.
    ranks = {
        each.rank: each for each in found if each.rank is not None and each not in profile.workers
    }
    awaited, diagnosis = _diagnose(ranks, found)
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
    if recording.host != platform.node()[:128] or os.name != "posix":
        return "alive" if silence < _REMOTE_DELAY else "unknown"
    if recording.birth:
        letter, birth = process_state(recording.pid)
        if birth != recording.birth or letter in "ZX":
            return "dead"
        return "stopped" if letter in "Tt" else "alive"
    return "dead" if has_ended(recording.pid) else "alive"


def _status(recording: Recording, worker: bool) -> ProcessStatus:
    state, present = _state(recording), time.time_ns() - recording.epoch_offset
    life = _life(recording, (present - state.heartbeat) / 1e9)
    if life in ("exited", "dead"):
        present = state.heartbeat
    spans = [(recording.names(path), start) for start, path, _ in state.spans]
    return ProcessStatus(
        label=title(recording.rank, recording.name if worker else ""),
        pid=recording.pid,
        host=recording.host,
        rank=recording.rank,
        worker=worker,
        state=life,
        alive=life in ("alive", "stopped"),
        open_spans=tuple(
            (path[-1], max(present - start, 0) / 1e9) for path, start in spans if path
        ),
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
    if status.state == "exited":
        return [f"{status.label}: {', '.join(facts)}"]
    spans = " > ".join(f"{name} ({format_seconds(age)})" for name, age in status.open_spans)
    text = [f"{status.label}: {', '.join(facts)}", f"  open spans: {spans or 'none'}"]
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
    return bool(
        name.startswith(AUTOMATIC_COLLECTIVE) or COLLECTIVE.search(name)
    ) and not name.endswith(BACKGROUND)


def _diagnose(
    ranks: dict[int, Recording], found: dict[Recording, ProcessStatus]
) -> tuple[list[int], str]:
    """The ranks that the others wait for, and a sentence on them."""
    waits: dict[int, tuple[float, str]] = {}  # the age and name of the collective that each is in
    failed, counts = set(), {}
    for rank, each in ranks.items():
        tallies = [(each.paths[t.path][1], t) for t in each.retained + each.tallies]
        tallies = [
            (name, tally) for name, tally in tallies if name.startswith(AUTOMATIC_COLLECTIVE)
        ]
        inside = [(age, name) for name, age in found[each].open_spans if _is_collective(name)]
        counts[rank] = sum(tally.calls for _, tally in tallies) + bool(inside)
        errors = [(tally.longest / 1e9, name) for name, tally in tallies if tally.errors]
        if inside:
            waits[rank] = inside[-1]
        elif errors and not (found[each].alive and found[each].open_spans):
            waits[rank] = max(errors)
            failed.add(rank)
    size = max((min(each.world_size or 0, 1 << 20) for each in ranks.values()), default=0)
    absent = [rank for rank in range(size) if rank not in ranks]
    awaited = [rank for rank in ranks if rank not in waits]
    gone = [rank for rank in awaited if not found[ranks[rank]].alive]
    deaths = {
        rank: _state(ranks[rank]).heartbeat + ranks[rank].epoch_offset
        for rank in waits.keys() - failed
        if found[ranks[rank]].state == "dead"
    }
    age, name = max(waits.values(), default=(0, ""))
    if waits and awaited and (age >= _LONG_WAIT or gone):
        # Those that merely have not reached the collective yet are behind the one that is gone.
        awaited = gone if gone and age < _LONG_WAIT else awaited
    elif failed and deaths:  # The first to die within a collective made the others' fail.
        awaited = [min(deaths, key=deaths.__getitem__)]
    elif _are_stalled(ranks, found) and len(set(counts.values())) > 1:
        # With NCCL the host waits not in the collective, but in whatever next needs the GPU.
        behind = [rank for rank in ranks if counts[rank] == min(counts.values())]
        ahead = [rank for rank in ranks if rank not in behind]
        verb = "has" if len(behind) == 1 else "have"
        text = (
            f"The job is probably waiting for {_ranks(behind)}, which {verb} begun "
            f"{min(counts.values()):,} collectives, fewer than {_ranks(ahead)}."
        )
        return behind, " ".join([text, *(_whereabouts(found[ranks[rank]]) for rank in behind[:4])])
    elif absent and age >= _LONG_WAIT:
        return (
            absent,
            f"Waiting in {name} for {_ranks(absent)}, of which this folder has no records.",
        )
    else:
        spans = ", ".join(sorted({name for _, name in waits.values()}))
        return [], f"Every rank is in a collective: {spans}." * (age >= _LONG_WAIT and not failed)
    others = sorted(waits.keys() - {*awaited})
    present = any(found[ranks[rank]].alive and rank not in failed for rank in others)
    verb = (
        ("is" if len(others) == 1 else "are") if present else "was" if len(others) == 1 else "were"
    )
    who = f"{_ranks(others).capitalize()} {verb} waiting for {_ranks(awaited)}"
    text = f"{who} in {name}, for {format_seconds(age)}."
    return awaited, " ".join([text, *(_whereabouts(found[ranks[rank]]) for rank in awaited[:4])])


def _are_stalled(ranks: dict[int, Recording], found: dict[Recording, ProcessStatus]) -> bool:
    spans = [found[each].open_spans for each in ranks.values()]
    return all(each and each[-1][1] >= _LONG_SILENCE for each in spans)


def _ranks(ranks: list[int]) -> str:
    more = f" and {len(ranks) - 8} more" * (len(ranks) > 8)
    return f"rank{'s' * (len(ranks) != 1)} {', '.join(map(str, ranks[:8]))}{more}"


def _whereabouts(status: ProcessStatus) -> str:
    line = own_line(status.stack) if status.stack else None
    state = {"exited": "has exited", "unknown": "has gone silent"}.get(
        status.state, f"is {status.state}"
    )
    span = f", in {status.open_spans[-1][0]}" if status.open_spans else ""
    place = f", at `{line.function}` ({os.path.basename(line.file)}:{line.line})" if line else ""
    return printable_name(f"Rank {status.rank} {state}{span}{place * (status.state != 'exited')}.")
