import itertools
import math
import pickle
import random
import sys
import threading
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from underlay_bufferview import view, view_table

from . import tables
from .arrays import REAL, numpy_type, random_values

TOKENS = pa.table(
    {
        "ids": pa.chunked_array([[[1, 2, 3], []], [], [[4], [5, 6]]], pa.list_(pa.int32())),
        "label": [0, 1, 0, 1],
        "text": ["a", "b", "c", "d"],
    }
)


class Stream:
    def __init__(self, source):
        self.__arrow_c_stream__ = source.__arrow_c_stream__


def check_column(rng, table, name, rows, axes, kind):
    indices = [
        rng.randrange(-len(rows), len(rows)) for _ in range(rng.randint(0, 12) if rows else 0)
    ]
    max_length, multiple_of = rng.choice([None, None, 0, 2]), rng.choice([None, 1, 4])
    side, text = rng.choice(["left", "right"]), kind[0] == "text"
    dtype = rng.choice([None, None, "int64", "float32", "uint8"])
    fill = rng.choice([None, 1, 1])
    if text and fill:
        fill = b"?" if kind[1] == pa.binary() else "?"
    pad = -100 if dtype in ("int64", "float32") else 0
    options = {"max_length": max_length, "dtype": dtype, "fill_null": fill}

    def take():
        return table.take(indices, [name], pad, side=side, multiple_of=multiple_of, **options)

    wanted = tables.cut([rows[i] for i in indices], axes, max_length)
    nulls = [i for i, row in zip(indices, wanted, strict=True) if tables.has_null(row)]
    if nulls and fill is None:
        with pytest.raises(
            ValueError, match=f"'{name}', row ({'|'.join(map(str, nulls))}), .*null"
        ):
            take()
        return
    batch = take()
    if text:
        assert batch[name] == [tables.filled_text(row, len(axes), fill) for row in wanted]
        return
    assert batch[name].dtype == (dtype or table[name].dtype) and not batch[name].readonly
    shape, ragged = tables.shape_below(wanted, axes), axes[:1] == ["list"]
    convert = table[name].categories.index if kind[0] == "codes" else int
    wanted = [tables.filled((row or []) if ragged else row, shape, fill, convert) for row in wanted]
    if not axes:
        assert batch[name].tolist() == wanted
        return
    width = tables.round_up(shape[0], multiple_of) if ragged else shape[0]
    padding = tables.filled(None, shape[1:], pad, None)
    assert batch[name].shape == (len(indices), width, *shape[1:])
    assert batch[name].tolist() == [tables.padded(row, width, side, padding) for row in wanted]
    assert batch.lengths(name).tolist() == list(map(len, wanted))
    ones = [tables.padded([True] * len(row), width, side, False) for row in wanted]
    assert batch.mask(name).tolist() == batch.mask(name, "int64").tolist() == ones
    values, offsets = table.pack(indices, name, **options)
    assert values.tolist() == [value for row in wanted for value in row]
    assert offsets.tolist() == [0, *itertools.accumulate(map(len, wanted))]
    for i in indices[:3]:
        if not tables.has_null(rows[i]):
            assert table[name][i].tolist() == tables.filled(rows[i], axes, None, convert)


@pytest.mark.parametrize("seed", range(8))
def test_take_and_pack_equal_plain_python_for_any_schema_chunks_offsets_and_nulls(seed):
    rng = random.Random(seed)
    for _ in range(120):
        kind, nulls = tables.random_kind(rng), rng.choice([0, 0, 0.02, 0.3])
        counts = [rng.choice([0, 1, 5, 20]) for _ in range(rng.randint(1, 4))]
        chunks = [tables.random_array(rng, kind, count, nulls) for count in counts]
        source = pa.table({"x": pa.chunked_array([array for array, _ in chunks])})
        table = view_table(rng.choice([source, Stream(source)]))
        if rng.random() < 0.3:
            table = pickle.loads(pickle.dumps(table))
        columns = list(tables.leaves("x", kind, [row for _, rows in chunks for row in rows]))
        assert table.columns == [name for name, *_ in columns] and len(table) == sum(counts)
        for column in columns * 2:
            check_column(rng, table, *column)


