"""Find out why a training script is slow or stuck, with no edits, across workers and ranks."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from ._recording.span import counter, is_recording, span
from ._version import __version__ as __version__

# Most processes only run spans, so the rest is imported on first use.
if TYPE_CHECKING:
    from ._analysis.comparison import ProfileComparison, SpanChange
    from ._analysis.findings import Finding
    from ._analysis.hotspots import Hotspot
    from ._analysis.statistics import SpanStats
    from ._analysis.status import JobStatus, ProcessStatus
    from ._analysis.stragglers import Straggler
    from ._compat.cprofile import Profiling
    from ._compat.debug import fdebug, first_param, print_first_param
    from ._compat.events import (
        ProfileEvent,
        ProfilePointEvent,
        ProfileRangeEvent,
        cpu_events,
        cpu_profile,
        perf_counter_us,
        profile_marker,
    )
    from ._compat.gpu_memory import clear_cuda_memory, cuda_empty_cache, print_gpu_memory
    from ._compat.timers import Timing, ctimed, ftimed, set_print_timings
    from ._compat.tinygrad import (
        GlobalCounters,
        Metadata,
        TracingKey,
        get_stacktrace,
        lines,
        printable,
    )
    from ._formats.model import ProfileFileError
    from ._libraries.instrument import instrument
    from ._libraries.nonfinite import NonFiniteError, find_nonfinite
    from ._session.report import ProfileReport, compare, load_report, profile_status
    from ._session.session import ProfileSession, profile_environment, profile_report
else:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names.split():
                globals()[name] = value = getattr(import_module(module, __name__), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_MODULES = {
    "._analysis.comparison": "ProfileComparison SpanChange",
    "._analysis.findings": "Finding",
    "._analysis.hotspots": "Hotspot",
    "._analysis.status": "JobStatus ProcessStatus",
    "._analysis.statistics": "SpanStats",
    "._analysis.stragglers": "Straggler",
    "._compat.cprofile": "Profiling",
    "._compat.debug": "fdebug first_param print_first_param",
    "._compat.events": "ProfileEvent ProfilePointEvent ProfileRangeEvent "
    "cpu_events cpu_profile perf_counter_us profile_marker _EventLog",
    "._compat.gpu_memory": "clear_cuda_memory cuda_empty_cache print_gpu_memory",
    "._compat.timers": "Timing ctimed ftimed set_print_timings Timed",
    "._compat.tinygrad": "GlobalCounters Metadata TracingKey get_stacktrace lines printable",
    "._formats.model": "ProfileFileError",
    "._libraries.instrument": "instrument",
    "._libraries.nonfinite": "NonFiniteError find_nonfinite",
    "._session.report": "ProfileReport compare load_report profile_status report_from_text",
    "._session.session": "ProfileSession profile_environment profile_report",
    "._recording.recorder": "make_span",
}

# Pickles name the module of each class and function. Those of the first release find them here.
_MOVED = """_loading _compare _comparison _points _report _analysis._model _analysis._stragglers
_recording._recorder _recording._span _debugging _debugging._nonfinite _debugging._debug
_debugging._instrument _debugging._cuda_memory _familiar _familiar._cprofile _familiar._events
_familiar._event_log _familiar._global_counters _familiar._labels _familiar._stack _familiar._timers
"""
sys.modules.update({f"{__name__}.{old}": sys.modules[__name__] for old in _MOVED.split()})

__all__ = [
    "Finding",
    "GlobalCounters",
    "Hotspot",
    "JobStatus",
    "Metadata",
    "NonFiniteError",
    "ProcessStatus",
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
    "profile_environment",
    "profile_marker",
    "profile_report",
    "profile_status",
    "set_print_timings",
    "span",
]
