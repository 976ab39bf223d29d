"""Binding a call's arguments, so that `f(1)`, `f(a=1)` and `f()` with that default agree."""

import inspect
import sys
from collections.abc import Callable
from inspect import Parameter
from types import FunctionType, MethodType
from typing import Any

from .definitions import is_opaque, name_of, see_through
from .ignore import NOTHING, WHOLE, Ignore, Paths, below
from .symbols import symbols_of

_ANYTHING = inspect.signature(lambda *args, **kwargs: None)


def signature_of(function: Any) -> inspect.Signature:
    """Return the signature that callers see, or one that takes anything if there is none."""
    try:
        if sys.version_info >= (3, 14):  # An annotation may be imported for type checkers only.
            from annotationlib import Format

            return inspect.signature(function, annotation_format=Format.FORWARDREF)
        return inspect.signature(function)
    except ValueError:
        return _ANYTHING


def _is_faithful(function: Any) -> bool:
    """Tell whether a call reaches the function that lent its signature, just as it was made."""
    while True:
        if type(function) is MethodType:
            function = function.__func__
        elif (inner := see_through(function)) is not None:
            function = inner
        elif type(function) is not FunctionType or hasattr(function, "__signature__"):
            return False
        elif not hasattr(function, "__wrapped__"):
            return True
        elif symbols_of(function.__code__).only_forwards:
            function = function.__wrapped__
        else:
            return False


class Binder:
    """Turns a call into the values that count, in the order of `labels` and `skips`."""

    def __init__(self, function: Any, ignore: Ignore, each: str | None) -> None:
        self.signature = signature_of(function)
        self.faithful = _is_faithful(function)
        self._form_counts = not (self.faithful or is_opaque(function))
        self._ignored = ignore.arguments | ignore.variables
        self.labels: list[str] = []
        self.skips: list[Paths] = []
        kept = []
        for name, parameter in self.signature.parameters.items():
            skip = below(ignore.arguments, name)
            if parameter.kind is Parameter.VAR_KEYWORD:
                skip |= ignore.variables
            if WHOLE not in skip and name != each:
                kept.append(name)
                self.labels.append(f"argument {name}")
                self.skips.append(skip)
        self.bind = _compile(self.signature, kept, name_of(function)[1])

    def arguments(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> list[tuple[str, Any, Paths]]:
        """Return the label, value and ignored paths of each argument."""
        try:
            bound = list(zip(self.labels, self.bind(*args, **kwargs), self.skips, strict=True))
        except TypeError:
            if self.faithful:
                raise
            # A decorator adds or takes arguments of its own.
            return [
                ("argument args", args, below(self._ignored, "args")),
                ("argument kwargs", kwargs, self._ignored | below(self._ignored, "kwargs")),
            ]
        if self._form_counts:  # A decorator may act on which arguments were given, and how.
            given = tuple(name for name in kwargs if (name,) not in self._ignored)
            bound.append(("call form", (len(args), *sorted(given)), NOTHING))
        return bound


def _compile(
    signature: inspect.Signature, kept: list[str], qualname: str
) -> Callable[..., tuple[Any, ...]]:
    """Make a function with this signature that returns its arguments, so that Python binds them.

    `Signature.bind` takes twenty times as long. `Parameter` admits only identifiers as names.
    """
    parameters = signature.parameters.values()
    bare = [
        each.replace(default=Parameter.empty, annotation=Parameter.empty) for each in parameters
    ]
    listed = str(inspect.Signature(bare))[1:-1]
    bind: FunctionType = eval(f"lambda {listed}: ({''.join(f'{name}, ' for name in kept)})", {})
    optional = [each for each in parameters if each.default is not Parameter.empty]
    bind.__defaults__ = tuple(p.default for p in optional if p.kind is not Parameter.KEYWORD_ONLY)
    bind.__kwdefaults__ = {p.name: p.default for p in optional if p.kind is Parameter.KEYWORD_ONLY}
    bind.__qualname__ = qualname  # A wrong call is reported as the function itself would.
    return bind
