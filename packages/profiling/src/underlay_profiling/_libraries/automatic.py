"""Turning automatic spans and sampling on and off, in this process and in its children."""

import gc
import threading
from typing import Any

from .._recording.identity import after_fork, at_exit
from .._recording.process_tree import ProcessTree, process_tree
from .._recording.recorder import on_collection, recording
from .._recording.registry import inherited_settings
from .._recording.sampler import Sampler
from .probes import Patches, watch_imports
from .torch_probes import TorchProbes, gpu_memory

_SETTING = "underlay_profiling_automatic"


class _Running:
    def __init__(self) -> None:
        self.patches = Patches()
        self.probes = TorchProbes(self.patches)
        watch_imports(
            self.patches, self.probes.by_module | {"multiprocessing.util": self._patch_pools}
        )
        gc.callbacks.append(on_collection)
        self.sampler = Sampler(gpu_memory, self.patches.notes)

    def _patch_pools(self, util: Any) -> None:
        # A child that is not forked unpickles its parent's settings, and so turns itself on.
        settings = inherited_settings()
        settings[_SETTING] = self
        self.patches.on_removal.append(lambda: settings.pop(_SETTING, None))
        util.register_after_fork(self, _after_bootstrap)

    def __reduce__(self) -> tuple[Any, ...]:
        return _start_in_child, ()

    def stop(self) -> None:
        self.probes.spans.end_step(only_if_done=False)
        self.sampler.stop()
        self.patches.remove()
        if on_collection in gc.callbacks:
            gc.callbacks.remove(on_collection)


_lock = threading.RLock()
_running: _Running | None = None
_users = 0  # the sessions that want it; a child's own need never ends


def start() -> None:
    global _running, _users
    with _lock:
        recording()  # first, so that in a forked child the sessions are sorted out before we are
        after_fork(_restart_after_fork)
        _running = _running or _Running()
        _users += 1


def stop() -> None:
    global _running, _users
    with _lock:
        _users = max(_users - 1, 0)
        if _running is not None and not _users:
            running, _running = _running, None
            running.stop()
        elif _running is not None:
            _running.probes.spans.end_step(only_if_done=True)


def start_for_program() -> None:
    """Make `UNDERLAY_PROFILE`'s session an automatic one."""
    ProcessTree.automatic_program = True
    start()
    at_exit(_finish)


def _start_in_child() -> _Running | None:
    if _running is None:
        start()
        at_exit(_finish)
    return _running


def _after_bootstrap(running: _Running) -> None:
    """A child of `multiprocessing` now knows its parent, and has dropped its exit hooks."""
    at_exit(_finish)
    process_tree().sync()


def _restart_after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    if _running is not None:
        _running.probes.spans.reset()
        _running.sampler = Sampler(gpu_memory, _running.patches.notes, forked=True)


def _finish() -> None:
    global _users
    _users = 0
    stop()
    process_tree().mark_exited()
