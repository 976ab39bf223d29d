"""Labels that a span accepts in place of a name."""

from dataclasses import dataclass
from typing import Any


class Label:
    """What a span may be named by, besides text. The name is its `str`."""

    @property
    def __span_name__(self) -> str:
        return str(self)

    def __cache_key__(self) -> str:
        return "profiling label"  # What a span is called never changes a result.


@dataclass(frozen=True)
class TracingKey(Label):
    """A span's name, with whatever you want to keep beside it. Only `display_name` is recorded.

    >>> with ProfileSession(quiet=True) as report, span(TracingKey("compile", keys=("r_16",))):
    ...     pass
    >>> report.stats["compile"].count
    1
    """

    display_name: str
    keys: tuple[Any, ...] = ()
    ret: Any = None
    tb: tuple[tuple[Any, ...], ...] | None = None

    def __str__(self) -> str:
        return self.display_name


@dataclass(frozen=True)
class Metadata(Label):
    """A span's name, with the place that called the operation and the pass that it is in.

    >>> print(Metadata("matmul", "model.py:12"), "/", Metadata("matmul", "", backward=True))
    matmul / matmul bw
    """

    name: str
    caller: str
    backward: bool = False

    def __str__(self) -> str:
        return f"{self.name} bw" if self.backward else self.name