def test_a_row_is_a_read_only_view_of_arrows_own_memory():
    table = view_table(TOKENS)
    row = table["ids"][3]
    assert row.address == TOKENS["ids"].chunk(2).values.buffers()[1].address + 4 and row.readonly
    assert [row.tolist() for row in table["ids"]] == TOKENS["ids"].to_pylist()
    assert (table["label"][-1], table["text"][1], len(table["ids"])) == (1, "b", 4)
    assert (table["ids"].dtype, table["text"].dtype) == ("int32", "str")


def test_a_batch_goes_to_numpy_and_prints():
    batch = view_table(TOKENS).take([3, 0], dtype={"ids": np.int64}, pad={"ids": -100})
    arrays = batch.numpy()
    assert arrays["ids"].tolist() == [[5, 6, -100], [1, 2, 3]] and arrays["text"] == ["d", "a"]
    assert arrays["ids"].ctypes.data == batch["ids"].address and arrays["ids"].flags.writeable
    assert repr(batch) == "<TableBatch ids: int64[2, 3], label: int64[2], text: list[2]>"
    batch.lengths("ids").numpy()[:] = 10**9
    assert batch.mask("ids").tolist() == [[1, 1, 0], [1, 1, 1]]


@pytest.mark.parametrize(
    "indices",
    [
        (3, 1),
        range(3, 0, -2),
        slice(None, None, -2),
        [np.int8(3), np.array(1)],
        np.array([1, 2, 3])[::-2],
        np.array([3, 1], ">i8"),
        np.array([3, 1], "u2"),
        pa.chunked_array([[3], [1]]),
    ],
    ids=lambda x: type(x).__name__,
)
def test_indices_are_any_flat_integers(indices):
    assert view_table(TOKENS).take(indices)["text"] == ["d", "b"]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"indices": [4]}, IndexError, "index 4 .* 'ids', which has 4 rows"),
        ({"indices": [-5]}, IndexError, "index -5"),
        ({"indices": [2**70]}, IndexError, str(2**70)),
        ({"indices": np.array([2**64 - 1], "u8")}, IndexError, "out of range"),
        ({"indices": [True]}, TypeError, "bools"),
        ({"indices": [np.True_]}, TypeError, "bools"),
        ({"indices": np.ones(4, bool)}, TypeError, "bool of shape"),
        ({"indices": [1.0]}, TypeError, "integers"),
        ({"indices": 1}, TypeError, "flat list"),
        ({"indices": np.ones((1, 1), int)}, TypeError, "flat list"),
        ({"columns": ["idz"]}, KeyError, "no column 'idz'; it has .'ids'"),
        ({"pad": {"lables": -100}}, KeyError, "no column 'lables'"),
        ({"pad": -100, "dtype": "uint8"}, ValueError, "pad=-100 does not fit uint8.* 'ids'"),
        ({"pad": 0.5}, ValueError, "pad=0.5"),
        ({"pad": None}, ValueError, "pad=None"),
        ({"side": "middle"}, ValueError, "'left' or 'right'"),
        ({"max_length": -1}, ValueError, "max_length"),
        ({"multiple_of": 0}, ValueError, "multiple_of"),
        ({"multiple_of": 2**62}, MemoryError, "cannot allocate"),
        ({"dtype": "complex64"}, TypeError, "cannot convert column 'ids'"),
        ({"dtype": "bool"}, ValueError, "'ids', row 0, has a value that does not fit bool"),
    ],
    ids=str,
)
def test_a_bad_argument_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        view_table(TOKENS).take(**{"indices": [0]} | arguments)


def test_only_lists_have_a_mask_or_can_be_packed():
    table = view_table(TOKENS)
    for name in ("label", "text"):
        with pytest.raises(TypeError, match="does not hold lists"):
            table.take([0]).mask(name)
        with pytest.raises(TypeError, match="does not hold lists"):
            table.pack([0], name)


def fits(value, name):
    """The value in that type, as NumPy rounds it; None if `take` must refuse it."""
    if "float" not in name:
        low, high = (0, 1) if name == "bool" else (np.iinfo(name).min, np.iinfo(name).max)
        return (
            value if math.isfinite(value) and value == int(value) and low <= value <= high else None
        )
    with np.errstate(all="ignore"):
        result = float(np.array(float(value)).astype(numpy_type(name)))
    if isinstance(value, float):
        return result if math.isfinite(result) or not math.isfinite(value) else None
    return result if result == value else None


