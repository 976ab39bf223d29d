"""Tables from other libraries and from files, and their way to a DataLoader's workers."""

import os
import pickle
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import run_python, write
from underlay_bufferview import summarize, view, view_table

ROWS = [list(range(i % 7 + 1)) for i in range(40)]
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc/self/maps")


def unpadded(batch, name):
    return [row[:n] for row, n in zip(batch[name].tolist(), batch.lengths(name), strict=True)]


def mapped(path, table):
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=len(table) // 4)
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def test_parquet_row_groups_and_their_dictionaries_come_in(tmp_path):
    kinds = ["cat"] * 20 + ["dog", "cat"] * 10
    pq.write_table(pa.table({"ids": ROWS, "kind": kinds}), tmp_path / "t", row_group_size=10)
    source = pq.read_table(tmp_path / "t", read_dictionary=["kind"])
    for each in (source, source.to_reader(), source.combine_chunks().to_batches()[0]):
        table = view_table(each)
        batch = table.take(range(40))
        assert unpadded(batch, "ids") == ROWS
        assert [table["kind"].categories[code] for code in batch["kind"]] == kinds


def test_a_polars_frame_is_read_in_its_own_chunks():
    pl = pytest.importorskip("polars")
    texts = [f"{'long ' * (i % 5)}{i}" for i in range(40)]
    frame = pl.DataFrame(
        {"ids": ROWS, "x": range(40), "text": texts, "pair": [[i, -i] for i in range(40)]},
        schema_overrides={"pair": pl.Array(pl.Int8, 2)},
    ).with_columns(
        kind=pl.col("text").cast(pl.Categorical),
        s=pl.struct("x", "ids"),
        objects=pl.Series([object()] * 40, dtype=pl.Object),
    )
    frame = pl.concat([frame[25:], frame[3:25]], rechunk=False)
    table, order = view_table(frame), [*range(25, 40), *range(3, 25)]
    batch = table.take(range(37), ["ids", "text", "pair", "kind", "s"])
    assert unpadded(batch, "ids") == unpadded(batch, "s.ids") == [ROWS[i] for i in order]
    assert batch["pair"].tolist() == [[i, -i] for i in order] and batch["s.x"].tolist() == order
    assert batch["text"] == [table["kind"].categories[code] for code in batch["kind"]]
    assert batch["text"] == [texts[i] for i in order] and frame["x"].n_chunks() == 2
    assert table["ids"][0].address == view(frame["ids"][0]).address
    with pytest.raises(BufferError, match="cannot read column 'objects'"):
        table.take([0], "objects")


def test_a_pandas_frame_is_read_by_position():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(
        {
            "ids": [np.array(row) for row in ROWS[:3]],
            "x": [1.5, None, 3],
            "n": pd.array([1, None, 3], "Int8"),
            "kind": pd.Categorical(["b", "a", "b"]),
            "text": ["p", "q", "r"],
            "mixed": [1, "a", object()],
            7: [4, 5, 6],
        },
        index=[9, 0, 4],
    )
    table = view_table(frame)
    batch = table.take([2, 0], [name for name in table.columns if name != "mixed"])
    assert unpadded(batch, "ids") == [ROWS[2], ROWS[0]] and batch["text"] == ["r", "p"]
    assert [batch[name].tolist() for name in ("x", "kind", "7")] == [[3, 1.5], [1, 1], [6, 4]]
    for name in "xn":
        with pytest.raises(ValueError, match="row 1, has a null"):
            table.take([1], name)
    with pytest.raises(BufferError, match="cannot read column 'mixed'"):
        table.take([0])
    with pytest.raises(TypeError, match="view_table"):
        view(frame)


def test_a_series_is_viewed_where_it_lies():
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    values = np.array([1.0, 3.0, np.nan])
    for series in (pd.Series(values, copy=False), pl.Series(values)):
        assert view(series).address == values.ctypes.data
        assert (summarize(series).mean, summarize(series).nan) == (2, 1)
    assert view(pd.Series([1, 2], dtype="Int8")).tolist() == [1, 2]
    for series in (pd.Series([1, None], dtype="Int8"), pl.Series([1, None])):
        with pytest.raises(BufferError, match="nulls"):
            view(series)
    joined = pl.concat([pl.Series([1]), pl.Series([2])], rechunk=False)
    with pytest.raises(BufferError, match="2 chunks; pass copy=None"):
        view(joined)
    assert view(joined, copy=None).tolist() == [1, 2]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    datasets = pytest.importorskip("datasets")
    features = {
        "ids": datasets.Sequence(datasets.Value("int32")),
        "label": datasets.ClassLabel(num_classes=40),
        "grid": datasets.Array2D((3, 2), "int8"),
        "frames": datasets.Array2D((None, 1), "int8"),
    }
    columns = {
        "ids": ROWS,
        "label": range(40),
        "grid": [[[i, 0]] * 3 for i in range(40)],
        "frames": [[[value] for value in row] for row in ROWS],
    }
    folder = tmp_path_factory.mktemp("dataset")
    datasets.Dataset.from_dict(columns, datasets.Features(features)).save_to_disk(folder)
    return datasets.load_from_disk(folder)


