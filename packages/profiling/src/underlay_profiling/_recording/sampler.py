"""A thread that notes, up to a hundred times a second, where the other threads are.

Samples are added up by span and stack as they are taken, so a run of any length has a bounded
number of records.
"""

import _thread
import json
import os
import signal
import site
import sys
from collections.abc import Callable
from itertools import count
from time import thread_time_ns
from types import CodeType
from typing import Any

from . import recorder
from .identity import role
from .layout import FREE_HEAP, GPU, RESIDENT
from .process_tree import process_tree
from .recorder import Stacks, Writer, now

MAX_STACKS = 100_000

# The seconds between samples. Where they are costly, as with deep stacks, they come more rarely.
_SHORTEST_INTERVAL, _LONGEST_INTERVAL, _SHARE_OF_TIME = 0.01, 0.05, 0.0025
# The sampler waits this long for the GIL. With Python's 5 ms, a short stretch of pure Python would
# be charged to whatever next lets go of it.
_SWITCH_INTERVAL = 0.0005
_SHORTEST_BEAT = 100_000_000  # nanoseconds between readings of memory
_RISE, _RISES_OF_WARM_UP = 2_000_000, 3  # a rise is that many bytes above the peak of memory
_PRUNING_INTERVAL = 60_000_000_000
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep, "<frozen importlib"
_STANDARD = os.path.dirname(os.__file__) + os.sep, "<frozen ", "<eval_with_key"
_PROCESS_START = os.path.join("multiprocessing", "process.py")


def _is_library(file: str) -> bool:
    if file == "<string>":  # generated code, unless the program came with -c
        return "-c" not in sys.orig_argv or "from multiprocessing." in " ".join(sys.orig_argv)
    if "site-packages" in file or "dist-packages" in file or file.startswith(_STANDARD):
        return True
    scripts = os.path.dirname(sys.executable or ""), os.path.join(site.USER_BASE or "", "bin")
    return os.path.isabs(file) and os.path.dirname(file) in scripts


def _function(code: CodeType) -> str:
    """A comprehension goes by the name of the function around it."""
    inner = "<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>", "<locals>"
    names = [name for name in code.co_qualname.split(".") if name not in inner]
    return code.co_name if code.co_name not in inner else names[-1] if names else "<module>"


class _Rationed:
    """A reading that may be slow, and is renewed in at most a thousandth of the time."""

    def __init__(self, read: Callable[[], int]) -> None:
        self._read, self._value, self._due = read, 0, 0

    def __call__(self) -> int:
        if now() >= self._due:
            before, self._value = thread_time_ns(), self._read()
            self._due = now() + 1000 * (thread_time_ns() - before)
        return self._value


class _Target(Stacks):
    """What one session's writer has been told."""

    def __init__(self, writer: Writer) -> None:
        super().__init__(writer, MAX_STACKS)
        self.began = now()
        self.next_counter = self.notes = 0
        self.role: dict[str, Any] = {}
        self._files: dict[str, int] = {}

    def describe(self, code: CodeType) -> bytes | None:
        file = code.co_filename
        if file.startswith(_OURS):
            return None
        if code.co_name == "_bootstrap" and file.endswith(_PROCESS_START):
            return b""  # the frames above it are those of the parent, as it forked
        if file not in self._files:
            self._files[file] = len(self._files)
            self.writer.define(("file", self._files[file], file, _is_library(file)))
        return f"{json.dumps(_function(code))},{self._files[file]}".encode()


class Sampler:
    """`gpu_memory` gives the bytes in use, and `notes` may grow while it runs."""

    def __init__(
        self, gpu_memory: Callable[[], int], notes: list[str], forked: bool = False
    ) -> None:
        self._gpu, self._free_heap = _Rationed(gpu_memory), _Rationed(recorder.free_heap)
        self._peak = self._rises = 0
        self._notes = notes
        self._targets: dict[Writer, _Target] = {}
        self._next_beat, self._next_pruning = 0, now() + _PRUNING_INTERVAL
        self._switch_interval = sys.getswitchinterval()
        sys.setswitchinterval(min(self._switch_interval, _SWITCH_INTERVAL))
        self._our_interval = sys.getswitchinterval()
        self._running, self._alive, starting = (_thread.allocate_lock() for _ in range(3))
        for lock in self._running, self._alive, starting:
            lock.acquire()
        # `threading` must not know of it: programs join, count and wait for all the threads there.
        _thread.start_new_thread(self._run, (starting,))
        if not forked:  # Starting is slow, and would else fall within the program's own work.
            starting.acquire(timeout=1)

    def stop(self) -> None:
        self._running.release()
        self._alive.acquire()
        recorder.set_sampler(None)
        if sys.getswitchinterval() == self._our_interval:
            # Half a microsecond more, since Python rounds it down.
            sys.setswitchinterval(self._switch_interval + 5e-7)

    def _run(self, starting: _thread.LockType) -> None:
        try:
            recorder.set_sampler(_thread.get_ident())
            if hasattr(signal, "pthread_sigmask"):  # so that it takes none that the program blocks
                signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            self._beat(self._current_targets())
            starting.release()
            self._sample_until_stopped()
        finally:
            self._alive.release()

    def _sample_until_stopped(self) -> None:
        cost, spent = 0.0, thread_time_ns()
        for turn in count():
            before, spent = spent, thread_time_ns()
            cost += ((spent - before) / 1e9 - cost) / 4
            interval = min(max(cost / _SHARE_OF_TIME, _SHORTEST_INTERVAL), _LONGEST_INTERVAL)
            # The golden ratio spreads the intervals, so that they never keep time with a loop.
            if self._running.acquire(timeout=interval * (0.5 + turn * 0.618034 % 1)):
                break
            if targets := self._current_targets():
                recorder.take_samples(targets)
                if now() >= self._next_beat:
                    self._beat(targets)
        self._beat(self._current_targets())

    def _current_targets(self) -> list[_Target]:
        writers = recorder.automatic_writers()
        for writer, target in list(self._targets.items()):
            if writer.storage is None:
                del self._targets[writer]
            elif writer not in writers:  # paused
                target.sampled = now()
        for writer in writers:
            if writer not in self._targets:
                self._targets[writer] = _Target(writer)
        return [self._targets[writer] for writer in writers]

    def _beat(self, targets: list[_Target]) -> None:
        time, resident, found = now(), recorder.resident_bytes(), role()
        self._next_beat, gpu, free = time + _SHORTEST_BEAT, self._gpu(), self._free_heap()
        # Records that are kept in memory are no leak of the program's.
        storages = [storage for target in targets if (storage := target.writer.storage)]
        own = sum(storage.length for storage in storages if storage.path is None)
        if resident - own - free > self._peak + _RISE:
            self._peak, self._rises = resident - own - free, self._rises + 1
            if self._rises > _RISES_OF_WARM_UP:
                recorder.start_burst()
        if time >= self._next_pruning:
            self._next_pruning = time + _PRUNING_INTERVAL
            process_tree().prune_children()
        for target in targets:
            writer = target.writer
            writer.set_memory(time, resident, gpu)
            if not found.items() <= target.role.items():
                target.role |= found
                writer.define(("process", found))
                process_tree().sync()  # a worker may only now know its parent
            for note in self._notes[target.notes :]:
                target.notes += 1
                writer.define(("note", note))
            if time >= target.next_counter:
                # Ever more rarely, so that a year has some 15,000 of each.
                target.next_counter = time + (time - target.began) // 1000
                for name, size in (RESIDENT, resident - own), (FREE_HEAP, free), (GPU, gpu):
                    if size > 0:
                        writer.add_counter(time, name, size / 1e6)
