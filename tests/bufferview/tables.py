"""Random Arrow columns, and what a batch of them should be, worked out in plain Python."""

import math

import numpy as np
import pyarrow as pa

NUMBERS = [pa.bool_(), pa.int8(), pa.uint16(), pa.int32(), pa.int64(), pa.float32(), pa.float64()]
TEXTS = [pa.string(), pa.large_string(), pa.string_view(), pa.binary()]
WORDS = ["", "a", "naïve", "longer than twelve bytes", "日本語のテキストです"]


def random_kind(rng, depth=0, listed=False):
    """A type as nested tuples. Only the outermost list of a column is ragged."""
    choice = rng.choice(["number", "text", "codes", "list", "list", "fixed", "tensor", "struct"])
    if depth == 3 or choice == "number":
        return "number", rng.choice(NUMBERS)
    if choice == "text":
        return "text", rng.choice(TEXTS)
    if choice == "codes":
        return ("codes",)
    if choice == "tensor":
        return "tensor", rng.choice(NUMBERS[1:]), rng.choice([[0, 1], [1, 0]])
    if choice == "struct":
        return "struct", {name: random_kind(rng, depth + 1, listed) for name in "ab"}
    size = rng.randint(1, 3) if listed or choice == "fixed" else None
    return choice, random_kind(rng, depth + 1, True), size, rng.random() < 0.5


def random_array(rng, kind, count, nulls):
    """An array, with an offset at every level, and its rows as Python values."""
    skip = rng.choice([0, 0, 1, 9])
    array, rows = _build(rng, kind, count + skip, nulls)
    return array[skip:], rows[skip:]


def _build(rng, kind, count, nulls):
    if kind[0] == "tensor":
        storage, rows = _build(rng, ("fixed", ("number", kind[1]), 6, False), count, nulls)
        rows = [r and np.array(r, object).reshape(2, 3).transpose(kind[2]).tolist() for r in rows]
        tensor = pa.fixed_shape_tensor(kind[1], [2, 3], permutation=kind[2])
        return pa.ExtensionArray.from_storage(tensor, storage), rows
    absent = [rng.random() < nulls for _ in range(count)]

    def masked(rows):
        return [None if gone else row for gone, row in zip(absent, rows, strict=True)]

    if kind[0] == "number":
        cast = bool if kind[1] == pa.bool_() else int
        rows = masked([cast(rng.randint(0, 3)) * cast(rng.randint(1, 40)) for _ in range(count)])
        rows = [row if row is None else cast(row) for row in rows]
        return pa.array(rows, kind[1]), rows
    if kind[0] == "text":
        rows = masked(rng.choices(WORDS, k=count))
        array = pa.array(rows, kind[1])
        return array, array.to_pylist()
    if kind[0] == "codes":
        words = rng.sample(WORDS, 3)
        codes = masked(rng.choices(range(3), k=count))
        array = pa.DictionaryArray.from_arrays(pa.array(codes, pa.int8()), pa.array(words))
        return array, array.to_pylist()
    valid = (
        pa.array([not gone for gone in absent], pa.bool_()).buffers()[1] if any(absent) else None
    )
    if kind[0] == "struct":
        parts = {name: random_array(rng, inner, count, nulls) for name, inner in kind[1].items()}
        struct = pa.struct({name: array.type for name, (array, _) in parts.items()})
        children = [array for array, _ in parts.values()]
        rows = [{name: part[i] for name, (_, part) in parts.items()} for i in range(count)]
        return pa.Array.from_buffers(struct, count, [valid], children=children), masked(rows)
    _, inner, size, large = kind
    lengths = [rng.randint(0, 5) if size is None else size for _ in range(count)]
    ends = np.cumsum([0, *lengths], dtype="i8" if large else "i4")
    child, values = random_array(rng, inner, int(ends[-1]), nulls)
    rows = [values[ends[i] : ends[i + 1]] for i in range(count)]
    if kind[0] == "fixed":
        whole, buffers = pa.list_(child.type, size), [valid]
    else:
        whole = (pa.large_list if large else pa.list_)(child.type)
        buffers = [valid, pa.py_buffer(ends)]
    return pa.Array.from_buffers(whole, count, buffers, children=[child]), masked(rows)


def leaves(name, kind, rows):
    """For each column: its name, its rows, its axes and the kind of its values. An axis is the
    size of a fixed list, or "list".
    """
    if kind[0] == "struct":
        for field, inner in kind[1].items():
            yield from leaves(f"{name}.{field}", inner, [row and row[field] for row in rows])
    elif kind[0] in ("list", "fixed"):
        flat = [value for row in rows for value in row or ()]
        for leaf, values, axes, last in leaves(name, kind[1], flat):
            values = iter(values)
            nested = [row and [next(values) for _ in row] for row in rows]
            yield leaf, nested, ["list" if kind[0] == "list" else kind[2], *axes], last
    elif kind[0] == "tensor":
        yield name, rows, [[2, 3][axis] for axis in kind[2]], ("number", kind[1])
    else:
        yield name, rows, [], kind


def cut(rows, axes, max_length):
    return [row and row[:max_length] for row in rows] if axes[:1] == ["list"] else rows


def has_null(value):
    return value is None or (isinstance(value, list) and any(map(has_null, value)))


def shape_below(rows, axes):
    """The size of each axis: for a list, that of the longest, which only the first has to be."""
    shape = []
    for axis in axes:
        rows = [row for row in rows if row is not None]
        shape.append(max(map(len, rows), default=0) if axis == "list" else axis)
        rows = [value for row in rows for value in row]
    return shape


def filled(value, shape, fill, convert):
    if not shape:
        return fill if value is None else convert(value)
    values = [None] * shape[0] if value is None else value
    return [filled(inner, shape[1:], fill, convert) for inner in values]


def filled_text(value, depth, fill):
    if not depth:
        return fill if value is None else value
    return [filled_text(inner, depth - 1, fill) for inner in value or ()]


def padded(row, width, side, padding):
    extra = [padding] * (width - len(row))
    return extra + row if side == "left" else row + extra


def round_up(length, multiple):
    return math.ceil(length / (multiple or 1)) * (multiple or 1)
