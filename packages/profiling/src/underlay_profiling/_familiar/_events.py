"""Events as objects, for code that reads them one at a time. Times are `Decimal` microseconds."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from .._recording._recorder import now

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
