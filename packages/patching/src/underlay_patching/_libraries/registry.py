"""The libraries whose arrays we copy and compare.

The file of each offers `is_array`, `form`, `numbers`, `precision`, `copied`, `rewinder` and
`global_generators`.
"""

import sys
from typing import Any

from . import numpy, torch

_ARRAY_LIBRARIES = {"numpy": numpy, "torch": torch}


def loaded() -> list[Any]:
    return [file for name, file in _ARRAY_LIBRARIES.items() if name in sys.modules]


def library_of(value: object) -> Any:
    """The file for an array or a tensor; `None` for anything else."""
    return next((file for file in loaded() if file.is_array(value)), None)
