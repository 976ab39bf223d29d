"""Recording what happens at an instant: counters and markers."""

from typing import SupportsFloat

from ._familiar._events import NO_TIME, ProfilePointEvent, microseconds
from ._recording._dynamo import is_compiling
from ._recording._layout import COUNTER, MARKER
from ._recording._recorder import add_point, recording


def counter(name: str, value: SupportsFloat) -> None:
    """Record a number at this instant, which the timeline plots.

    A tensor of one element will do. It is read only while recording, as reading waits for its GPU.

    >>> with ProfileSession(quiet=True):
    ...     counter("loss", 0.25)
    """
    if is_compiling():
        return
    if not hasattr(value, "__float__"):
        raise TypeError(f"counter {name!r} expected a number, but got {type(value).__name__}")
    if recording():
        # float() warns about a tensor that needs a gradient, as a loss does.
        add_point(COUNTER, name, float(value.detach() if hasattr(value, "detach") else value))


def profile_marker(name: str, color: str = "gray") -> ProfilePointEvent:
    """Mark this instant in the timeline.

    >>> with ProfileSession(quiet=True):
    ...     event = profile_marker("epoch")
    """
    time = NO_TIME if is_compiling() else microseconds(add_point(MARKER, name, color))
    return ProfilePointEvent("CPU", "marker", None, {"name": name, "color": color}, time)
