"""Timing cheap enough to leave in, across threads, tasks, workers and ranks."""

from ._compare import compare
from ._comparison import ProfileComparison, SpanChange
from ._cprofile import Profiling
from ._cuda_memory import clear_cuda_memory, cuda_empty_cache, print_gpu_memory
from ._debug import fdebug, first_param, print_first_param
from ._event_log import cpu_events, cpu_profile
from ._events import ProfileEvent, ProfilePointEvent, ProfileRangeEvent, perf_counter_us
from ._global_counters import GlobalCounters
from ._instrument import instrument
from ._labels import Metadata, TracingKey
from ._loading import load_report
from ._model import SpanStats
from ._nonfinite import NonFiniteError, find_nonfinite
from ._points import counter, profile_marker
from ._report import ProfileReport
from ._session import ProfileSession, profile_report
from ._soundness import ProfileFileError
from ._span import is_recording, span
from ._stack import get_stacktrace, lines, printable
from ._stragglers import Straggler
from ._timers import Timing, ctimed, ftimed, set_print_timings
from ._version import __version__ as __version__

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
