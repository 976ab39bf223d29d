"""Comparing the original and a replacement on one call."""

import cmath
import functools
import inspect
import math
import reprlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FunctionType, MethodType
from typing import Any

from .._apply.slots import ABSENT
from .._check.calls import Call
from .._check.values import equal
from .._errors import describe
from .._libraries import torch
from .._libraries.registry import library_of
from .sandbox import Sandbox
from .tolerance import Tolerance, judge
from .trials import Node, Trial, run

_MAX_PROBLEMS = 4


@dataclass
class Outcome:
    """What one call showed. If both versions raised alike, it showed nothing but `error`."""

    problems: list[str] = field(default_factory=list)
    error: Exception | None = None
    output_error: float = 0.0
    gradient_error: float | None = None
    seconds: tuple[float, float] | None = None  # of the original, and of the replacement


def compare(
    original: Callable[..., Any], replacement: Callable[..., Any], call: Call, tolerance: Tolerance
) -> Outcome:
    """Run both from the present state, which is the same afterwards."""
    versions = {"original": original, "replacement": replacement}
    try:
        return _Comparison(versions, call, tolerance).run()
    except Exception as error:  # the program's own call is yet to come, and must not be lost
        return Outcome([f"the two cannot be compared: {describe(error)}"])


class _Comparison:
    def __init__(self, versions: dict[str, Any], call: Call, tolerance: Tolerance) -> None:
        self.versions, self.call, self.tolerance = versions, call, tolerance
        self.old = run(versions, "original", call)
        self.new = self._again("replacement")

    def _again(self, role: str | None, widen: int = 0) -> Trial:
        return run(self.versions, role, self.call, self.old, widen)

    def run(self, look_nearby: bool = True) -> Outcome:
        old, new, seen = self.old, self.new, set[tuple[int, int]]()
        if old.error and type(old.error) is type(new.error):
            return Outcome(error=old.error)
        if error := old.error or new.error:
            role = "original" if old.error else "replacement"
            return Outcome([f"the {role} raises {describe(error)}"])
        outcome = Outcome(seconds=(old.seconds, new.seconds))
        changes, problems = self._changes(new, seen), []
        for path, left, right in _pairs(old.outputs, new.outputs, seen):
            size, problem = self._differs(path, left, right)
            outcome.output_error = max(outcome.output_error, size)
            problems += [f"the results differ: at {path}: {problem}"] if problem else []
        # Clocks, counters and ids differ between two runs of the original too, and prove nothing.
        unstable = self._changes(self._again("original"), set()) if changes else {}
        problems += [problem for place, problem in changes.items() if place not in unstable]
        outcome.gradient_error, slopes = self._gradients(new)
        if problems or not (slopes and look_nearby and self._is_kink(outcome.gradient_error or 0)):
            problems += slopes
        if len(problems) > _MAX_PROBLEMS:
            problems[_MAX_PROBLEMS:] = [f"and {len(problems) - _MAX_PROBLEMS} more differences"]
        if slopes and not new.gradients:
            problems.append("if it is for inference only, compare them under torch.no_grad()")
        outcome.problems = list(map(torch.tidy, problems))
        return outcome

    def _gradients(self, other: Trial) -> tuple[float | None, list[str]]:
        """The largest difference from the original's gradients, and those that are too large."""
        scale = max(map(torch.largest, self.old.gradients.values()), default=0.0)
        sizes, problems = [], []
        for path, left, right in _gradient_pairs(self.old, other):
            name = f"the gradient of {path}"
            size, problem = self._differs(name, left, left * 0 if right is None else right, scale)
            sizes.append(size)
            if problem:
                problems.append(f"{name} {'is missing' if right is None else 'differs'}: {problem}")
        return max(sizes, default=None), problems

    def _is_kink(self, error: float) -> bool:
        """Whether the gradient is only a convention here, as for `relu` at 0 or a tie in `max`:
        a tiny step away, the original's jumps by as much as the error, and the two agree."""
        is_finite = error < math.inf and bool(self.new.gradients)
        return is_finite and any(self._jump(direction) >= error / 2 for direction in (1, -1))

    def _jump(self, direction: int) -> float:
        """How far the original's gradients move with a tiny step; 0 if the two differ there."""
        with Sandbox() as sandbox:
            args, kwargs = self.call
            call = sandbox.enter(args, ""), {k: sandbox.enter(v, k) for k, v in kwargs.items()}
            torch.nudge((made for made, _ in sandbox.copies.values()), direction)
            nearby = _Comparison(self.versions, call, self.tolerance)
            outcome = nearby.run(look_nearby=False)
        return 0 if outcome.problems or outcome.error else self._gradients(nearby.old)[0] or 0

    def _is_own(self, path: str) -> bool:
        """Whether the replacement may keep something at a place where the original has nothing:
        in `self` or a module, and in no container that the original has changed."""
        owners = tuple(
            f"{name}."
            for name, value in self.old.arguments.items()
            if name == "self" or (type(value) is Node and torch.is_module_class(value.kind))
        )
        place = path.rpartition("[")[0] + "[" if path.endswith("]") else path
        return path.startswith(owners) and not any(p.startswith(place) for p in self._changed)

    @functools.cached_property
    def _changed(self) -> list[str]:
        """The places where the original has added, removed or cleared something."""
        pairs = _pairs(self._again(None).arguments, self.old.arguments)
        return [path for path, *both in pairs if any(v is None or v is ABSENT for v in both)]

    def _changes(self, other: Trial, seen: set[tuple[int, int]]) -> dict[str, str]:
        """How a trial left the arguments otherwise than the original did, by the place."""
        found: dict[str, str] = {}
        for path, left, right in (
            () if other.error else _pairs(self.old.arguments, other.arguments, seen)
        ):
            is_untouched = id(left) in self.old.untouched
            if is_untouched and id(right) in other.untouched:
                continue
            if (left is None or left is ABSENT) and self._is_own(path):
                continue
            size, problem = self._differs(path, left, right)
            if is_untouched and size and (problem or self.tolerance == Tolerance()):
                how = problem or f"by up to {size:.3g}"
                found[path] = f"it changes {path}, which the original does not: {how}"
            elif problem:
                is_entry = path.endswith("]") and (left is ABSENT or right is ABSENT)
                place = path.rpartition("[")[0] if is_entry else path
                found.setdefault(place, f"{path} differs after the call: {problem}")
        return found

    def _differs(
        self, path: str, left: Any, right: Any, scale: float | None = None
    ) -> tuple[float, str | None]:
        if not library_of(left) or library_of(left) is not library_of(right):
            return _difference(left, right, self.tolerance)
        return judge(
            left, right, lambda: self._exact.get(path), self.tolerance, self.old.is_16_bit, scale
        )

    @functools.cached_property
    def _exact(self) -> dict[str, Any]:
        """All that the original gives in twice the precision, if it runs that way."""
        old, wide = self.old, self._again("original", widen=16 if self.old.is_16_bit else 32)
        pairs = _pairs(old.arguments | old.outputs, wide.arguments | wide.outputs)
        gradients = {f"the gradient of {path}": each for path, each in wide.gradients.items()}
        return {path: value for path, _, value in pairs} | gradients


