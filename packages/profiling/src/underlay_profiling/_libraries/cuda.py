"""Timing a span on a GPU, with a pair of events that are read once the GPU has passed them.

Its one private call, `_is_in_bad_fork`, is in torch 2.4 to 2.14. Without it, a GPU span in a forked
child raises the error that any use of CUDA does there.
"""

import atexit
import functools
import os
import re
import sys
import threading
from collections import deque
from typing import Any, Literal

from .._recording.recorder import Frame, now

# Past this many unread spans on a stream, a new one waits for the oldest.
MAX_PENDING = 50_000

_streams: dict[tuple[int, Any], "_Stream"] = {}  # by pid too: a fork cannot read its parent's


@functools.cache
class _Captures:
    """The CUDA graphs that any thread is capturing. Even asking about an event would spoil them.

    torch tells a thread only about its own stream, so `CUDAGraph`'s methods are wrapped to count.
    """

    def __init__(self, cuda: Any) -> None:
        self.lock = threading.RLock()  # held while events are read, which keeps a capture waiting
        self.count = 0
        graph = getattr(cuda, "CUDAGraph", None)
        self.counted = graph is not None
        if graph is None:
            return
        begin, end = graph.capture_begin, graph.capture_end

        @functools.wraps(begin)
        def capture_begin(*args: Any, **kwargs: Any) -> None:
            with self.lock:
                begin(*args, **kwargs)
                self.count += 1

        @functools.wraps(end)
        def capture_end(*args: Any, **kwargs: Any) -> None:
            with self.lock:
                self.count = max(self.count - 1, 0)
                end(*args, **kwargs)

        with self.lock:
            graph.capture_begin, graph.capture_end = capture_begin, capture_end
            # One may be under way already, on the stream that `torch.cuda.graph` uses.
            if side := getattr(getattr(cuda, "graph", None), "default_capture_stream", None):
                with cuda.stream(side):
                    self.count += cuda.is_current_stream_capturing()


def parse_device(device: object) -> str | None:
    """None for the host."""
    text = str(device)
    if re.fullmatch(r"cuda(:\d+)?", text):
        return text
    if re.fullmatch(r"cpu(:\d+)?", text):
        return None
    raise ValueError(f"a span's device must be 'cpu', 'cuda' or 'cuda:N', but got {device!r}")


def make_timer(device: str) -> "_Timer | Literal[False] | None":
    """None if the host must be timed instead, and False if nothing may be."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if cuda is None or getattr(cuda, "_is_in_bad_fork", bool)() or not cuda.is_available():
        return None
    if cuda.is_current_stream_capturing():
        return False
    stream = cuda.current_stream(device)
    key = os.getpid(), stream
    return _Timer(_streams.get(key) or _streams.setdefault(key, _Stream(cuda, stream)))


@atexit.register
def resolve() -> None:
    """Wait for the GPU, and record all the spans that are unread."""
    for (pid, _), stream in list(_streams.items()):
        if pid == os.getpid():
            stream.resolve(keep=0)


class _Stream:
    def __init__(self, cuda: Any, stream: Any) -> None:
        self.cuda, self.stream = cuda, stream
        self.lane = f"{stream.device} stream {stream.cuda_stream:#x}"
        self.open: list[_Timer] = []
        self.pending: deque[_Timer] = deque()
        self._anchor: tuple[Any, int] | None = None
        self._captures = _Captures(cuda)

    def mark(self) -> Any:
        event = self.cuda.Event(enable_timing=True)
        event.record(self.stream)
        return event

    def resolve(self, keep: int) -> None:
        captures = self._captures
        # If captures cannot be counted, events are read only when they must be.
        if len(self.pending) <= (0 if captures.counted else keep):
            return
        with captures.lock:
            if captures.count or self.cuda.is_current_stream_capturing():
                return
            while self.pending and (len(self.pending) > keep or self.pending[0].last.query()):
                timer = self.pending.popleft()
                timer.last.synchronize()
                self._place(timer)
                timer.record()

    def _place(self, timer: "_Timer | None") -> None:
        """Find when the GPU began a span and those around it, on the host's clock.

        It cannot have begun before it was queued, nor out of step with the previous span. The
        later of the two is exact from the first time that a span finds the GPU idle.
        """
        unplaced = []
        while timer is not None and not timer.placed:
            unplaced.append(timer)
            timer = timer.parent
        for timer in reversed(unplaced):
            if self._anchor is not None:
                event, time = self._anchor
                timer.start = max(timer.start, time + _elapsed(event, timer.first))
            self._anchor, timer.placed = (timer.first, timer.start), True


class _Timer:
    def __init__(self, stream: _Stream) -> None:
        self._stream, self._inside, self.placed = stream, 0, False

    def begin(self) -> None:
        opened = self._stream.open
        self.parent = opened[-1] if opened else None
        self.start, self.first = now(), self._stream.mark()
        opened.append(self)

    def finish(self, frame: Frame, failed: bool) -> None:
        stream = self._stream
        stream.open.remove(self)
        if stream.cuda.is_current_stream_capturing():
            return
        self._frame, self._failed, self.last = frame, failed, stream.mark()
        stream.pending.append(self)
        stream.resolve(keep=MAX_PENDING)

    def record(self) -> None:
        duration = max(_elapsed(self.first, self.last), 0)
        if self.parent is not None:
            self.parent._inside += duration
        self.parent = None
        self_time = max(duration - self._inside, 0)
        self._frame.record_as(self._stream.lane, self.start, duration, self_time, self._failed)


def _elapsed(first: Any, last: Any) -> int:
    milliseconds: float = first.elapsed_time(last)
    return round(milliseconds * 1e6)
