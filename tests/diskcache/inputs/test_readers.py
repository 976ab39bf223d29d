"""Libraries that read files in compiled code. Each reader is given only the stem of a name."""

import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from underlay_diskcache import memoize

from .conftest import computes, follows, put

pytestmark = pytest.mark.native
need = pytest.importorskip


def table(n):
    return need("pyarrow").table({"a": [n]})


def parquet(stem, n):
    need("pyarrow.parquet").write_table(table(n), stem + ".parquet")


def csv(stem, n):
    with open(stem + ".csv", "w") as file:
        file.write(f"a\n{n}\n")


def feather(stem, n):
    need("pyarrow.feather").write_feather(table(n), stem + ".arrow", "uncompressed")


def parts(stem, n):
    os.makedirs(stem, exist_ok=True)
    parquet(f"{stem}/{n}", n)


def npy(stem, n):
    numpy = need("numpy")
    numpy.save(stem + ".npy", numpy.array([n]))


def pt(stem, n):
    torch = need("torch")
    torch.save(torch.tensor([n]), stem + ".pt")


def safetensors(stem, n):
    need("safetensors.numpy").save_file({"a": need("numpy").array([n])}, stem + ".safetensors")


def tokenizer(stem, n):
    tokenizers = need("tokenizers")
    tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": n}, "a")).save(stem + ".json")


def hdf5(stem, n):
    with need("h5py").File(stem + ".h5", "w") as file:
        file["a"] = [n]


def database(stem, n, module="sqlite3"):
    with closing(need(module).connect(f"{stem}.{module}")) as db:
        db.execute("CREATE TABLE IF NOT EXISTS t (a INT)")
        db.execute(f"INSERT INTO t VALUES ({n})")
        db.commit()


def png(stem, n):
    need("PIL.Image").new("L", (1, 1), n).save(stem + ".png")


def wav(stem, n):
    need("soundfile").write(stem + ".wav", [n / 4], 8000)


def lmdb(stem, n):
    with need("lmdb").open(stem) as db, db.begin(write=True) as transaction:
        transaction.put(b"a", bytes([n]))


def read_pandas_csv(stem):
    import pandas

    return pandas.read_csv(stem + ".csv").a.tolist()


def read_pandas_parquet(stem):
    import pandas

    return pandas.read_parquet(stem + ".parquet").a.tolist()


def read_arrow_parquet(stem):
    import pyarrow.parquet

    return pyarrow.parquet.read_table(stem + ".parquet").to_pydict()


def read_arrow_csv(stem):
    import pyarrow.csv

    return pyarrow.csv.read_csv(stem + ".csv").to_pydict()


def read_arrow_map(stem):
    import pyarrow

    return pyarrow.ipc.open_file(pyarrow.memory_map(stem + ".arrow")).read_all().to_pydict()


def read_arrow_dataset(stem):
    import pyarrow.dataset

    return pyarrow.dataset.dataset(stem).to_table().to_pydict()


def read_polars_parquet(stem):
    import polars

    return polars.read_parquet(stem + ".parquet").rows()


def read_polars_csv(stem):
    import polars

    return polars.read_csv(stem + ".csv").rows()


def read_polars_glob(stem):
    import polars

    return polars.scan_parquet(stem + "/*.parquet").collect().rows()


def read_numpy(stem):
    import numpy

    return numpy.load(stem + ".npy").tolist()


def read_numpy_map(stem):
    import numpy

    return numpy.load(stem + ".npy", mmap_mode="r").tolist()


def read_torch(stem):
    import torch

    return torch.load(stem + ".pt", weights_only=True).tolist()


def read_torch_from_file(stem):
    import torch

    return torch.from_file(stem + ".csv", size=4, dtype=torch.uint8).tolist()


def read_safetensors(stem):
    import safetensors.numpy

    return safetensors.numpy.load_file(stem + ".safetensors")["a"].tolist()


def read_tokenizers(stem):
    import tokenizers

    return tokenizers.Tokenizer.from_file(stem + ".json").get_vocab()


def read_h5py(stem):
    import h5py

    with h5py.File(stem + ".h5") as file:
        return file["a"][:].tolist()


def read_sqlite3(stem):
    with closing(sqlite3.connect(stem + ".sqlite3")) as db:
        return db.execute("SELECT * FROM t").fetchall()


def read_duckdb(stem):
    import duckdb

    with duckdb.connect(stem + ".duckdb") as db:
        return db.execute("SELECT * FROM t").fetchall()


def read_duckdb_parquet(stem):
    import duckdb

    with duckdb.connect() as db:
        return db.execute(f"SELECT * FROM '{stem}.parquet'").fetchall()


def read_cv2(stem):
    import cv2

    return cv2.imread(stem + ".png").tolist()


def read_pillow(stem):
    import PIL.Image

    with PIL.Image.open(stem + ".png") as image:
        return image.getpixel((0, 0))


def read_soundfile(stem):
    import soundfile

    return soundfile.read(stem + ".wav")[0].tolist()


def read_lmdb(stem):
    import lmdb

    with lmdb.open(stem) as db, db.begin() as transaction:
        return transaction.get(b"a")


