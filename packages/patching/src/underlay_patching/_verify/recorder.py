"""What stands in front of a replacement during `verify`, and the report that comes of it."""

import statistics
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from textwrap import indent
from typing import Any

from .._check.calls import Call
from .._errors import describe
from .._libraries import torch
from .._libraries.arrays import library_of
from .comparison import Outcome, compare, comparing
from .tolerance import Tolerance

_MAX_KINDS = 8


@dataclass(frozen=True)
class PatchCallReport:
    """What `verify` found for one patch.

    Attributes:
        name: The target and the attribute, as text.
        calls: How often the replacement ran.
        compared: On how many of those calls both versions were run.
        output_error: The largest absolute difference in an output.
        gradient_error: The same for gradients, or `None` if no call had any.
        seconds: The replacement's median time on those calls, with its backward pass, or `None`.
        original_seconds: The same for the original.
        problems: A sentence for each reason to refuse the patch.
    """

    name: str
    calls: int = 0
    compared: int = 0
    output_error: float = 0.0
    gradient_error: float | None = None
    seconds: float | None = None
    original_seconds: float | None = None
    problems: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether it ran, and agreed with the original."""
        return not self.problems

    def __str__(self) -> str:
        lines = [f"{self.name}: {'ok' if self.ok else 'FAILED'}"]
        if self.seconds is not None and self.original_seconds is not None:
            gradients = "none" if self.gradient_error is None else f"{self.gradient_error:.2g}"
            lines += [
                f"  {self.calls} call{'s' * (self.calls != 1)}, {self.compared} compared; "
                f"largest error: outputs {self.output_error:.2g}, gradients {gradients}; "
                f"time {self.seconds * 1e3:.3g} ms, original {self.original_seconds * 1e3:.3g} ms"
            ]
        return "\n".join([*lines, *(f"  - {problem}" for problem in self.problems)])


class Recorder:
    """Counts the calls of one patch, and compares the first few of each kind."""

    def __init__(self, name: str, tolerance: Tolerance, calls: int) -> None:
        self.name, self._tolerance, self._wanted = name, tolerance, calls
        self.original: Any = None  # the layer beneath the recorder, which is the replacement
        self.reference: Callable[[], Any] | None = None  # gives the original, until it is closed
        self._calls, self._kinds = 0, Counter[Hashable]()
        self._outcomes: list[tuple[int, Outcome]] = []

    def choose(self, call: Call) -> Any:
        """Take note of a call, and return the function that should run it."""
        original = self.reference and self.reference()
        if original is None or any(map(torch.is_symbolic, (*call[0], *call[1].values()))):
            return self.original
        if comparing.locked():  # within another patch's comparison, which judges that patch alone
            return original
        self._calls += 1
        kind = torch.modes(), *map(_kind, call[0]), *((k, _kind(v)) for k, v in call[1].items())
        has_room = kind in self._kinds or len(self._kinds) < _MAX_KINDS
        if has_room and self._kinds[kind] < self._wanted:
            self._kinds[kind] += 1
            with comparing:
                outcome = compare(original, self.original, call, self._tolerance)
            self._outcomes.append((self._calls, outcome))
        return self.original

    def report(self) -> PatchCallReport:
        outcomes = [outcome for _, outcome in self._outcomes]
        timed = [outcome.seconds for outcome in outcomes if outcome.seconds]
        failed = [(number, outcome) for number, outcome in self._outcomes if outcome.problems]
        problems = [f"on call {n}, {text}" for n, each in failed[:1] for text in each.problems]
        if len(failed) > 1:
            problems.append(f"it also fails on call {', '.join(str(n) for n, _ in failed[1:])}")
        if not self._calls:
            problems.append("it never ran: no call in the block went through it")
        elif not (timed or failed):
            error = next((outcome.error for outcome in outcomes if outcome.error), None)
            problems.append(
                f"no call was compared{f': both raise {describe(error)}' if error else ''}"
            )
        gradients = [each.gradient_error for each in outcomes if each.gradient_error is not None]
        return PatchCallReport(
            self.name,
            self._calls,
            len(timed),
            max((outcome.output_error for outcome in outcomes), default=0.0),
            max(gradients, default=None),
            statistics.median(new for _, new in timed) if timed else None,
            statistics.median(old for old, _ in timed) if timed else None,
            tuple(problems),
        )


def _kind(value: Any) -> Any:
    """What tends to send a call down another path: a mask or none, one token or many, training."""
    if library_of(value):
        ones = () if getattr(value, "is_nested", False) else [size == 1 for size in value.shape]
        return value.dtype, getattr(value, "requires_grad", False), *ones
    if torch.is_module(value):
        return type(value), value.training
    return value if type(value) is bool else type(value)


class VerifyReport:
    """What `verify` has found so far; true when every patch ran and agreed with its original."""

    def __init__(self, name: str, recorders: list[Recorder]) -> None:
        self._name, self._recorders = name, recorders

    @property
    def patches(self) -> tuple[PatchCallReport, ...]:
        """A report for each patch, in order."""
        return tuple(recorder.report() for recorder in self._recorders)

    @property
    def ok(self) -> bool:
        """Whether no patch has a problem."""
        return all(each.ok for each in self.patches)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        patches = self.patches
        head = (
            f"{self._name}: {sum(each.ok for each in patches)} of {len(patches)} patches verified"
        )
        return "\n".join([head, *(indent(str(each), "  ") for each in patches)])

    __repr__ = __str__
