"""Timing cheap enough to leave in, across threads, tasks, workers and ranks."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._recording._span import is_recording, span
from ._version import __version__ as __version__

# Most processes only run spans, so the rest is imported on first use.
if TYPE_CHECKING:
    from ._analysis._model import SpanStats
    from ._analysis._stragglers import Straggler
    from ._compare import compare
    from ._comparison import ProfileComparison, SpanChange
    from ._debugging._cuda_memory import clear_cuda_memory, cuda_empty_cache, print_gpu_memory
    from ._debugging._debug import fdebug, first_param, print_first_param
    from ._debugging._instrument import instrument
    from ._debugging._nonfinite import NonFiniteError, find_nonfinite
    from ._familiar._cprofile import Profiling
    from ._familiar._event_log import cpu_events, cpu_profile
    from ._familiar._events import (
        ProfileEvent,
        ProfilePointEvent,
        ProfileRangeEvent,
        perf_counter_us,
    )
    from ._familiar._global_counters import GlobalCounters
    from ._familiar._labels import Metadata, TracingKey
    from ._familiar._stack import get_stacktrace, lines, printable
    from ._familiar._timers import Timing, ctimed, ftimed, set_print_timings
    from ._formats._soundness import ProfileFileError
    from ._loading import load_report
    from ._points import counter, profile_marker
    from ._report import ProfileReport
    from ._session import ProfileSession, profile_report
else:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names.split():
                globals()[name] = value = getattr(import_module(module, __name__), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_HOMES = {
    "._compare": "compare",
    "._comparison": "ProfileComparison SpanChange",
    "._familiar._cprofile": "Profiling",
    "._debugging._cuda_memory": "clear_cuda_memory cuda_empty_cache print_gpu_memory",
    "._debugging._debug": "fdebug first_param print_first_param",
    "._familiar._event_log": "cpu_events cpu_profile",
    "._familiar._events": "ProfileEvent ProfilePointEvent ProfileRangeEvent perf_counter_us",
    "._familiar._global_counters": "GlobalCounters",
    "._debugging._instrument": "instrument",
    "._familiar._labels": "Metadata TracingKey",
    "._loading": "load_report",
    "._analysis._model": "SpanStats",
    "._debugging._nonfinite": "NonFiniteError find_nonfinite",
    "._points": "counter profile_marker",
    "._report": "ProfileReport",
    "._session": "ProfileSession profile_report",
    "._formats._soundness": "ProfileFileError",
    "._familiar._stack": "get_stacktrace lines printable",
    "._analysis._stragglers": "Straggler",
    "._familiar._timers": "Timing ctimed ftimed set_print_timings",
}

__all__ = [
    "GlobalCounters",
    "Metadata",
    "NonFiniteError",
    "ProfileComparison",
    "ProfileEvent",
    "ProfileFileError",
    "ProfilePointEvent",
    "ProfileRangeEvent",
    "ProfileReport",
    "ProfileSession",
    "Profiling",
    "SpanChange",
    "SpanStats",
    "Straggler",
    "Timing",
    "TracingKey",
    "clear_cuda_memory",
    "compare",
    "counter",
    "cpu_events",
    "cpu_profile",
    "ctimed",
    "cuda_empty_cache",
    "fdebug",
    "find_nonfinite",
    "first_param",
    "ftimed",
    "get_stacktrace",
    "instrument",
    "is_recording",
    "lines",
    "load_report",
    "perf_counter_us",
    "print_first_param",
    "print_gpu_memory",
    "printable",
    "profile_marker",
    "profile_report",
    "set_print_timings",
    "span",
]
