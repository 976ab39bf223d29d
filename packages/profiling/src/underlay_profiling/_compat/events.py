"""tinygrad's events: recording them, and reading a session back as events.

Times are `Decimal` microseconds.
"""

import contextlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, overload

from .._recording.dynamo import is_compiling
from .._recording.layout import MARKER
from .._recording.recorder import add_point, now, open_span
from .._recording.span import Named
from .._session.session import profile_report

NO_TIME = Decimal(0)  # inside `torch.compile`, where no clock is read


def microseconds(nanoseconds: int) -> Decimal:
    return Decimal(f"{nanoseconds}e-3")  # Arithmetic would round to the context's precision.


def perf_counter_us() -> Decimal:
    """Return `time.perf_counter_ns()` in microseconds, exactly. Events are timed by this clock.

    >>> perf_counter_us() <= perf_counter_us()
    True
    """
    return microseconds(now())


class ProfileEvent:
    """The base class of events.

    >>> isinstance(profile_marker("epoch"), ProfileEvent)
    True
    """


@dataclass(frozen=True)
class ProfilePointEvent(ProfileEvent):
    """Something that happened at the time `ts`. A marker's `arg` holds its name and colour.

    >>> event = profile_marker("epoch", color="red")
    >>> event.name, event.arg
    ('marker', {'name': 'epoch', 'color': 'red'})
    """

    device: str
    name: str
    key: Any
    arg: dict[str, Any]
    ts: Decimal


@dataclass
class ProfileRangeEvent(ProfileEvent):
    """A span in the lane `device`, from `st` to `en`, which is None until it ends.

    >>> with cpu_profile("upload", "GPU:0", is_copy=True) as event:
    ...     print(event.device, event.name, event.en, event.is_copy)
    GPU:0 upload None True
    """

    device: str
    name: Any
    st: Decimal
    en: Decimal | None = None
    is_copy: bool = False


@contextlib.contextmanager
def _ranged(
    name: str | Named, device: str, is_copy: bool, display: bool
) -> Iterator[ProfileRangeEvent]:
    frame = open_span(name, device, {"is_copy": True} if is_copy else None) if display else None
    start = now() if frame is None else frame.start
    event = ProfileRangeEvent(device, name, microseconds(start), None, is_copy)
    failed = False
    try:
        yield event
    except BaseException as error:
        failed = not isinstance(error, GeneratorExit)
        raise
    finally:
        event.en = microseconds(now() if frame is None else frame.close(failed))


def cpu_profile(
    name: str | Named, device: str = "CPU", is_copy: bool = False, display: bool = True
) -> AbstractContextManager[ProfileRangeEvent]:
    """A span in the timeline's lane `device`, which gives its `ProfileRangeEvent`.

    It is timed by the host's clock, in a session or not, and recorded only if `display`.

    >>> with ProfileSession(quiet=True), cpu_profile("upload", "DISK", is_copy=True) as event:
    ...     pass
    >>> event.en >= event.st, list(cpu_events) == [event]
    (True, True)
    """
    if is_compiling():
        return contextlib.nullcontext(ProfileRangeEvent(device, name, NO_TIME, NO_TIME, is_copy))
    return _ranged(name, device, is_copy, display)


class _Snapshot:
    """The latest session's spans and points in the order that they ended, as objects on demand."""

    def __init__(self) -> None:
        self.timeline = timeline = profile_report._profile().timeline
        self.lanes = [lane for lane in timeline.lanes for _ in lane.spans]
        ends = [*map(int.__add__, timeline.start, timeline.duration)]
        ends += (point.time for point in timeline.points)
        # From the back, so that of spans that end together, the inner one comes first.
        places = [*reversed(range(len(self.lanes))), *range(len(self.lanes), len(ends))]
        self.order = sorted(places, key=ends.__getitem__)

    def event(self, place: int) -> ProfileEvent:
        timeline = self.timeline
        if place >= len(self.lanes):
            point = timeline.points[place - len(self.lanes)]
            time = point.time - timeline.shifts[timeline.lanes[point.lane].process]
            arg = {"name": point.name, "color" if point.kind == "marker" else "value": point.value}
            return ProfilePointEvent("CPU", point.kind, None, arg, microseconds(time))
        lane = self.lanes[place]
        start = timeline.start[place] - timeline.shifts[lane.process]
        _, device = timeline.processes[lane.process].lanes[lane.source]
        return ProfileRangeEvent(
            device if lane.kind == "device" else "CPU",
            timeline.names[timeline.name[place]],
            microseconds(start),
            microseconds(start + timeline.duration[place]),
            timeline.args.get(place, {}).get("is_copy") is True,
        )


class _EventLog(Sequence[ProfileEvent]):
    """The events of the current or latest session, from all its processes, in order of ending.

    Spans are `ProfileRangeEvent`s, and markers and counters are `ProfilePointEvent`s. It is a view
    that reads the session anew on each use, so iterate over it rather than index it in a loop.

    >>> with ProfileSession(quiet=True), span("load"):
    ...     _ = profile_marker("halfway")
    >>> [event.name for event in cpu_events]
    ['marker', 'load']
    """

    def __len__(self) -> int:
        timeline = profile_report._profile().timeline
        return len(timeline.start) + len(timeline.points)

    @overload
    def __getitem__(self, index: int) -> ProfileEvent: ...
    @overload
    def __getitem__(self, index: slice) -> list[ProfileEvent]: ...
    def __getitem__(self, index: int | slice) -> ProfileEvent | list[ProfileEvent]:
        snapshot = _Snapshot()
        if isinstance(index, slice):
            return list(map(snapshot.event, snapshot.order[index]))
        return snapshot.event(snapshot.order[index])

    def __iter__(self) -> Iterator[ProfileEvent]:
        snapshot = _Snapshot()
        return map(snapshot.event, snapshot.order)

    def __reversed__(self) -> Iterator[ProfileEvent]:
        return iter(self[::-1])

    def __repr__(self) -> str:
        return f"<cpu_events: {len(self):,} in the latest session>"


cpu_events = _EventLog()


def profile_marker(name: str, color: str = "gray") -> ProfilePointEvent:
    """Mark this instant in the timeline.

    >>> with ProfileSession(quiet=True):
    ...     event = profile_marker("epoch")
    """
    time = NO_TIME if is_compiling() else microseconds(add_point(MARKER, name, color))
    return ProfilePointEvent("CPU", "marker", None, {"name": name, "color": color}, time)
