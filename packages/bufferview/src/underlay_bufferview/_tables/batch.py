"""What `take` returns."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from .._core import BufferView, dtypes, formatting
from . import gather
from .column import Gathered, encoded, indices_of

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor


class TableBatch(Mapping[str, Any]):
    """Rows gathered by `TableView.take`: a writable `BufferView` for each column, or a list if it
    is text.

    >>> import pyarrow as pa
    >>> batch = view_table(pa.table({"ids": [[1, 2], [3]]})).take([1, 0])
    >>> batch["ids"].tolist(), batch.mask("ids").tolist(), batch.lengths("ids").tolist()
    ([[3, 0], [1, 2]], [[True, False], [True, True]], [1, 2])
    """

    def __init__(self, columns: dict[str, Gathered], left: bool) -> None:
        self._columns, self._left = columns, left

    def __getitem__(self, name: str) -> Any:
        return self._column(name).values

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        def shown(x: Any) -> str:
            if isinstance(x, list):
                return f"list[{len(x)}]"
            return formatting.type_and_shape(x.dtype, x.shape)

        return f"<TableBatch {', '.join(f'{name}: {shown(x)}' for name, x in self.items())}>"

    def torch(self) -> "dict[str, Tensor | Any]":
        """A tensor on each column's memory. Text stays a list."""
        return {name: x if isinstance(x, list) else x.torch() for name, x in self.items()}

    def numpy(self) -> "dict[str, NDArray[Any] | Any]":
        """A NumPy array on each column's memory. Text stays a list."""
        return {name: x if isinstance(x, list) else x.numpy() for name, x in self.items()}

    def lengths(self, name: str) -> BufferView:
        """The length of each row of a list column, after truncation, as int64."""
        return self._lengths(name)[0].copy()

    def mask(self, name: str, dtype: object = "bool") -> BufferView:
        """For a list column, an array of shape `(rows, width)` that is 0 at padding, else 1."""
        found = dtypes.named(dtype)
        if found.code == dtypes.BIT or (one := encoded(1, found)) is None:
            raise TypeError(f"a mask is of bools or numbers, not {found.name}")
        return gather.mask(*self._lengths(name), self._left, found, one)

    def _column(self, name: str) -> Gathered:
        if name not in self._columns:
            raise KeyError(f"the batch has no column {name!r}; it has {list(self._columns)}")
        return self._columns[name]

    def _lengths(self, name: str) -> tuple[BufferView, int]:
        values, lengths, width = self._column(name)
        if width is None:
            raise TypeError(f"column {name!r} does not hold lists, so it has no lengths or mask")
        return indices_of([width] * len(values)) if lengths is None else lengths, width
