"""Any array to any library, with no copy and no crash."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._core import BufferBuilder, BufferView, pack_bits, view
from ._version import __version__ as __version__

# These need `ctypes` or `dataclasses`, which are slow to load, so they are imported on first use.
if TYPE_CHECKING:
    from ._ctypes import (
        flat_mv,
        from_mv,
        init_c_struct_t,
        init_c_var,
        mv_address,
        to_char_p_p,
        to_mv,
    )
    from ._stats import BufferStats
    from ._summary import TensorSummary, summarize, texam
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = _HOMES.get(name, "._ctypes")
        globals()[name] = value = getattr(import_module(home, __name__), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_HOMES = {"BufferStats": "._stats"} | dict.fromkeys(
    ("TensorSummary", "summarize", "texam"), "._summary"
)

CBufferView = BufferView

__all__ = [
    "BufferBuilder",
    "BufferStats",
    "BufferView",
    "CBufferView",
    "TensorSummary",
    "flat_mv",
    "from_mv",
    "init_c_struct_t",
    "init_c_var",
    "mv_address",
    "pack_bits",
    "summarize",
    "texam",
    "to_char_p_p",
    "to_mv",
    "view",
]
