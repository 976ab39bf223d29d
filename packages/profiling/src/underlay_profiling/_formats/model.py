"""What a report is made of. Record files and saved traces both load into these.

Times are integer nanoseconds.
"""

from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar

from .columns import add_up

Value: TypeAlias = bool | int | float | str | None
LaneKind: TypeAlias = Literal["thread", "task", "device"]


T = TypeVar("T")


class cached(Generic[T]):
    """`functools.cached_property`, without the lock that on Python 3.11 a fork may inherit held."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, holder: object, owner: type) -> T:
        value = vars(holder)[self._compute.__name__] = self._compute(holder)
        return value


def _chain(links: dict[int, tuple[int, T]], key: int) -> tuple[T, ...]:
    found = []
    while key in links:
        key, value = links[key]
        found.append(value)
    return tuple(reversed(found))


class Tally(NamedTuple):
    """Spans of one path, within about 3% of one length, that came after the timeline was cut."""

    path: int
    calls: int
    total: int
    self_time: int
    shortest: int
    longest: int
    errors: int
    recursive: int  # how much of `total` lies within an enclosing call of the same name


class Point(NamedTuple):
    """A counter's value, or a marker, whose value is its colour."""

    kind: Literal["counter", "marker"]
    name: str
    time: int
    lane: int
    value: Value


class Details(NamedTuple):
    args: dict[int, dict[str, Value]]  # by a span's place among its recording's spans
    points: list[Point]


class Line(NamedTuple):
    """A line of Python that was running."""

    function: str
    file: str
    line: int
    library: bool  # whether it is in the standard library or an installed package


class Sample(NamedTuple):
    """All the samples of one stack within one path. Either may be 0, for none."""

    path: int
    stack: int
    time: int
    growth: int  # bytes of resident memory


class State(NamedTuple):
    """What a process was doing when it last wrote."""

    heartbeat: int
    resident: int
    gpu: int
    stack: int
    stack_time: int
    exited: int
    spans: list[tuple[int, int, int]]  # the start, path and lane of each open one


@dataclass(eq=False)
class Recording:
    """All that one process recorded in one session, on that process's `perf_counter_ns` clock."""

    pid: int
    parent_pid: int
    host: str
    name: str
    rank: int | None
    world_size: int | None
    child: bool  # whether it works for another process: it may still be a rank's main process
    loader: bool  # whether it is a DataLoader's worker
    epoch_offset: int  # add it to a time to get nanoseconds since 1970, by this host's clock
    start: int
    automatic: bool = False
    birth: int = 0  # with the pid, it names one process of its host
    end: int = 0
    paused: int = 0
    covered: int = 0  # how long at least one span was open
    paths: dict[int, tuple[int, str]] = field(default_factory=dict)  # parent (0: none) and name
    lanes: dict[int, tuple[LaneKind, str]] = field(default_factory=dict)
    spans: list[memoryview] = field(default_factory=list)  # packed records: see `layout.pxd`
    read_details: Callable[[], Details] = lambda: Details({}, [])  # the table never needs them
    tallies: list[Tally] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    stacks: dict[int, tuple[int, Line]] = field(default_factory=dict)  # the caller's, and one line
    samples: list[Sample] = field(default_factory=list)
    state: State | None = None

    def names(self, path: int) -> tuple[str, ...]:
        """The spans from the top of the tree down to `path`."""
        return _chain(self.paths, path)

    def lines(self, stack: int) -> tuple[Line, ...]:
        """From the outermost call to the innermost."""
        return _chain(self.stacks, stack)

    @cached
    def details(self) -> Details:
        return self.read_details()

    def counter(self, name: str) -> list[tuple[int, float]]:
        points = (point for point in self.details.points if point.name == name)
        return [(point.time, point.value) for point in points if isinstance(point.value, float)]

    @cached
    def retained(self) -> list[Tally]:
        """What each path adds up to, over the spans that were retained."""
        return list(map(Tally._make, add_up(self.spans, max(self.paths, default=0))))

    @cached
    def used_paths(self) -> set[int]:
        return {tally.path for tally in self.retained + self.tallies}

    @property
    def wall(self) -> int:
        """How long it was recording."""
        return max(self.end - self.start - self.paused, self.covered)


@dataclass(frozen=True)
class Process:
    """A process as the timeline shows it."""

    label: str  # "main", "rank 3", "rank 3, DataLoader worker 0"
    recording: Recording
    worker: bool
    shift: int  # add it to one of the recording's times to get a time on the timeline


@dataclass(frozen=True)
class Lane:
    """A band of the timeline, within which spans nest properly."""

    process: int  # index into `Timeline.processes`
    kind: LaneKind
    name: str
    spans: range  # its indexes in the timeline's columns
    levels: int  # the greatest `depth` in it, plus one
    source: int  # the key in its recording's `lanes`, which its spill lanes share


@dataclass(frozen=True)
class Timeline:
    """Every retained span as columns, ordered by lane, then by start, parents first.

    Times are from `origin` and never negative. Lanes are ordered by process. The `lane` of a
    point is an index into `lanes`; points are in order of time.
    """

    origin: int  # nanoseconds since 1970
    end: int
    processes: list[Process]
    lanes: list[Lane]
    names: list[str]
    start: "array[int]"  # int64
    duration: "array[int]"  # int64
    self_time: "array[int]"  # int64
    name: "array[int]"  # uint32, an index into `names`
    path: "array[int]"  # uint16, a key of its recording's `paths`
    depth: "array[int]"  # uint32, how many spans of its lane enclose it
    failed: "array[int]"  # uint8
    recursive: "array[int]"  # uint8
    args: dict[int, dict[str, Value]]  # by index, for the spans that have any
    points: list[Point]
