"""What a user is told of a miss, or of a stored result that is wrong."""

from dataclasses import dataclass, field
from typing import Any

from .._inputs import WITHOUT_NATIVE, recorder


@dataclass(frozen=True)
class CacheExplanation:
    """What `explain` returns: whether the call would `hit` and, if not, the `reasons`.

    The reasons are the differences from the most similar of the function's recent calls. `inputs`
    lists the files, variables and code that the stored call was seen to use, and `note` says how
    they were recorded, or that they were not. `recorder` is `"native"` where the native library
    watches this process's calls, and `"python"` where only Python's own events do.

    >>> @memoize(cache=Cache("explained"))
    ... def area(shape):
    ...     return shape["width"] * shape["height"]
    >>> area({"width": 2, "height": 3})
    6
    >>> print(area.explain({"width": 2, "height": 4}))
    miss: `shape['height']` changed from 3 to 4
    """

    hit: bool
    reasons: list[str]
    inputs: list[str] = field(default_factory=list)
    note: str = ""
    recorder: str = field(default_factory=recorder)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"inputs": [], "recorder": "", **state})  # Version 0.1 had neither.

    def __str__(self) -> str:
        verdict = "hit" if self.hit else f"miss: {'; '.join(self.reasons)}"
        note = self.note or WITHOUT_NATIVE * (self.recorder == "python")
        return f"{verdict} ({note})" if note else verdict


class CacheMissError(LookupError):
    """A memoized call missed while `UNDERLAY_CACHE=require` was set.

    `function` is its name, and `reasons` are those that `explain` gives.
    """

    def __init__(self, function: str, reasons: list[str]) -> None:
        super().__init__(function, reasons)
        self.function, self.reasons = function, reasons

    def __str__(self) -> str:
        return f"`{self.function}` missed under UNDERLAY_CACHE=require: {'; '.join(self.reasons)}"


class CacheCheckError(RuntimeError):
    """Under `UNDERLAY_CACHE=check`, a function did not return what the cache holds for the call.

    `function` is its name, and `difference` says where the two results first differ.
    """

    def __init__(self, function: str, difference: str) -> None:
        super().__init__(function, difference)
        self.function, self.difference = function, difference

    def __str__(self) -> str:
        return (
            f"`{self.function}` does not match its stored result: {self.difference}. It depends "
            "on something that the cache cannot see, such as a clock, randomness or the network. "
            "Make that an argument, or change its version="
        )