def test_a_shuffled_or_filtered_dataset_gives_its_own_rows_in_its_order(stored):
    shuffled = stored.shuffle(seed=0)
    for dataset in (
        stored,
        shuffled,
        shuffled.filter(lambda row: row["label"] % 3),
        stored.select(range(5, 9)),
    ):
        for table in (view_table(dataset), pickle.loads(pickle.dumps(view_table(dataset)))):
            batch, wanted = table.take(range(len(table)), max_length=2), dataset[:]
            assert batch["label"].tolist() == wanted["label"] == list(table["label"])
            assert batch["grid"].tolist() == wanted["grid"]
            assert table["ids"][-1].tolist() == wanted["ids"][-1]
            for name in ("ids", "frames"):
                assert unpadded(batch, name) == [row[:2] for row in wanted[name]]
            with pytest.raises(IndexError, match=f"{len(dataset)} rows"):
                table.take([len(dataset)])


def test_a_datasets_format_chooses_columns_and_its_transform_is_refused(stored):
    assert view_table(stored.with_format("numpy", ["label"])).columns == ["label"]
    with pytest.raises(TypeError, match="transform"):
        view_table(stored.with_transform(dict))
    with pytest.raises(TypeError, match=r"x\['train'\]"):
        view_table({"train": stored})


def test_a_dataset_without_the_private_indices_is_asked_for_its_rows(stored):
    class Renamed(type(stored)):
        def __getattribute__(self, name):
            caller = sys._getframe(1).f_globals["__name__"]
            if name == "_indices" and caller.startswith("underlay"):
                raise AttributeError(name)
            return super().__getattribute__(name)

    dataset = stored.shuffle(seed=1)
    dataset.__class__ = Renamed
    assert list(view_table(dataset)["label"]) == dataset[:]["label"]


@linux
def test_a_mapped_file_is_neither_copied_nor_pickled(tmp_path):
    big = np.arange(400_000).reshape(400, -1)
    source = mapped(tmp_path / "a file", pa.table({"ids": list(big), "text": ["x" * 999] * 400}))
    np.save(tmp_path / "big.npy", big)
    before = pa.total_allocated_bytes()
    for table in (
        view_table(source[1:]),
        view_table({"ids": np.load(tmp_path / "big.npy", "r")[1:]}),
    ):
        pickled = pickle.dumps(table)
        assert len(pickled) < 10_000 and pa.total_allocated_bytes() - before < 50_000
        assert np.array_equal(pickle.loads(pickled).take([398, 0]).numpy()["ids"], big[[399, 1]])
    os.utime(tmp_path / "big.npy", (0, 0))
    with pytest.raises(BufferError, match=r"big\.npy has changed"):
        pickle.loads(pickled)


@linux
def test_a_mapped_file_may_be_larger_than_memory(tmp_path):
    size = 2 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with open(tmp_path / "sparse", "wb") as file:
        file.seek(size - 2)
        file.write(b"\7\6")
    data = pa.memory_map(str(tmp_path / "sparse")).read_buffer()
    values = pa.Array.from_buffers(pa.uint8(), size, [None, data])
    source = pa.table({"x": pa.LargeListArray.from_arrays([0, size - 3, size], values)})
    table = pickle.loads(pickle.dumps(view_table(source)))
    assert table.take([1, 0], max_length=4)["x"].tolist() == [[0, 7, 6, 0], [0, 0, 0, 0]]
    assert len(table["x"][0]) == size - 3
    (tmp_path / "sparse").unlink()


@linux
def test_memory_that_its_file_no_longer_shows_is_copied(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros(4))
    edited, deleted = (
        np.load(tmp_path / "a.npy", "c"),
        mapped(tmp_path / "b", pa.table({"x": [1] * 4})),
    )
    edited[:] = 1
    (tmp_path / "b").unlink()
    mapped(tmp_path / "b", pa.table({"x": [2] * 4}))
    for source in ({"x": edited}, deleted):
        assert list(pickle.loads(pickle.dumps(view_table(source)))["x"]) == [1] * 4


def test_slices_of_one_buffer_are_pickled_once():
    whole = pa.array(np.arange(10_000))
    table = view_table({"x": pa.chunked_array([whole[i : i + 100] for i in range(0, 10_000, 100)])})
    assert len(pickle.dumps(table)) < 1.2 * whole.nbytes