def _gradient_pairs(old: Trial, new: Trial) -> Iterator[tuple[str, Any, Any]]:
    """A module that replaces another has parameters of its own, which are paired by name."""
    own = {
        path.replace("replacement", "original", 1): gradient
        for path, gradient in new.gradients.items()
        if path.startswith("replacement.")
    }
    for path in old.gradients | new.gradients:
        left: Any = old.gradients.get(path)
        right: Any = new.gradients.get(path)
        if right is None and own and path.startswith("original."):
            if path in own and own[path].shape == left.shape:
                yield path, left, own[path]
        elif not (left is None and path.startswith("replacement.")):
            yield path, right * 0 if left is None else left, right


def _pairs(
    old: dict[str, Any], new: dict[str, Any], seen: set[tuple[int, int]] | None = None
) -> Iterator[tuple[str, Any, Any]]:
    """The values that two snapshots have at each path; `ABSENT` where one has none."""
    seen = set() if seen is None else seen
    pending = [("", Node(dict, old), Node(dict, new))]
    for path, ours, theirs in pending:
        for step in ours.parts | theirs.parts:
            left, right = ours.parts.get(step, ABSENT), theirs.parts.get(step, ABSENT)
            if left is right or (left is ABSENT and step.startswith(".")):
                continue  # a replacement may keep things of its own on an object
            if right is ABSENT and _is_computed(ours.kind, step):
                continue
            if not (type(left) is type(right) is Node and issubclass(right.kind, left.kind)):
                yield path + step, left, right
            elif (id(left), id(right)) not in seen:
                seen.add((id(left), id(right)))
                pending.append(((path + step)[-300:], left, right))


def _is_computed(kind: type, step: str) -> bool:
    """Whether an attribute that is missing is made on demand, as a `cached_property` is."""
    member = type(inspect.getattr_static(kind, step.removeprefix("."), None))
    is_lazy = hasattr(member, "__get__") and not hasattr(member, "__set__")
    return is_lazy and member is not FunctionType


def _difference(left: Any, right: Any, tolerance: Tolerance) -> tuple[float, str | None]:
    """For anything but arrays, the size of the error and a description if it is too large."""
    if left is ABSENT or right is ABSENT:
        return 0.0, f"only the {'replacement' if left is ABSENT else 'original'} has it"
    size, same = 0.0, equal(left, right)
    if not same and isinstance(left, (float, complex)) and isinstance(right, (float, complex)):
        rtol, atol = (1e-7 if t is None else t for t in (tolerance.rtol, tolerance.atol))
        size, same = abs(left - right), cmath.isclose(left, right, rel_tol=rtol, abs_tol=atol)
    elif not same and type(left) is type(right):  # made anew by each run
        is_function = isinstance(left, (FunctionType, MethodType, functools.partial))
        same = is_function or isinstance(left, Iterator)
    return size, None if same else f"expected {_shown(left)}, got {_shown(right)}"


def _shown(value: object) -> str:
    if library := library_of(value):
        return str(library.form(value))
    return f"a {value.kind.__name__}" if type(value) is Node else reprlib.repr(value)
