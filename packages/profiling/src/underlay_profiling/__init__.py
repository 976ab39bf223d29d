"""Timing cheap enough to leave in, across threads, tasks, workers and ranks."""

from ._cuda_memory import clear_cuda_memory, cuda_empty_cache, print_gpu_memory
from ._debug import fdebug, first_param, print_first_param
from ._global_counters import GlobalCounters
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
from ._version import __version__ as __version__

__all__ = [
    "GlobalCounters",
    "Metadata",
    "NonFiniteError",
    "ProfileFileError",
    "ProfileReport",
    "ProfileSession",
    "SpanStats",
    "Straggler",
    "TracingKey",
    "clear_cuda_memory",
    "counter",
    "cuda_empty_cache",
    "fdebug",
    "find_nonfinite",
    "first_param",
    "get_stacktrace",
    "is_recording",
    "lines",
    "load_report",
    "print_first_param",
    "print_gpu_memory",
    "printable",
    "profile_marker",
    "profile_report",
    "span",
]
