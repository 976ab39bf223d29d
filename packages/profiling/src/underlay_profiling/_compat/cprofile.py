"""Every Python function's time, by cProfile."""

import math
import os
import pstats
import sys
from typing import Any, Self

from .._recording.decorate import wrap
from .._recording.dynamo import F

Function = tuple[str, int, str]


def _where(function: Function) -> str:
    file, line, name = function
    return name if file == "~" else f"{file}:{line}:{name}"  # cProfile's "~" is a built-in.


class Profiling:
    """Run cProfile, and print the top `frac` of functions by `sort`, each with its main caller.

    `sort` is any key that `pstats` knows. Times are divided by `ts`, say the number of steps. `fn`
    is a file to save the whole profile to, for `pstats` or snakeviz. It is a decorator too.

    >>> with Profiling(frac=1.0):
    ...     _ = sorted(range(1000))
    calls ... function ...
    ... <built-in method builtins.sorted>...
    """

    def __init__(
        self,
        enabled: bool = True,
        sort: str = "cumtime",
        frac: float = 0.2,
        fn: str | os.PathLike[str] | None = None,
        ts: float = 1,
    ) -> None:
        # Checked now, as a mistake found at the end would cost the run.
        if sort not in pstats.Stats().get_sort_arg_defs():
            keys = ", ".join(sorted(pstats.Stats.sort_arg_dict_default))
            raise ValueError(f"sort must be one of {keys}; got {sort!r}")
        if not 0 <= frac <= 1:
            raise ValueError(f"frac must be from 0 to 1, got {frac!r}")
        if not ts > 0:
            raise ValueError(f"ts divides the times and must be above 0, got {ts!r}")
        self.enabled, self.sort, self.frac, self.fn, self.ts = enabled, sort, frac, fn, ts
        self._profile: Any = None
        self._entries = 0

    def __call__(self, function: F) -> F:
        return wrap(function, lambda: self, whole=True)

    def __cache_key__(self) -> str:
        return "profiling label"

    def __enter__(self) -> Self:
        # A recursive or overlapping call joins the profile that is running.
        if self.enabled and not self._entries:
            import cProfile  # only now: it imports `profile`, which may be a file of the user's

            # Python 3.11 would let it replace the other profiler without a word.
            tools = getattr(sys, "monitoring", None)
            if sys.getprofile() is not None or (tools and tools.get_tool(tools.PROFILER_ID)):
                raise ValueError("Another profiling tool is already active; Profiling cannot nest")
            self._profile = cProfile.Profile()
            self._profile.enable()
        self._entries += 1
        return self

    def __exit__(self, *error: object) -> None:
        self._entries -= 1
        if self._entries or self._profile is None:
            return
        profile, self._profile = self._profile, None
        profile.disable()
        self._print(profile)
        if self.fn is not None:
            profile.dump_stats(self.fn)

    def _print(self, profile: Any) -> None:
        stats: Any = pstats.Stats(profile).strip_dirs().sort_stats(self.sort)
        print(f"{'calls':<9} {'self ms':>10} {'total ms':>10}  function <- main caller")
        for function in stats.fcn_list[: math.ceil(len(stats.fcn_list) * self.frac)]:
            _, calls, own, total, callers = stats.stats[function]
            times = " ".join(f"{seconds * 1000 / self.ts:10.2f}" for seconds in (own, total))
            line = f"{calls:<9} {times}  {_where(function)}"
            if callers:
                caller, (*_, spent) = max(callers.items(), key=lambda item: item[1][3])
                line += f" <- {_where(caller)} ({spent / total if total else 1:.0%})"
            print(line)
