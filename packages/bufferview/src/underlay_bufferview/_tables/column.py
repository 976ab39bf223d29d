"""One column: reading a row where it lies, and gathering many."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from operator import index
from typing import Any, NamedTuple, NoReturn

from .. import _core
from .._core import BufferView, dtypes
from . import gather, levels, mapped_files

UNLIMITED = 2**63 - 1
_PROBLEMS = {
    "null": "has a null; pass fill_null= to take(), or filter such rows out",
    "fill": "has a null, and fill_null={fill!r} does not fit {dtype}; "
    "pass a dict with a value for each column",
    "unfit": "has a value that does not fit {dtype}; pass a dtype that can hold it",
    "uneven": "has a list whose length differs from the others', and only the outermost is padded",
    "text": "has text that is not UTF-8",
    "offsets": "is malformed: its offsets point outside their buffer",
    "code": "is malformed: a code is not in its dictionary",
}
_SCALARS = int, float, complex, bytes
_REAL = dtypes.BIT, dtypes.BOOL, dtypes.INT, dtypes.UINT, dtypes.FLOAT, dtypes.BFLOAT


class Options(NamedTuple):
    """What `take` was asked to do with one column."""

    pad: Any = 0
    dtype: object = None
    fill_null: Any = None
    max_length: int = UNLIMITED
    multiple_of: int = 1
    left: bool = False


class Gathered(NamedTuple):
    values: Any
    lengths: BufferView | None = None  # if they can differ
    width: int | None = None  # if the rows are lists


class ColumnView:
    """One column of a `TableView`. `column[i]` is row `i`, and nothing is copied for it.

    A list or a tensor is a read-only `BufferView`. A number or a text is a Python value.

    >>> import pyarrow as pa
    >>> view_table(pa.table({"ids": [[1, 2], [3]]}))["ids"][0]
    <BufferView int64[2] cpu read-only: 1, 2>
    """

    def __init__(
        self, name: str, read: Callable[[], levels.Layout], order: "ColumnView | None" = None
    ) -> None:
        self.name, self._read, self._order = name, read, order

    @cached_property
    def _layout(self) -> levels.Layout:
        try:
            return self._read()
        except BufferError as error:
            raise BufferError(
                f"cannot read column {self.name!r}: {error}. To leave it out, pass columns=[...]"
            ) from error

    @cached_property
    def _native(self) -> gather.Column:
        return gather.Column(self._layout)

    @cached_property
    def _type(self) -> dtypes.DType:
        stored, categories = self._layout.dtype, self._layout.categories
        bits = 8 * stored.itemsize - (stored.code == dtypes.INT)
        if categories and len(categories) > 2**bits:
            return dtypes.named("int64")  # the chunks' dictionaries together outgrow their codes
        return dtypes.named("bool") if stored.code == dtypes.BIT else stored

    @property
    def dtype(self) -> str:
        """The type of the values in a batch, such as `"int32"`, or `"str"` or `"bytes"`."""
        strings = self._layout.strings
        return strings.__name__ if strings else self._type.name

    @property
    def categories(self) -> list[Any] | None:
        """For a dictionary column, the value that each code stands for; otherwise `None`."""
        categories = self._layout.categories
        return None if categories is None else list(categories)

    def __len__(self) -> int:
        return sum(self._layout.lengths) if self._order is None else len(self._order)

    def __repr__(self) -> str:
        return f"<ColumnView {self.name!r}>"

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, row: int) -> Any:
        layout, asked = self._layout, indices_of([index(row)])
        if layout.strings or not layout.axes or layout.categories is not None:
            return self._gather(asked, Options()).values[0]
        try:
            rows = self._rows(asked, UNLIMITED)
            longest, _, sizes = rows.measure(False)
            chunk, first = rows.check()
        except gather.RowError as error:
            self._refuse(error, asked, Options())
        *chain, last = layout.chunks[chunk]
        # From the values up, `unit` is the bytes that one position of the level below spans.
        unit, shape, strides = last.scale, [], []
        for depth, level in reversed(list(enumerate(chain))):
            size = longest if depth == layout.ragged else sizes[depth]
            if depth in layout.axes:
                shape.append(size)
                strides.append(level.step * unit)
            unit *= level.scale if level.kind == levels.FIXED else size
        assert last.data is not None
        start = first * last.scale
        return _core.describe(
            last.data, shape[::-1], strides[::-1], layout.dtype, None, True, start
        )

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            state: object = self._layout
        except BufferError as error:
            state = str(error.__cause__)
        return _unpickle, (self.name, mapped_files.dump(state), self._order)

    def _rows(self, asked: BufferView, max_length: int) -> gather.Rows:
        if self._order is not None:
            asked = self._order._gather(asked, Options(dtype="int64")).values
        if (data := self._layout.chunks[0][-1].data) is not None:
            _core.require_host(data)  # a tensor's memory can move
        return gather.Rows(self._native, asked, max_length)

    def _result_type(self, dtype: object) -> dtypes.DType:
        if dtype is None or (wanted := dtypes.named(dtype)) == self._type:
            return self._type
        if self._type.code not in _REAL or wanted.code not in _REAL[1:]:
            raise TypeError(
                f"cannot convert column {self.name!r} from {self.dtype} to {wanted.name}"
            )
        return wanted

    def _gather(self, asked: BufferView, options: Options, packed: bool = False) -> Gathered:
        """The rows as a padded array or, if `packed`, end to end."""
        try:
            rows = self._rows(asked, options.max_length)
            if self._layout.strings:
                return self._strings(rows, options)
            return self._numbers(rows, options, packed)
        except gather.RowError as error:
            self._refuse(error, asked, options)

    def _numbers(self, rows: gather.Rows, options: Options, packed: bool) -> Gathered:
        axes, ragged = self._layout.axes, self._layout.ragged >= 0
        dtype = self._result_type(options.dtype)
        fill = encoded(options.fill_null, dtype)
        longest, total, sizes = rows.measure(fill is not None)
        shape = [len(rows.lengths)] + [sizes[depth] for depth in axes]
        pad: bytes | None = b""
        width = 0
        if ragged and packed:
            shape[:2] = [total]
        elif ragged:
            pad = encoded(options.pad, dtype)
            width = shape[1] = longest + -longest % options.multiple_of
        if pad is None:
            raise ValueError(
                f"pad={options.pad!r} does not fit {dtype.name}, the type of column "
                f"{self.name!r}; pass another dtype, or a dict with a pad for each column"
            )
        values = _core.empty(dtype, shape)
        rows.copy_to(values, fill or b"", pad, width, options.left)
        if ragged:
            return Gathered(values, rows.lengths, width)
        return Gathered(values, None, shape[1] if axes else None)

    def _strings(self, rows: gather.Rows, options: Options) -> Gathered:
        fill = options.fill_null
        values = rows.strings(fill if type(fill) is self._layout.strings else None)
        if not self._layout.axes:
            return Gathered(values)
        lengths = list(map(len, values))
        longest = max(lengths, default=0)
        return Gathered(values, indices_of(lengths), longest + -longest % options.multiple_of)

    def _refuse(self, error: gather.RowError, asked: BufferView, options: Options) -> NoReturn:
        problem, row = error.args[0], asked[error.args[1]]
        if problem == "index":
            raise IndexError(
                f"index {row} is out of range for column {self.name!r}, which has {len(self)} rows"
            ) from None
        keeps_type = options.dtype is None or self._layout.strings
        dtype = self.dtype if keeps_type else dtypes.named(options.dtype).name
        if problem == "null" and options.fill_null is not None:
            problem = "fill"
        explained = _PROBLEMS[problem].format(dtype=dtype, fill=options.fill_null)
        raise ValueError(f"column {self.name!r}, row {row}, {explained}") from None


def _unpickle(name: str, dumped: tuple[Any, ...], order: ColumnView | None) -> ColumnView:
    state = mapped_files.load(*dumped)
    if isinstance(state, str):
        return unreadable(name, state)
    return ColumnView(name, lambda: state, order)


def unreadable(name: str, reason: str) -> ColumnView:
    """A column that is an error only for whoever asks for it."""

    def refuse() -> NoReturn:
        raise BufferError(reason)

    return ColumnView(name, refuse)


def encoded(value: Any, dtype: dtypes.DType) -> bytes | None:
    """The bytes of one element, or None if the type cannot hold the value."""
    if value is None:
        return None
    value = value.item() if hasattr(value, "item") else value
    # Zero is not cached, since 0.0 and -0.0 would be one key.
    if value == 0 and not isinstance(value, complex) and math.copysign(1, value) > 0:
        return bytes(dtype.itemsize)
    return _encoded(value, dtype.name) if isinstance(value, _SCALARS) else None


@lru_cache(256, typed=True)
def _encoded(value: Any, name: str) -> bytes | None:
    dtype = dtypes.named(name)
    if dtype.code in (dtypes.INT, dtypes.UINT) and isinstance(value, float) and value.is_integer():
        value = int(value)
    if dtype.code == dtypes.BOOL and value not in (0, 1):
        return None
    builder = _core.BufferBuilder(name)
    try:
        builder.write_elements([value])
    except ValueError:
        return None
    return bytes(builder)


def indices_of(indices: Any) -> BufferView:
    """A list, a range or an array of integers, as a new view of int64."""
    try:
        if not isinstance(indices, (list, tuple, range)):
            v = _core.view(indices, copy=None)
            if v.ndim != 1 or (v.n_elements and v._type.code not in (dtypes.INT, dtypes.UINT)):
                raise TypeError(f"it is {v.dtype} of shape {v.shape}")
            if v.dtype == "int64":
                return v.copy()
            indices = v.tolist()
        return gather.as_indices(tuple(indices))
    except OverflowError:
        raise IndexError(f"index {max(indices, key=abs)} is out of range") from None
    except TypeError as error:
        raise TypeError(f"indices must be a flat list or array of integers, but {error}") from None