def test_a_dataset_takes_the_arguments_of_take_and_adds_masks():
    torch = pytest.importorskip("torch")
    table = view_table({"ids": [[1, 2, 3], [4]], "mask": [None, None], "w": torch.tensor([0.5, 1])})
    dataset = table.dataset(
        pad=9, side="left", max_length=2, masks={"mask": "ids"}, dtype={"mask": torch.int8}
    )
    batch = dataset.__getitems__([1, 0])
    assert {name: x.tolist() for name, x in batch.items()} == {
        "ids": [[9, 4], [1, 2]], "w": [1, 0.5], "mask": [[0, 1], [1, 1]],
    }  # fmt: skip
    assert batch["mask"].dtype == torch.int8 and len(dataset) == 2
    assert dataset[1]["ids"].tolist() == [4] and dataset[::-1]["ids"].equal(batch["ids"])
    assert dataset[torch.tensor([1, 0])]["ids"].equal(batch["ids"])
    for bad in ({"masks": {"m": "w"}}, {"masks": {"m": "idz"}}, {"pad": 0.5}):
        with pytest.raises((KeyError, TypeError, ValueError)):
            table.dataset(["ids", "w"], **bad)


def test_a_tensor_whose_memory_has_moved_is_not_read():
    tensor = pytest.importorskip("torch").ones(3, 2)
    table = view_table({"x": tensor})
    row = table["x"][0]
    tensor.share_memory_()
    for read in (row.tolist, lambda: table.take([0]), lambda: pickle.dumps(table)):
        with pytest.raises(BufferError, match="has moved"):
            read()


@linux
def test_forked_and_spawned_workers_read_the_mapped_file(tmp_path):
    pytest.importorskip("torch")
    mapped(tmp_path / "t.arrow", pa.table({"ids": ROWS, "row": range(40), "text": ["é"] * 40}))
    program = """
        import torch, pyarrow as pa
        from underlay_bufferview import view_table

        def check_mapped(_):
            address = torch.utils.data.get_worker_info().dataset._table["ids"][9].address
            for line in open("/proc/self/maps"):
                start, end = (int(x, 16) for x in line.split()[0].split("-"))
                assert not start <= address < end or line.endswith("t.arrow\\n")

        if __name__ == "__main__":
            table = view_table(pa.ipc.open_file(pa.memory_map("t.arrow")).read_all())
            dataset = table.dataset(pad=-1, masks={"attention_mask": "ids"})
            for context, workers in ("fork", 2), ("spawn", 1):
                seen = []
                for batch in torch.utils.data.DataLoader(
                    dataset, batch_size=16, shuffle=True, num_workers=workers, collate_fn=dict,
                    multiprocessing_context=context, worker_init_fn=check_mapped,
                ):
                    assert batch["attention_mask"].equal(batch["ids"] >= 0)
                    assert batch["attention_mask"].sum(1).equal(batch["row"] % 7 + 1)
                    assert batch["text"] == ["é"] * len(batch["row"])
                    seen += batch["row"].tolist()
                assert sorted(seen) == list(range(40)) != seen
    """
    run_python(write(tmp_path / "train.py", program), cwd=tmp_path)


def test_rows_may_be_tensors_or_arrays_of_any_shape():
    torch, pd = pytest.importorskip("torch"), pytest.importorskip("pandas")
    rows = {
        "ids": [torch.tensor([1, 2], dtype=torch.int32), torch.tensor([3], dtype=torch.int32)],
        "label": [torch.tensor(0), torch.tensor(1)],
        "frames": [np.ones((2, 2), "float32"), np.full((1, 2), 2, "float32")],
    }
    for source in (
        rows,
        pd.DataFrame({name: pd.Series(v, dtype=object) for name, v in rows.items()}),
    ):
        batch = view_table(source).take([1, 0])
        assert {name: (v.dtype, v.tolist()) for name, v in batch.items()} == {
            "ids": ("int32", [[3, 0], [1, 2]]),
            "label": ("int64", [1, 0]),
            "frames": ("float32", [[[2, 2], [0, 0]], [[1, 1], [1, 1]]]),
        }


def test_a_dict_within_a_dict_is_a_struct():
    table = view_table({"obs": {"x": np.arange(3), "y": [4, 5, 6]}, "reward": np.ones(3)})
    assert (len(table), table.columns) == (3, ["obs.x", "obs.y", "reward"])
    assert [v.tolist() for v in table.take([2], "obs").values()] == [[2], [6]]


def test_a_column_of_a_dataset_is_a_column():
    dataset = pytest.importorskip("datasets").Dataset.from_dict({"ids": [[1], [2, 3]]})
    table = view_table({"ids": dataset.select([1, 0])["ids"]})
    assert table.take([0, 1])["ids"].tolist() == [[2, 3], [1, 0]]


def test_one_pad_for_the_tokens_and_their_mask_is_warned_of():
    table = view_table({"input_ids": [[5, 6], [7]], "attention_mask": [[1, 1], [1]]})
    with pytest.warns(UserWarning, match="also fills the column 'attention_mask'") as caught:
        table.take([0, 1], pad=2)
        table.dataset(pad=2)
        table.dataset(pad=2, masks={"attention_mask": "input_ids"})
        batch = table.take([0, 1], pad={"input_ids": 2})
    assert [each.filename for each in caught] == [__file__] * 2
    assert batch["attention_mask"].tolist() == [[1, 1], [1, 0]]
