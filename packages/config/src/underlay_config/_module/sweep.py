"""Sweeps: one patch for each point of a grid or a list."""

import contextvars
import functools
import itertools
import math
import operator
import re
import sys
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any, Self

from .._state.frames import Changes, begin
from .._state.patch import Packed, pack
from .._state.scope import Scope
from .._state.snapshot import ConfigSnapshot, snapshot
from .._values.data import copy_value, path_class
from .._values.messages import located
from .._values.option import Rules
from .._values.printing import brief, canonical

MAX_RUNS = 100_000
_TOO_MANY = f"a sweep may have at most {MAX_RUNS:,} runs"
_LABEL_LENGTH = 48


class SweepRun(ConfigSnapshot):
    """One point of `config.sweep(...)`: a patch with a name.

    It pickles with the other overrides of its process, such as those from the command line, so
    that `with run:` gives a worker the same settings as it gives here.
    """

    name: str
    """Short, the same in every process, and safe as a folder's name: `lr-0.001_seed-2_DIGEST`."""

    def __init__(self, name: str, changes: dict[str, Any], packed: Packed, ended: Any) -> None:
        super().__init__(packed, ended)
        self.name, self._named = name, changes
        self._context: contextvars.Context | None = None  # Where the sweep was made, if here.

    @property
    def changes(self) -> dict[str, Any]:
        """The values of this point, by dotted name."""
        return {name: copy_value(value) for name, value in self._named.items()}

    def __enter__(self) -> Self:  # type: ignore[override]
        begin(self, sys._getframe(1))
        return self

    def __cache_key__(self) -> object:
        return self.name, super().__cache_key__()

    def __reduce__(self) -> tuple[Any, ...]:
        packed, ended = self._packed, self._ended
        if self._context is not None:
            # A pool pickles in a thread of its own, which sees no patches.
            around = self._context.copy().run(snapshot)
            packed, ended = around._packed + pack(self._changes), around._ended
        return SweepRun, (self.name, self._named, packed, ended)

    def __repr__(self) -> str:
        return f"<SweepRun {self.name}>"


def sweep(scope: Scope, points: Any) -> list[SweepRun]:
    checked: list[Changes]
    if isinstance(points, Mapping):
        axes = [_axis(scope, name, values) for name, values in scope.flatten(points)]
        if len({cell for axis in axes for cell in axis[0]}) < len(axes):
            raise ValueError("an option is given twice in the grid")
        if math.prod(map(len, axes)) > MAX_RUNS:
            raise ValueError(_TOO_MANY)
        checked = [functools.reduce(operator.or_, point, {}) for point in itertools.product(*axes)]
    else:
        checked = []
        for number, point in enumerate(_listed(points, "a dict of lists or a list of dicts")):
            with located(f"point {number} of the sweep"):
                if not isinstance(point, Mapping):
                    raise TypeError(f"expected a dict of options, got {brief(point)}")
                checked.append(scope.check(point, Rules.from_dict))
    names = {b.cell: name for name, b in scope.bindings.items()}
    names |= {cell: name for name, cell in scope.cells.items()}
    context = contextvars.copy_context()
    runs = []
    for changes in checked:
        named = {names[cell]: value for cell, value in changes.items()}
        run = SweepRun(_run_name(named), named, (), ())
        run._unpacked, run._context = [changes], context
        runs.append(run)
    return runs


def _axis(scope: Scope, name: str, values: object) -> list[Changes]:
    with located(scope.find(name).label):
        listed = _listed(values, "a list of the values to try")
        if not listed:
            raise ValueError("there are no values to try, so the sweep would have no runs")
    return [scope.check({name: value}, Rules.from_dict) for value in listed]


def _listed(values: Any, expected: str) -> list[Any]:
    if isinstance(values, (str, bytes, Mapping)) or not isinstance(values, Iterable):
        raise TypeError(f"expected {expected}, got {brief(values)}")
    listed = list(itertools.islice(values, MAX_RUNS + 1))
    if len(listed) > MAX_RUNS:
        raise ValueError(_TOO_MANY)
    # The order of a set differs between processes, and `runs[rank]` must not.
    return sorted(listed, key=canonical) if isinstance(values, (set, frozenset)) else listed


def _run_name(changes: dict[str, Any]) -> str:
    """A label to read, and a digest that keeps apart what a label or a file system would merge."""
    import hashlib

    pairs = sorted(changes.items())
    text = "".join(f"{name}={canonical(value)}\n" for name, value in pairs)
    words = (f"{name.rpartition('.')[2]}-{_word(value)}" for name, value in pairs)
    label = re.sub(r"[^\w.-]+", "-", "_".join(words), flags=re.ASCII)[:_LABEL_LENGTH]
    return f"{label.strip('-._') or 'run'}_{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def _word(value: Any) -> str:
    if isinstance(value, (Enum, path_class())):
        return str(value.name)
    if isinstance(value, (list, tuple)):
        return "-".join(map(_word, value[:_LABEL_LENGTH]))
    if callable(value):
        return str(getattr(value, "__name__", type(value).__name__))
    return re.sub(r"\.\.+", ".", value if isinstance(value, str) else canonical(value))
