"""Arrow, pandas and scikit-learn."""

import pytest

from .support import LARGE, round_trip

np = pytest.importorskip("numpy")
pa = pytest.importorskip("pyarrow")


def table(rows):
    texts = [f"a text that is longer than a view, number {n}" for n in range(rows)]
    columns = {
        "number": pa.array(np.arange(rows), mask=np.arange(rows) % 3 == 0),
        "text": texts,
        "view": pa.array(texts, pa.string_view()),
        "list": [[{"n": n}] for n in range(rows)],
        "label": pa.array(["a", "b"] * (rows // 2), pa.string()).dictionary_encode(),
        "tensor": pa.ExtensionArray.from_storage(
            pa.fixed_shape_tensor(pa.int8(), [1]), pa.array([[1]] * rows, pa.list_(pa.int8(), 1))
        ),
    }
    if pa.__version__.startswith("16."):  # which can neither cast nor measure views
        del columns["view"]
    return pa.table(columns, metadata={"source": "test"})


@pytest.fixture(scope="module")
def parent():
    return table(20_000)


@pytest.mark.parametrize("rows", [0, 3])
def test_a_small_arrow_slice_stores_the_slice(cache, parent, rows):
    batch = parent.to_batches()[0].slice(1001, rows)
    part = parent.slice(1001, rows)
    for value in [part, batch, *part.columns, *batch.columns]:
        back = round_trip(cache, value)
        assert (type(back), back) == (type(value), value)
        assert cache.stats().size < 8000
    assert round_trip(cache, part).schema.metadata == {b"source": b"test"}


def test_views_of_text_come_back(cache):
    views = pa.array(["a text that is longer than a view", None], pa.string_view())
    assert round_trip(cache, views).to_pylist() == views.to_pylist()


def test_a_large_table_is_read_in_place(cache, parent):
    whole = pa.concat_tables([parent, parent])
    assert whole.nbytes > LARGE
    cache["value"] = whole
    allocated = pa.total_allocated_bytes()
    back = cache["value"]
    assert pa.total_allocated_bytes() - allocated < 10_000
    cache.clear()
    assert back == whole


class Unregistered(pa.ExtensionType):
    def __init__(self):
        super().__init__(pa.int64(), "tests.unregistered")

    def __arrow_ext_serialize__(self):
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type, serialized):
        return cls()


def test_an_unregistered_extension_type_is_kept(cache):
    array = pa.ExtensionArray.from_storage(Unregistered(), pa.array([1, 2]))
    assert isinstance(round_trip(cache, array).type, Unregistered)


def test_a_dataframe_comes_back_writable_and_a_slice_stores_the_slice(cache):
    pd = pytest.importorskip("pandas")
    rows = 40_000
    frame = pd.DataFrame(
        {
            "x": np.arange(rows) / 7,
            "y": np.arange(rows) / 3,
            "text": [f"text {n}" for n in range(rows)],
            "kind": pd.Categorical(["a", "b"] * (rows // 2)),
            "count": pd.array([1, None] * (rows // 2), dtype="Int64"),
            "any": [(1,), None] * (rows // 2),
        },
        index=pd.date_range("2020", periods=rows, freq="s", tz="UTC"),
    )
    changed = round_trip(cache, frame)
    changed.iloc[0, 0] = 99
    pd.testing.assert_frame_equal(cache["value"], frame)
    pd.testing.assert_frame_equal(round_trip(cache, frame.iloc[500:503]), frame.iloc[500:503])
    assert cache.stats().size < 10_000
    grouped = frame.groupby(["kind", "count"], observed=True)["x"].sum()
    pd.testing.assert_series_equal(round_trip(cache, grouped), grouped)


def test_fitted_estimators_predict_as_before(cache):
    pytest.importorskip("sklearn")
    from sklearn import ensemble, neighbors, pipeline, svm
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts, labels = ["good film", "bad film", "good book", "bad book"], [1, 0, 1, 0]
    for estimator in [
        ensemble.RandomForestClassifier(5), svm.SVC(), neighbors.KNeighborsClassifier(1),
    ]:  # fmt: skip
        model = pipeline.make_pipeline(TfidfVectorizer(), estimator).fit(texts, labels)
        assert list(round_trip(cache, model).predict(texts)) == list(model.predict(texts))
    points = np.random.default_rng(0).random((50, 2))
    assert round_trip(cache, neighbors.KDTree(points)).query(points[7:8])[1] == 7
