"""The checks that tell whether a plan still holds, compiled into one small function.

A check such as `c0['clean'] is c1` costs tens of nanoseconds; reading code costs microseconds.
Only variable names of our own and `repr`s of strings reach the source.
"""

import functools
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any


class Guards:
    """Conditions that must all hold, and the values that must be read afresh on each call."""

    def __init__(self) -> None:
        self._names: dict[int, str] = {}
        self._constants: dict[str, Any] = {}
        self._conditions: dict[str, None] = {}
        self._reads: list[str] = []

    def name(self, value: object) -> str:
        """Return the name by which expressions can refer to `value`."""
        name = self._names.setdefault(id(value), f"c{len(self._names)}")
        self._constants[name] = value
        return name

    def item(self, mapping: object, key: str) -> str:
        """Return the expression that reads an entry of a namespace."""
        return f"{self.name(mapping)}[{str.__repr__(key)}]"

    def require(self, condition: str) -> None:
        """Add a condition. One that raises has failed."""
        self._conditions[condition] = None

    def same(self, expression: str, value: object) -> None:
        """Require that `expression` still gives this very object."""
        self.require(f"{expression} is {'None' if value is None else self.name(value)}")

    def lacks(self, mapping: object, key: str) -> None:
        """Require that a namespace still has no such entry."""
        self.require(f"{str.__repr__(key)} not in {self.name(mapping)}")

    def read(self, expression: str) -> None:
        """Add a value to those that the compiled function returns."""
        self._reads.append(expression)

    def compile(self) -> Callable[[], tuple[Any, ...] | None]:
        """Return a function that gives the values, or `None` once a condition fails."""
        conditions = " and ".join(self._conditions) or "True"
        code = _compile(conditions, "".join(f"{each}, " for each in self._reads))
        return FunctionType(code, self._constants)


@functools.lru_cache(maxsize=256)
def _compile(conditions: str, reads: str) -> CodeType:
    source = f"def check():\n try:\n  if {conditions}: return ({reads})\n except Exception: pass"
    module = compile(source, "<underlay guards>", "exec")
    return next(constant for constant in module.co_consts if isinstance(constant, CodeType))
