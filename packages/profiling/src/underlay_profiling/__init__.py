"""Timing cheap enough to leave in, across threads, tasks, workers and ranks."""

from ._cuda_memory import clear_cuda_memory, cuda_empty_cache, print_gpu_memory
from ._debug import fdebug, first_param, print_first_param
from ._global_counters import GlobalCounters
from ._labels import Metadata, TracingKey
from ._nonfinite import NonFiniteError, find_nonfinite
from ._stack import get_stacktrace, lines, printable
from ._version import __version__ as __version__

__all__ = [
    "GlobalCounters",
    "Metadata",
    "NonFiniteError",
    "TracingKey",
    "clear_cuda_memory",
    "cuda_empty_cache",
    "fdebug",
    "find_nonfinite",
    "first_param",
    "get_stacktrace",
    "lines",
    "print_first_param",
    "print_gpu_memory",
    "printable",
]
