"""Recording spans as events, and reading a session back as events."""

import contextlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import overload

from .._analysis._model import Lane, Point, Timeline
from .._recording._dynamo import is_compiling
from .._recording._recorder import now, open_span
from .._recording._span import Named
from .._session import latest_report
from ._events import NO_TIME, ProfileEvent, ProfilePointEvent, ProfileRangeEvent, microseconds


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


def _device(timeline: Timeline, lane: Lane) -> str:
    kind, name = timeline.processes[lane.process].recording.lanes[lane.source]
    return name if kind == "device" else "CPU"


class _Snapshot:
    """A timeline's spans and points in the order that they ended, as objects on demand."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.lanes = [lane for lane in timeline.lanes for _ in lane.spans]
        ends = [*map(int.__add__, timeline.start, timeline.duration)]
        ends += (point.time for point in timeline.points)
        # From the back, so that of spans that end together, the inner one comes first.
        places = [*reversed(range(len(self.lanes))), *range(len(self.lanes), len(ends))]
        self.order = sorted(places, key=ends.__getitem__)

    def event(self, place: int) -> ProfileEvent:
        timeline = self.timeline
        if place >= len(self.lanes):
            return self._point(timeline.points[place - len(self.lanes)])
        lane = self.lanes[place]
        start = timeline.start[place] - timeline.processes[lane.process].shift
        return ProfileRangeEvent(
            _device(timeline, lane),
            timeline.names[timeline.name[place]],
            microseconds(start),
            microseconds(start + timeline.duration[place]),
            timeline.args.get(place, {}).get("is_copy") is True,
        )

    def _point(self, point: Point) -> ProfileEvent:
        process = self.timeline.processes[self.timeline.lanes[point.lane].process]
        arg = {"name": point.name, "color" if point.kind == "marker" else "value": point.value}
        return ProfilePointEvent(
            "CPU", point.kind, None, arg, microseconds(point.time - process.shift)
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
        timeline = latest_report()._profile().timeline
        return len(timeline.start) + len(timeline.points)

    @overload
    def __getitem__(self, index: int) -> ProfileEvent: ...
    @overload
    def __getitem__(self, index: slice) -> list[ProfileEvent]: ...
    def __getitem__(self, index: int | slice) -> ProfileEvent | list[ProfileEvent]:
        snapshot = _Snapshot(latest_report()._profile().timeline)
        if isinstance(index, slice):
            return list(map(snapshot.event, snapshot.order[index]))
        return snapshot.event(snapshot.order[index])

    def __iter__(self) -> Iterator[ProfileEvent]:
        snapshot = _Snapshot(latest_report()._profile().timeline)
        return map(snapshot.event, snapshot.order)

    def __reversed__(self) -> Iterator[ProfileEvent]:
        return iter(self[::-1])

    def __repr__(self) -> str:
        return f"<cpu_events: {len(self):,} in the latest session>"


cpu_events = _EventLog()
