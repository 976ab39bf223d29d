"""The modules that know each array library, imported when an entry first needs them.

Each has `reduce(value)`, `parse_dtype(json)` and `load(memory, ...)`, and a `build_KIND` for each
builder that its `reduce` names.
"""

from functools import cache
from importlib import import_module
from typing import Any

from .._runtime.forks import forks_held_off

LIBRARIES = {"torch": "torch", "numpy": "numpy", "pyarrow": "arrow"}  # by package


@cache
def adapter(library: str) -> Any:
    if library not in LIBRARIES.values():
        raise ValueError(f"unknown array library {library!r}")
    with forks_held_off():
        return import_module(f".{library}", __package__)
