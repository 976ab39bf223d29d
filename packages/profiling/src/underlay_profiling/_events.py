"""Events as objects, for code that reads them one at a time. Times are `Decimal` microseconds."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any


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
