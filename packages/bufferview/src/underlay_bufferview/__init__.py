"""Any array to any library, with no copy and no crash."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._core.native import BufferBuilder, BufferView, pack_bits, view
from ._libraries import registry as _registry  # noqa: F401  (gives the core its converters)
from ._version import __version__ as __version__

# These are slow to load, or need `ctypes` or `dataclasses`, so they are imported on first use.
if TYPE_CHECKING:
    from ._compat.nanoarrow import CBufferView
    from ._compat.tinygrad import (
        flat_mv,
        from_mv,
        init_c_struct_t,
        init_c_var,
        mv_address,
        to_char_p_p,
        to_mv,
    )
    from ._core.stats import BufferStats
    from ._stats.summary import TensorSummary, summarize, texam
    from ._tables.batch import TableBatch
    from ._tables.column import ColumnView
    from ._tables.table import TableDataset, TableView, view_table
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
    "._compat.nanoarrow": "CBufferView",
    "._compat.tinygrad": "flat_mv from_mv init_c_struct_t init_c_var mv_address to_char_p_p to_mv",
    "._core.stats": "BufferStats",
    "._stats.summary": "TensorSummary summarize texam",
    "._tables.batch": "TableBatch",
    "._tables.column": "ColumnView",
    "._tables.table": "TableDataset TableView view_table",
}

__all__ = [
    "BufferBuilder",
    "BufferStats",
    "BufferView",
    "CBufferView",
    "ColumnView",
    "TableBatch",
    "TableDataset",
    "TableView",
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
    "view_table",
]
