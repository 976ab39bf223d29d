"""The `with` block of `verify`: a recorder goes in front of each patch, and makes a report."""

import contextlib
import functools
import statistics
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from textwrap import indent
from types import FunctionType
from typing import Any

from .._apply import install
from .._apply.install import Override
from .._apply.members import declared, stored_member
from .._apply.slots import Journal
from .._apply.targets import find_attribute
from .._check.calls import Call
from .._errors import PatchError, describe
from .._libraries import torch
from .._libraries.registry import library_of
from .comparison import Outcome, compare
from .tolerance import Tolerance

_MAX_KINDS = 8
_comparing = threading.Lock()  # held while `verify` has objects in a sandbox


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

    def wrapper(self, like: Any) -> Callable[..., Any]:
        choose = torch.never_traced(self._choose)

        # Libraries read the signature of `forward`, and the marks that they leave on a function.
        @functools.wraps(like, updated=["__dict__"] if type(like) is FunctionType else [])
        def verified(*args: Any, **kwargs: Any) -> Any:
            return choose((args, kwargs))(*args, **kwargs)

        return torch.unmarked(verified)

    def _choose(self, call: Call) -> Any:
        """Take note of a call, and return the function that should run it."""
        original = self.reference and self.reference()
        if original is None or any(map(torch.is_symbolic, (*call[0], *call[1].values()))):
            return self.original
        if _comparing.locked():  # within another patch's comparison, which judges that patch alone
            return original
        self._calls += 1
        kind = torch.modes(), *map(_kind, call[0]), *((k, _kind(v)) for k, v in call[1].items())
        has_room = kind in self._kinds or len(self._kinds) < _MAX_KINDS
        if has_room and self._kinds[kind] < self._wanted:
            self._kinds[kind] += 1
            with _comparing:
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


@contextlib.contextmanager
def recording(
    name: str, patches: dict[Override, str], tolerance: Tolerance, calls: int
) -> Iterator[VerifyReport]:
    if not isinstance(calls, int) or calls < 1:
        raise ValueError(f"calls must be a whole number of at least 1, got {calls!r}")
    recorders = {patch: Recorder(title, tolerance, calls) for patch, title in patches.items()}
    fronts: dict[Override, Override | None] = {}

    def put_in(journal: Journal) -> None:
        # Searched for first, as a recorder is itself a holder of the replacement.
        copies = install.survey(live=patches)
        fronts.update(_front(recorder, patch) for patch, recorder in recorders.items())
        install.survey([front for front, above in fronts.items() if not above])
        install.adopt(journal, copies)
        for front, above in fronts.items():
            if above and above in copies:
                front.copies = {above: copies[above]}
            install.install(journal, front, above)

    def take_out(journal: Journal) -> list[str]:
        for recorder in recorders.values():
            recorder.reference = None
        return install.remove_all(journal, [front for front in fronts if front.slots])

    report = VerifyReport(name, list(recorders.values()))
    try:
        Journal().commit(put_in)
        yield report
    finally:
        Journal().insist(take_out)
        fronts.clear()
    if not report.ok:
        raise PatchError(str(report))


def _front(recorder: Recorder, patch: Override) -> tuple[Override, Override | None]:
    """The recorder as a layer, and the patch that it goes directly above, if any."""
    handle, new, is_class = patch.handle, patch.replacement, isinstance(patch.replacement, type)
    if not (is_class or torch.is_module(new)):
        recorder.reference = lambda: handle.original if patch.slots else None
        wrapper = recorder.wrapper(declared(new)[1])
        stored = patch.base.as_stored(wrapper, patch.with_receiver, patch.stored)
        site = patch.base, patch.slots[0], patch.module
        front = Override(*site, new, patch.with_receiver, stored, patch.aliases, handle=recorder)
        return front, patch
    # A class or a module must stay what it is, so the method that does its work is watched.
    names = [n for n in ("forward", "__call__") if isinstance(getattr(new, n, None), FunctionType)]
    name = next(iter(names), "__init__") if is_class else "forward"
    old = getattr(handle.original, name, handle.original) if is_class else handle.original
    recorder.reference = lambda: old if patch.slots else None
    base, slot, _ = find_attribute(new, name)
    base = stored_member(new, name) or base
    wrapper = recorder.wrapper(base.callable(is_class))
    stored = base.as_stored(wrapper, is_class, None)
    front = Override(base, slot, patch.module, wrapper, is_class, stored, True, handle=recorder)
    return front, None
