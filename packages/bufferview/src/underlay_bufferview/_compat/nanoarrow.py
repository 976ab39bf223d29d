"""nanoarrow's name for a view."""

from .._core.native import BufferView

CBufferView = BufferView
"""`BufferView`, under nanoarrow's name."""
