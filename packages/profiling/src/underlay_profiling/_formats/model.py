"""What a report is made of. Record files and saved traces both load into these.

Times are integer nanoseconds.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar, get_args

from .._recording.layout import ID_COUNT, VERSION
from .columns import add_up, void_invalid

T = TypeVar("T")
Value: TypeAlias = bool | int | float | str | None
LaneKind: TypeAlias = Literal["thread", "task", "device"]

TIME_LIMIT = 2**61


class ProfileFileError(ValueError):
    """A file is not a profile, is from a later version, or is too damaged to read.

    >>> _ = open("notes.json", "w").write("[]")
    >>> load_report("notes.json")
    Traceback (most recent call last):
    underlay_profiling.ProfileFileError: notes.json is not a profile that ...
    """

    __module__ = "underlay_profiling"


def check_version(version: object, source: str) -> None:
    if version not in range(1, VERSION + 1):
        raise ProfileFileError(
            f"{source} has format version {version!r}, but this release reads up to {VERSION}; "
            "upgrade underlay-profiling, unless the file is damaged"
        )


class cached(Generic[T]):
    """`functools.cached_property`, without the lock that on Python 3.11 a fork may inherit held."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, holder: object, owner: type) -> T:
        value = vars(holder)[self._compute.__name__] = self._compute(holder)
        return value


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
class Header:
    """Who a process is and when it recorded, as both formats store it."""

    pid: int
    parent_pid: int
    epoch_offset: int  # add it to a time to get nanoseconds since 1970, by this host's clock
    start: int
    end: int
    paused: int
    covered: int  # how long at least one span was open
    birth: int  # with the pid, it names one process of its host
    host: str
    name: str
    rank: int | None
    world_size: int | None
    child: bool  # whether it works for another process: it may still be a rank's main process
    loader: bool  # whether it is a DataLoader's worker
    automatic: bool


FIELDS = {each.name: get_args(each.type) or (each.type,) for each in fields(Header)}


@dataclass(eq=False)
class Recording(Header):
    """All that one process recorded in one session, on that process's `perf_counter_ns` clock."""

    paths: dict[int, tuple[int, str]] = field(default_factory=dict)  # parent (0: none) and name
    lanes: dict[int, tuple[LaneKind, str]] = field(default_factory=dict)
    spans: list[memoryview] = field(default_factory=list)  # packed records: see `layout.pxd`
    read_details: Callable[[], Details] = lambda: Details({}, [])  # the table never needs them
    tallies: list[Tally] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    stacks: dict[int, tuple[int, Line]] = field(default_factory=dict)  # the caller's, and one line
    samples: list[Sample] = field(default_factory=list)
    state: State | None = None
    worker: bool = False  # not the main process of the program or of a rank: `Profile` works it out

    @property
    def label(self) -> str:
        """As in "main", "rank 3" or "rank 3, DataLoader worker 0"."""
        return title(self.rank, self.name if self.worker else "")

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
    def used_paths(self) -> dict[int, str]:
        """The name of each path that has spans."""
        used = {tally.path for tally in self.retained + self.tallies}
        return {path: self.paths[path][1] for path in sorted(used)}

    @property
    def wall(self) -> int:
        """How long it was recording."""
        return max(self.end - self.start - self.paused, self.covered)

    def drop_invalid(self) -> int:
        """Drop whatever refers to something unknown or is impossible. Returns how many records."""
        self.paths, self.stacks = _rooted(self.paths, ID_COUNT), _rooted(self.stacks, math.inf)
        self.lanes = {
            key: lane
            for key, lane in self.lanes.items()
            if 0 <= key < ID_COUNT and lane[0] in get_args(LaneKind)
        }
        count = len(self.tallies) + len(self.samples)
        self.samples = [
            sample
            for sample in self.samples
            if (not sample.path or sample.path in self.paths)
            and (not sample.stack or sample.stack in self.stacks)
            and 0 <= sample.time < TIME_LIMIT
            and abs(sample.growth) < TIME_LIMIT
        ]
        self.tallies = [
            tally
            for tally in self.tallies
            if tally.path in self.paths
            and min(tally) >= 0
            and 0 < tally.calls < TIME_LIMIT
            and tally.shortest <= tally.longest < TIME_LIMIT
        ]
        known = _flags(self.paths), _flags(self.lanes)
        voided = sum(void_invalid(chunk, *known) for chunk in self.spans)
        return voided + count - len(self.tallies) - len(self.samples)


def new_recording(header: Mapping[str, Any], source: str) -> Recording:
    header = {"automatic": False, "birth": 0, **header}  # which version 1 lacks
    for name, types in FIELDS.items():
        if type(header.get(name, ...)) not in types:
            raise ProfileFileError(f"{source} is damaged: a process's {name} is missing or wrong")
    recording = Recording(**{name: header[name] for name in FIELDS})
    times = recording.start, recording.end, recording.paused, recording.covered
    if max(map(abs, times)) >= TIME_LIMIT or abs(recording.epoch_offset) >= 2 * TIME_LIMIT:
        raise ProfileFileError(f"{source} is damaged: a process's times are impossible")
    recording.paused, recording.covered = max(recording.paused, 0), max(recording.covered, 0)
    return recording


def title(rank: int | None, detail: str) -> str:
    """`detail` is empty for a main process."""
    return ", ".join(filter(None, ("" if rank is None else f"rank {rank}", detail))) or "main"


def _rooted(links: dict[int, tuple[int, T]], limit: float) -> dict[int, tuple[int, T]]:
    """A tree with no circle: a link to anything but a smaller key becomes one to the top."""
    kept: dict[int, tuple[int, T]] = {}
    for key, (parent, value) in sorted(links.items()):
        if 0 < key < limit:
            kept[key] = parent if parent in kept else 0, value
    return kept


def _flags(ids: Iterable[int]) -> bytearray:
    flags = bytearray(ID_COUNT)
    for key in ids:
        flags[key] = True
    return flags


def _chain(links: dict[int, tuple[int, T]], key: int) -> tuple[T, ...]:
    found = []
    while key in links:
        key, value = links[key]
        found.append(value)
    return tuple(reversed(found))
