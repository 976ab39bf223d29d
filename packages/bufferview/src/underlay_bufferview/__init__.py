"""Any array to any library, with no copy and no crash."""

from ._core import BufferBuilder, BufferView, pack_bits, view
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
from ._version import __version__ as __version__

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