READERS = [
    ("pandas", csv, read_pandas_csv),
    ("pandas", parquet, read_pandas_parquet),
    ("pyarrow", parquet, read_arrow_parquet),
    ("pyarrow", csv, read_arrow_csv),
    ("pyarrow", feather, read_arrow_map),
    ("pyarrow", parts, read_arrow_dataset),
    ("polars", parquet, read_polars_parquet),
    ("polars", csv, read_polars_csv),
    ("polars", parts, read_polars_glob),
    ("numpy", npy, read_numpy),
    ("numpy", npy, read_numpy_map),
    ("torch", pt, read_torch),
    ("torch", csv, read_torch_from_file),
    ("safetensors", safetensors, read_safetensors),
    ("tokenizers", tokenizer, read_tokenizers),
    ("h5py", hdf5, read_h5py),
    ("sqlite3", database, read_sqlite3),
    ("duckdb", lambda stem, n: database(stem, n, "duckdb"), read_duckdb),
    ("duckdb", parquet, read_duckdb_parquet),
    ("cv2", png, read_cv2),
    ("PIL", png, read_pillow),
    ("soundfile", wav, read_soundfile),
    ("lmdb", lmdb, read_lmdb),
]


@pytest.mark.parametrize(
    ("library", "write", "read"), READERS, ids=[r[2].__name__ for r in READERS]
)
def test_a_reader_follows_its_file(library, write, read):
    need(library)
    write("data", 1)
    function = memoize(read)
    follows(function, "data", edit=lambda: write("data", 2))
    csv("unrelated", 1)
    assert not computes(function, "data")


def test_calls_that_share_a_native_pool_keep_their_files_apart():
    polars = need("polars")
    parquet("a", 1), parquet("b", 2)
    together = threading.Barrier(2, timeout=60)

    @memoize(ignore="together")
    def read(stem):
        together.wait(), polars.read_parquet(stem + ".parquet"), together.wait()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(read, "ab"))
    assert [read.explain(s).inputs for s in "ab"] == [["file `a.parquet`"], ["file `b.parquet`"]]


def polars_sink(stem, n):
    need("polars").LazyFrame({"a": [n]}).sink_parquet(stem + ".parquet")


@pytest.mark.parametrize(
    "write", [parquet, polars_sink, npy, pt, safetensors, tokenizer, hdf5, wav]
)
def test_what_a_library_writes_must_still_be_there(write):
    write("warm", 1)
    [name] = [each.replace("warm", "out") for each in os.listdir()]
    export = memoize(lambda n: write("out", n), ignore="write")
    for n in (1, 2, 1):
        assert computes(export, n) and not computes(export, n)
    os.remove(name)
    assert computes(export, 1) and os.path.exists(name)


def lazy_polars(write):
    write and parquet("data", write)
    return need("polars").scan_parquet("data.parquet"), lambda x: x.collect().rows()


def lazy_arrow(write):
    write and parquet("data", write)
    return need("pyarrow.dataset").dataset("data.parquet"), lambda x: x.to_table().to_pydict()


def lazy_datasets(write):
    write and csv("data", write)
    rows = need("datasets").load_dataset("csv", data_files="data.csv", streaming=True)["train"]
    return rows, lambda x: list(x)


def lazy_xarray(write):
    xarray = need("xarray")
    need("scipy")
    if write:
        xarray.Dataset({"a": ("x", [float(write)])}).to_netcdf("new.nc", engine="scipy")
        os.replace("new.nc", "data.nc")
    return xarray.open_dataset("data.nc", engine="scipy"), lambda x: x.a.values.tolist()


@pytest.mark.parametrize("make", [lazy_polars, lazy_arrow, lazy_datasets, lazy_xarray])
def test_a_lazy_object_is_stored_and_follows_its_file(make):
    lazy, read = make(1)
    function = memoize(read)
    first = function(lazy)
    assert not computes(function, make(None)[0])
    assert function(make(2)[0]) == read(make(None)[0]) != first
    assert not computes(function, make(None)[0])


def polars_glob(folder):
    return need("polars").read_csv(f"{folder}/*.csv").rows()


def duckdb_glob(_):
    return need("duckdb").connect().sql("SELECT * FROM 'd/*.csv' ORDER BY a").fetchall()


def fsspec_glob(_):
    return need("fsspec").filesystem("file").cat("d/*.csv")


@pytest.mark.parametrize("read", [polars_glob, duckdb_glob, fsspec_glob])
def test_a_librarys_glob_counts_only_the_names_that_match(read):
    os.mkdir("d"), csv("d/1", 1)
    function, argument = memoize(read, ignore="need"), "d" * (read is polars_glob)
    follows(function, argument, edit=lambda: csv("d/2", 2))
    put("d/notes.md")
    assert not computes(function, argument)


def test_a_folder_that_a_library_also_lists_counts_whole():
    local = need("fsspec").filesystem("file")
    os.mkdir("d"), csv("d/1", 1)
    both = memoize(lambda: (local.cat("d/*.csv"), sorted(local.ls("d"))), ignore="local")
    follows(both, edit=lambda: put("d/notes.md"))