@pytest.mark.parametrize("source", REAL[:13])
def test_a_value_is_converted_exactly_or_refused(source):
    edges = [
        2**bits + step for bits in (0, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63) for step in (-1, 0, 1)
    ]
    edges += [
        *(-edge for edge in edges),
        0.5,
        65519.0,
        65520.0,
        3.4e38,
        1e39,
        1e-7,
        math.inf,
        math.nan,
    ]
    held = [x for edge in edges if (x := fits(edge, source)) is not None]
    values = random_values(np.random.default_rng(0), source, 30)
    values = np.concatenate(
        [
            values,
            np.array(held, object)
            .astype(float if "float" in source else source)
            .astype(values.dtype),
        ]
    )
    for layout in (values[:, None], np.repeat(values, 2).reshape(-1, 2)[:, 0]):
        table = view_table({"x": layout})
        for dtype, (i, value) in itertools.product(REAL[:13], enumerate(values.tolist())):
            if (wanted := fits(value, dtype)) is None:
                with pytest.raises(ValueError, match=f"'x', row {i}, .* does not fit {dtype}"):
                    table.take([i], dtype=dtype)
            else:
                found = table.take([i], dtype=dtype)["x"].element(0)
                assert found == wanted or (math.isnan(found) and math.isnan(wanted)), (value, dtype)


def test_a_null_is_an_error_only_where_it_is_read():
    table = view_table(pa.table({"x": [[1, None], [2], None], "t": ["a", None, "c"]}))
    assert table.take([0, 1], "x", max_length=1)["x"].tolist() == [[1], [2]]
    for row in (0, 2):
        with pytest.raises(ValueError, match=f"column 'x', row {row}, has a null; pass fill_null="):
            table["x"][row]
    with pytest.raises(ValueError, match=r"'t', row 1, .*fill_null=0 does not fit str"):
        table.take([0, 1], fill_null=0)
    batch = table.take([0, 1, 2], fill_null={"x": 7, "t": ""})
    assert batch["x"].tolist() == [[1, 7], [2, 0], [0, 0]] and batch["t"] == ["a", "", "c"]


@pytest.mark.parametrize("kind", [pa.list_(pa.int8()), pa.string()], ids=str)
@pytest.mark.parametrize(("place", "offset"), [(3, 99), (3, 1), (2, -1), (3, 2**31 - 1)])
def test_offsets_outside_their_buffer_are_refused(kind, place, offset):
    offsets, values = np.array([0, 1, 2, 3], "i4"), pa.array([97] * 3, pa.int8())
    if kind == pa.string():
        array = pa.Array.from_buffers(kind, 3, [None, pa.py_buffer(offsets), values.buffers()[1]])
    else:
        array = pa.Array.from_buffers(kind, 3, [None, pa.py_buffer(offsets)], children=[values])
    source = pa.table({"x": array})
    offsets[place] = offset
    table = view_table(source)
    assert len(table["x"][0]) == 1
    with pytest.raises(ValueError, match="'x', row 2, is malformed: its offsets point outside"):
        table.take([0, 2])


def test_damaged_text_and_codes_are_refused():
    entries = np.array([[20, 0, 0, 90], [20, 0, 5, 0], [1, 0xFF, 0, 0]], "i4")
    buffers = [None, pa.py_buffer(entries), pa.py_buffer(bytes(100))]
    codes = pa.DictionaryArray.from_arrays(pa.array([0, 2, -1]), pa.array(["a", "b"]), safe=False)
    table = view_table({"c": codes})
    for row in (1, 2):
        with pytest.raises(ValueError, match=f"row {row}, is malformed: a code is not in its dict"):
            table.take([row])
    import nanoarrow as na

    sizes = np.array([100], "i8")
    text = na.c_array_from_buffers(pa.string_view(), 3, [*buffers, sizes], validation_level="none")
    for row, problem in enumerate(["point outside", "point outside", "not UTF-8"]):
        with pytest.raises(ValueError, match=f"row {row}, .*{problem}"):
            view_table({"t": text})["t"][row]


def test_inner_lists_must_agree_in_length():
    table = view_table(pa.table({"x": [[[1, 2]], [[3, 4], [5, 6]], [[7]]]}))
    assert table.take([0, 1])["x"].tolist() == [[[1, 2], [0, 0]], [[3, 4], [5, 6]]]
    with pytest.raises(ValueError, match="row 2, has a list whose length differs"):
        table.take([0, 2])


