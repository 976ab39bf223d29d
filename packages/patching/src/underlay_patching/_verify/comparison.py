"""Comparing the original and a replacement on one call."""

import cmath
import functools
import reprlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import FunctionType, MethodType
from typing import Any

from .._apply.slots import ABSENT
from .._check.calls import Call
from .._check.values import equal
from .._errors import describe
from .._libraries import torch
from .._libraries.arrays import library_of
from .sandbox import TooLarge
from .tolerance import Tolerance, judge
from .trials import Node, Trial, run

Example = tuple[Sequence[Any], Mapping[str, Any]]
Examples = Iterable[Example] | Callable[[], Iterable[Example]]

_MAX_PROBLEMS = 4
comparing = threading.Lock()  # held while `verify` has objects in a sandbox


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
        old = run(versions, "original", call)
        new = run(versions, "replacement", call, like=old)
    except (TooLarge, RecursionError, RuntimeError) as error:
        return Outcome([f"the two cannot be compared: {describe(error)}"])
    if old.error and type(old.error) is type(new.error):
        return Outcome(error=old.error)
    if failure := old.error or new.error:
        return Outcome(
            [f"the {'original' if old.error else 'replacement'} raises {describe(failure)}"]
        )

    @functools.cache
    def exact() -> dict[str, Any]:
        wide = run(versions, "original", call, like=old, widen=16 if old.is_16_bit else 32)
        pairs = _pairs(
            old.arguments | {"output": old.output}, wide.arguments | {"output": wide.output}
        )
        gradients = {f"the gradient of {path}": each for path, each in wide.gradients.items()}
        return {} if wide.error else {path: value for path, _, value in pairs} | gradients

    def differs(path: str, left: Any, right: Any, scale: float | None = None) -> tuple[float, Any]:
        if not library_of(left):
            return _difference(left, right, tolerance)
        return judge(left, right, lambda: exact().get(path), tolerance, old.is_16_bit, scale)

    outcome = Outcome(seconds=(old.seconds, new.seconds))
    problems = outcome.problems
    seen: set[tuple[int, int]] = set()
    changes = []
    for path, left, right in _pairs(old.arguments, new.arguments, seen):
        if id(left) in old.untouched and id(right) in new.untouched:
            continue
        size, problem = differs(path, left, right)
        is_overwritten = id(left) in old.untouched and library_of(right) and size
        if is_overwritten and (problem or tolerance == Tolerance()):
            changes.append(f"it changes {path}, which the original does not: {problem or size}")
        elif problem:
            changes.append(f"{path} differs after the call: {problem}")
    for path, left, right in _pairs({"output": old.output}, {"output": new.output}, seen):
        size, problem = differs(path, left, right)
        outcome.output_error = max(outcome.output_error, size)
        problems += [f"the results differ: at {path}: {problem}"] if problem else []
    problems += changes
    scale = max(map(torch.largest, old.gradients.values()), default=0.0)
    for path, left, right in _gradient_pairs(old, new):
        name = f"the gradient of {path}"
        size, problem = differs(name, left, left * 0 if right is None else right, scale)
        outcome.gradient_error = max(outcome.gradient_error or 0.0, size)
        if problem:
            problems.append(f"{name} {'is missing' if right is None else 'differs'}: {problem}")
    if len(problems) > _MAX_PROBLEMS:
        problems[_MAX_PROBLEMS:] = [f"and {len(problems) - _MAX_PROBLEMS} more differences"]
    problems[:] = map(torch.tidy, problems)
    return outcome


def _gradient_pairs(old: Trial, new: Trial) -> Iterator[tuple[str, Any, Any]]:
    """A module that replaces another has parameters of its own, which are paired by name."""
    own = {
        path.replace("replacement", "original", 1): gradient
        for path, gradient in new.gradients.items()
        if path.startswith("replacement.")
    }
    for path in old.gradients | new.gradients:
        left, right = old.gradients.get(path), new.gradients.get(path)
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
            if not (type(left) is type(right) is Node and issubclass(right.kind, left.kind)):
                yield path + step, left, right
            elif (id(left), id(right)) not in seen:
                seen.add((id(left), id(right)))
                pending.append(((path + step)[-300:], left, right))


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
        same = is_function or (type(left).__eq__ is object.__eq__ and hasattr(left, "__next__"))
    return size, None if same else f"expected {_shown(left)}, got {_shown(right)}"


def _shown(value: object) -> str:
    if library := library_of(value):
        return str(library.form(value))
    return f"a {value.kind.__name__}" if type(value) is Node else reprlib.repr(value)


def calls_in(examples: Examples) -> tuple[Call, ...]:
    calls = []
    for example in examples() if callable(examples) else examples:
        match example:
            case [[*args], {**kwargs}]:
                calls.append((tuple(args), kwargs))
            case _:
                raise TypeError(
                    "examples must be a list of (args, kwargs), such as [((1, 2), {})]; "
                    f"one item is a {type(example).__name__} of another form"
                )
    return tuple(calls)


def disagreements(
    original: Callable[..., Any],
    replacement: Callable[..., Any],
    calls: Sequence[Call],
    tolerance: Tolerance,
) -> Iterator[str]:
    for index, call in enumerate(calls):
        outcome = compare(original, replacement, call, tolerance)
        # Two equal errors are no agreement: a mistyped example would prove nothing.
        raised = [f"the original raises {describe(outcome.error)}"] if outcome.error else []
        yield from (f"on examples[{index}], {problem}" for problem in outcome.problems or raised)
