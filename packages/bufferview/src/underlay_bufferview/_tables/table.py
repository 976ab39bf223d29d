"""A table, and the dataset that a DataLoader reads batches from."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate
from operator import index
from typing import Any, Literal

from .._core import BufferView
from .._libraries import datasets
from . import gather, sources
from .batch import TableBatch
from .column import UNLIMITED, ColumnView, Options, indices_of

_Plan = list[tuple[ColumnView, Options]]
_Columns = str | Iterable[str] | None
_Side = Literal["left", "right"]


def view_table(source: object) -> "TableView":
    """A `TableView` of `source`, which copies nothing that Arrow holds.

    `source` is a pyarrow `Table` or `RecordBatch`, a polars or pandas `DataFrame`, a Hugging Face
    `Dataset`, any object with `__arrow_c_stream__`, or a dict of arrays. A stream is read to its
    end. A column is looked at only when it is asked for, so the others may be of any type.

    >>> import pyarrow as pa
    >>> table = view_table(pa.table({"ids": [[5, 6, 7], [8]], "label": [0, 1]}))
    >>> table.take([1, 0], pad=-1)["ids"].tolist()
    [[8, -1, -1], [5, 6, 7]]
    """
    if isinstance(source, TableView):
        return source
    if datasets.is_dataset(source):
        return _open_dataset(*datasets.contents(source))
    return TableView(*sources.fields_of(source))


def _open_dataset(data: Any, names: list[str], shuffled: Any) -> "TableView":
    order = None if shuffled is None else sources.field("index", shuffled.column(0))[1]()[0]
    fields = [sources.field(name, data.column(name), order) for name in names]
    table = TableView(fields, len(data if order is None else order))
    table._recipe = _open_dataset, (data, names, shuffled)  # these pickle as their files' paths
    return table


def _unpickle(found: list[tuple[str, list[ColumnView]]], length: int) -> "TableView":
    return TableView([(name, columns.copy) for name, columns in found], length)


class TableView:
    """Named columns of the same length, from which batches are gathered. See `view_table`.

    `len(table)` is the number of rows, and `table[name]` is a `ColumnView`.
    """

    def __init__(self, fields: list[sources.Field], length: int) -> None:
        self._fields, self._length = fields, length
        self._recipe: tuple[Any, ...] | None = None
        self._by_name: dict[str, list[Callable[[], list[ColumnView]]]] = {}
        for name, columns in fields:
            self._by_name.setdefault(name, []).append(columns)

    @property
    def columns(self) -> list[str]:
        """The name of each column. Each field of a struct is a column, named `"struct.field"`."""
        return [column.name for _, columns in self._fields for column in columns()]

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f"<TableView of {len(self)} rows: {', '.join(name for name, _ in self._fields)}>"

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and bool(self._search(name))

    def __getitem__(self, name: str) -> ColumnView:
        found = {column.name: column for column in self._select([name])}
        if name not in found:
            raise KeyError(f"{name!r} is a struct; ask for one of {list(found)}")
        return found[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe or (_unpickle, ([(n, find()) for n, find in self._fields], len(self)))

    def take(
        self,
        indices: Any,
        columns: _Columns = None,
        pad: Any = 0,
        max_length: int | None = None,
        side: _Side = "right",
        multiple_of: int | None = None,
        dtype: object = None,
        *,
        fill_null: Any = None,
    ) -> TableBatch:
        """Copy the rows at `indices` into new arrays: one for each of `columns`, or of them all.

        A list is cut to its first `max_length` values, and then padded with `pad`, on `side`, to
        the longest in the batch, rounded up to a `multiple_of`. Values keep their type unless
        `dtype` is given. `pad`, `dtype` and `fill_null` may be dicts by column.

        A null raises `ValueError` unless `fill_null` is given; then a null value becomes that, and
        a null list is empty. A value that `dtype` cannot hold raises too.

        >>> import pyarrow as pa
        >>> table = view_table(pa.table({"ids": [[5, 6, 7], [None]]}))
        >>> table.take([0, 1], max_length=2, side="left", fill_null=9)["ids"].tolist()
        [[5, 6], [0, 9]]
        """
        chosen = self._select(columns)
        plan = self._plan(chosen, pad, max_length, side, multiple_of, dtype, fill_null)
        return _take(plan, self._indices(indices))

    def pack(
        self,
        indices: Any,
        column: str,
        *,
        max_length: int | None = None,
        dtype: object = None,
        fill_null: Any = None,
    ) -> tuple[BufferView, BufferView]:
        """The rows of a list column end to end with no padding, and where each starts.

        Row `i` is `values[offsets[i]:offsets[i + 1]]`. The offsets are int32, as attention kernels
        want them, unless there are 2**31 values or more. The options are those of `take`.

        >>> import pyarrow as pa
        >>> values, offsets = view_table(pa.table({"ids": [[5, 6], [7]]})).pack([1, 0], "ids")
        >>> values.tolist(), offsets.tolist()
        ([7, 5, 6], [0, 1, 3])
        """
        [(found, options)] = self._plan([self[column]], 0, max_length, "right", 1, dtype, fill_null)
        if found._layout.strings or not found._layout.axes:
            raise TypeError(f"column {column!r} does not hold lists of numbers; use take")
        values, lengths, _ = found._gather(self._indices(indices), options, packed=True)
        if lengths is None:
            count, width, *rest = values.shape
            values, lengths = values.reshape(count * width, *rest), indices_of([width] * count)
        return values, gather.offsets(lengths)

    def dataset(
        self,
        columns: _Columns = None,
        pad: Any = 0,
        max_length: int | None = None,
        side: _Side = "right",
        multiple_of: int | None = None,
        dtype: object = None,
        *,
        fill_null: Any = None,
        masks: Mapping[str, str] | None = None,
    ) -> "TableDataset":
        """A `TableDataset` for torch's `DataLoader`, which gathers each batch as `take` does.

        `masks={"attention_mask": "input_ids"}` adds the mask of a column under a new name. It is of
        bools, unless `dtype` is a dict that has that name.
        """
        masks = dict(masks or {})
        mask_types = {}
        if isinstance(dtype, Mapping):
            mask_types = {name: dtype[name] for name in masks if name in dtype}
            dtype = {name: value for name, value in dtype.items() if name not in masks}
        chosen = [column for column in self._select(columns) if column.name not in masks]
        plan = self._plan(chosen, pad, max_length, side, multiple_of, dtype, fill_null)
        table = self
        if not self._recipe:  # so that workers are sent only what they read
            table = _unpickle([(column.name, [column]) for column in chosen], len(self))
        options = {column.name: options for column, options in plan}
        masked = {name: (of, mask_types.get(name, "bool")) for name, of in masks.items()}
        return TableDataset(table, options, masked)

    def _indices(self, indices: Any) -> BufferView:
        return indices_of(range(len(self))[indices] if isinstance(indices, slice) else indices)

    def _search(self, name: str) -> list[ColumnView]:
        """The column of this name, or the fields of the struct."""
        tops = accumulate(name.split("."), "{}.{}".format)  # a top-level name may have dots too
        return [
            column
            for top in tops
            for columns in self._by_name.get(top, ())
            for column in columns()
            if column.name == name or column.name.startswith(f"{name}.")
        ]

    def _select(self, names: _Columns) -> list[ColumnView]:
        if names is None:
            chosen = [column for _, columns in self._fields for column in columns()]
        else:
            chosen = []
            for name in [names] if isinstance(names, str) else names:
                if not isinstance(name, str):
                    raise TypeError(f"a column's name is a str, not {name!r}; for rows, use take")
                if not (found := self._search(name)):
                    known = [top for top, _ in self._fields]
                    raise KeyError(f"the table has no column {name!r}; it has {known}")
                chosen += found
            chosen = list(dict.fromkeys(chosen))
        if len({column.name for column in chosen}) < len(chosen):
            [(name, count)] = Counter(column.name for column in chosen).most_common(1)
            raise ValueError(f"{count} columns are named {name!r}; rename all but one")
        return chosen

    def _by_column(self, value: Any, default: object, chosen: list[ColumnView]) -> list[Any]:
        if not isinstance(value, Mapping):
            return [value] * len(chosen)
        # The shortest names first, so that a field's own entry overrides its struct's.
        given = {c: value[name] for name in sorted(value, key=str) for c in self._select([name])}
        return [given.get(column, default) for column in chosen]

    def _plan(
        self,
        chosen: list[ColumnView],
        pad: Any,
        max_length: int | None,
        side: str,
        multiple_of: int | None,
        dtype: object,
        fill_null: Any,
    ) -> _Plan:
        if side not in ("left", "right"):
            raise ValueError(f"side must be 'left' or 'right', not {side!r}")
        shared = (
            UNLIMITED if max_length is None else _at_least(0, max_length, "max_length"),
            1 if multiple_of is None else _at_least(1, multiple_of, "multiple_of"),
            side == "left",
        )
        masks = [column.name for column in chosen if column.name.endswith("attention_mask")]
        if masks and not isinstance(pad, Mapping) and pad != 0:
            warnings.warn(
                f"pad={pad!r} also fills the column {masks[0]!r}, so padding would be attended "
                f"to; pass a dict with a pad for each column, as in pad={{'input_ids': {pad!r}}}",
                stacklevel=3,
            )
        each = zip(
            chosen,
            self._by_column(pad, 0, chosen),
            self._by_column(dtype, None, chosen),
            self._by_column(fill_null, None, chosen),
            strict=True,
        )
        return [(column, Options(pad, dtype, fill, *shared)) for column, pad, dtype, fill in each]


def _at_least(least: int, value: int, name: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or index(value) < least:
        raise ValueError(f"{name} must be None or an integer of at least {least}, not {value!r}")
    return min(index(value), UNLIMITED)  # tokenizers give 10**30 for no limit


def _take(plan: _Plan, asked: BufferView) -> TableBatch:
    columns = {column.name: column._gather(asked, options) for column, options in plan}
    return TableBatch(columns, any(options.left for _, options in plan))


class TableDataset:
    """A map-style dataset that gives whole batches, as dicts of tensors. See `TableView.dataset`.

    The batches need no collating, so give the `DataLoader` a `collate_fn` that returns its
    argument, such as `dict`.

    >>> import torch
    >>> dataset = view_table({"x": torch.arange(4)}).dataset()
    >>> list(torch.utils.data.DataLoader(dataset, batch_size=2, collate_fn=dict))
    [{'x': tensor([0, 1])}, {'x': tensor([2, 3])}]
    """

    def __init__(
        self, table: TableView, options: dict[str, Options], masks: dict[str, tuple[str, object]]
    ) -> None:
        self._table, self._options, self._masks = table, options, masks
        self._plan = [(table[name], each) for name, each in options.items()]
        # A batch of no rows finds a bad argument now, and opens each column before any fork.
        nothing = _take(self._plan, indices_of([]))
        for column, dtype in masks.values():
            nothing.mask(column, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return TableDataset, (self._table, self._options, self._masks)

    def __len__(self) -> int:
        return len(self._table)

    def __getitems__(self, indices: Any) -> dict[str, Any]:
        batch = _take(self._plan, self._table._indices(indices))
        masks = {name: batch.mask(*how).torch() for name, how in self._masks.items()}
        return batch.torch() | masks

    def __getitem__(self, key: Any) -> dict[str, Any]:
        """One row for an integer, and a batch for a list or a slice."""
        if hasattr(key, "__index__") and not getattr(key, "ndim", 0):
            return {name: values[0] for name, values in self.__getitems__([key]).items()}
        return self.__getitems__(key)