def test_chunks_with_their_own_dictionaries_share_one_set_of_codes():
    def chunk(words):
        return pa.DictionaryArray.from_arrays(pa.array(range(len(words)), pa.int8()), words)

    words = list(map(str, range(200)))
    table = view_table({"x": pa.chunked_array([chunk(words[:100]), chunk([*words[:99:-1], None])])})
    codes = table.take(range(200))["x"]
    assert [table["x"].categories[code] for code in codes] == words[:100] + words[:99:-1]
    with pytest.raises(ValueError, match="row 200, has a null"):
        table["x"][200]


def test_a_column_that_is_not_asked_for_may_be_of_any_type():
    odd = {
        "when": pa.array([1], pa.timestamp("s")),
        "map": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
        "nothing": pa.nulls(1),
        "union": pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])]),
    }
    source = pa.table({"s": pa.StructArray.from_arrays([pa.array([5]), odd["when"]], "ab"), **odd})
    for table in (view_table(source), view_table(Stream(source))):
        table = pickle.loads(pickle.dumps(table))
        assert table.take([0], ["s.a"])["s.a"].tolist() == [5]
        for name in ("s", *odd):
            with pytest.raises(BufferError, match=f"cannot read column '{name}.*pass columns="):
                table.take([0], [name])


def test_a_structs_name_stands_for_its_fields():
    table = view_table(pa.table({"s": [{"a": [1], "b": [2]}, {"a": [], "b": []}], "s2": [1, 2]}))
    batch = table.take([0, 1], "s", pad={"s.a": 7, "s": 9})
    assert {name: x.tolist() for name, x in batch.items()} == {"s.a": [[1], [7]], "s.b": [[2], [9]]}
    with pytest.raises(KeyError, match="is a struct"):
        table["s"]


def test_two_columns_of_one_name_are_refused():
    table = view_table(pa.table([[1], [2], [3]], names=["a", "a", "b"]))
    assert table["b"][0] == 3
    with pytest.raises(ValueError, match="2 columns are named 'a'"):
        table.take([0])


def test_a_dict_may_hold_arrays_of_any_layout_and_python_lists():
    block = np.arange(60).reshape(3, 4, 5)
    arrays = {
        "turned": block.transpose(0, 2, 1)[::-1, ::2],
        "foreign": block.astype(">i2"),
        "broadcast": np.broadcast_to(np.arange(2.0), (3, 2)),
        "complex": np.arange(3) * 1j,
        "hollow": np.zeros((3, 0)),
        "words": np.array(["a", "bc", "d"]),
    }
    others = {"lists": [[1], [2], [3]], "money": pa.array([Decimal(1)] * 3)}
    bits = view(pa.array([True, False, False, True]))[:0:-1]
    for table in (
        made := view_table(arrays | others | {"bits": bits}),
        pickle.loads(pickle.dumps(made)),
    ):
        batch = table.take([2, 0], max_length=1)
        for name, array in arrays.items():
            assert np.array_equal(np.asarray(batch[name]), array[[2, 0]])
        assert (batch["lists"].tolist(), batch["bits"].tolist()) == ([[3], [1]], [False, True])
        assert batch["money"].tolist() == [1, 1]
    assert made["turned"][1].address == arrays["turned"][1].ctypes.data
    assert made["turned"][1].tolist() == arrays["turned"][1].tolist()
    with pytest.raises(ValueError, match="row 1, has a null"):
        view_table({"x": np.ma.array([1, 2], mask=[0, 1])}).take([0, 1])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"a": [1], "b": [1, 2]}, "same number of rows"),
        ({"a": 1}, "'a' is a int with no rows"),
        (pa.array([1]), "one column"),
        ("train.parquet", "as a table"),
    ],
    ids=str,
)
def test_what_is_no_table_is_refused(source, message):
    with pytest.raises((TypeError, ValueError), match=message):
        view_table(source)


def test_other_threads_run_during_a_take():
    table, ran, taking = view_table({"x": np.zeros((1, 2**22), "u1")}), [], threading.Event()
    table.take([0])
    thread = threading.Thread(target=lambda: ran.append(taking.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that the other thread runs only if this one lets it
    try:
        thread.start()
        taking.set()
        assert any(table.take([0]) and ran for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()
