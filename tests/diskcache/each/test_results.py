"""What a batch may return, and what items may come in."""

import dataclasses
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from underlay_diskcache import memoize

pytestmark = pytest.mark.filterwarnings("error")

Pair = namedtuple("Pair", "left right")
ITEMS = [5, 1, 4, 1, 0, 3, 2]


@dataclasses.dataclass(frozen=True, slots=True)
class Scores:
    values: np.ndarray
    names: list
    extra: object = None


def outcomes(function, items=ITEMS, **options):
    """The results from some stored rows and some computed, and then from stored rows alone."""
    run = memoize(lambda items, compute: compute(items), each="items", batch_size=2, **options)
    run(items[1:3], function)
    mixed = run(items, function)
    assert run.explain(items, function).hit
    return mixed, run(items, function)


@pytest.mark.parametrize(
    "function",
    [
        lambda items: {"ids": np.array(items), "words": [f"w{n}" for n in items], "none": None},
        lambda items: (np.outer(items, [1.0, 2.0]), list(items)),
        lambda items: Pair(np.array(items), {"deep": (np.array(items, "i1"),)}),
        lambda items: Scores(np.array(items), list(map(str, items))),
        lambda items: SimpleNamespace(ids=np.array(items)),
        lambda items: np.array([n if n else 0.5 for n in items]),
    ],
)
def test_columns_come_back_in_the_same_kind_of_container(function):
    assert list(map(repr, outcomes(function))) == [repr(function(ITEMS))] * 2


@pytest.mark.parametrize(
    "function",
    [
        lambda items: pa.table({"n": items, "word": [f"w{n}" if n > 3 else None for n in items]}),
        lambda items: pa.record_batch([pa.array(items)], names=["n"]),
        lambda items: pa.array([[n] * n for n in items]),
        lambda items: pa.chunked_array([items]),
    ],
)
def test_arrow_tables_and_arrays_come_back_as_such(function):
    expected = function(ITEMS)
    for found in outcomes(function):
        assert type(found) is type(expected) and found.equals(expected)


def test_an_arrow_column_can_be_the_items():
    column = pa.chunked_array([["a", None], ["ccc", "a", "bb"]])
    for found in outcomes(lambda items: items.is_valid(), column):
        assert found.equals(column.is_valid())


def test_a_frame_comes_back_with_the_index_that_the_function_would_give():
    pd = pytest.importorskip("pandas")
    functions = [
        lambda items: pd.DataFrame({"n": list(items), "word": [f"w{n}" for n in items]}),
        lambda items: pd.DataFrame({"n": items * 2}),
        lambda items: pd.DataFrame({"n": 1}, index=[f"w{n}" for n in items]),
        lambda items: pd.DataFrame({"id": list(items), "n": 1}).set_index("id"),
        lambda items: pd.DataFrame({"kind": pd.Categorical(items % 3)}),
        lambda items: pd.DataFrame({"maybe": [n if n > 3 else np.nan for n in items]}),
        lambda items: (items * 2).to_frame().reset_index(drop=True),
    ]
    for function in functions:
        for index in (None, list("abcdefg")):
            items = pd.Series([0, 1, 4, 1, 5, 3, 2], index, name="n")
            for found in outcomes(function, items):
                pd.testing.assert_frame_equal(found, function(items))
    for found in outcomes(lambda items: items + 1, items):
        pd.testing.assert_series_equal(found, items + 1)


def test_polars_frames_and_series_come_back_as_such():
    pl = pytest.importorskip("polars")
    items = pl.Series(ITEMS)
    for function in (lambda items: pl.Series(items) * 2, lambda items: pl.DataFrame({"n": items})):
        assert all(found.equals(function(items)) for found in outcomes(function, items))


def test_the_name_of_a_series_is_in_the_key():
    pd = pytest.importorskip("pandas")
    run = memoize(lambda items: [items.name] * len(items), each="items")
    assert [run(pd.Series(["a"], name=name)) for name in "xy"] == [["x"], ["y"]]


def test_a_vectorizers_sparse_rows_come_back_as_one_matrix():
    text = pytest.importorskip("sklearn.feature_extraction.text")
    texts = ["a cat", "the dog", "cat and dog", "a cat", "bird"]
    vectorizer = text.HashingVectorizer(n_features=16)
    expected = vectorizer.transform(texts)
    for found in outcomes(lambda items: vectorizer.transform(items), texts):
        assert type(found) is type(expected) and (found != expected).nnz == 0


@pytest.mark.filterwarnings("default")
def test_a_datasets_column_goes_in_and_a_tokenizers_and_a_models_outputs_come_out(tmp_path):
    torch, transformers, datasets = map(pytest.importorskip, ["torch", "transformers", "datasets"])
    from tools.bench.key_table import tiny

    model = transformers.AutoModel.from_pretrained(tiny.save(str(tmp_path)))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    column = datasets.Dataset.from_dict({"text": ["a cat", "cats sat", "a cat", "sat", "a"]})[
        "text"
    ]

    def tokenize(texts):
        return tokenizer(list(texts), padding="max_length", max_length=8, return_tensors="pt")

    def forward(texts):
        return model(**tokenize(texts), output_hidden_states=True)

    with torch.no_grad():
        for function in (forward, tokenize):
            expected = function(column)
            for found in outcomes(function, column):
                assert type(found) is type(expected)
                torch.testing.assert_close(dict(found), dict(expected))
        assert found.word_ids(3) == expected.word_ids(3) != expected.word_ids(1)
        output = outcomes(forward, column)[1]
    assert output.pooler_output is output["pooler_output"] is output[1]


def test_torchs_own_tuples_keep_their_names():
    torch = pytest.importorskip("torch")
    for found in outcomes(lambda items: torch.tensor([[n, 2] for n in items]).max(dim=1)):
        assert found.indices.tolist() == [0, 1, 0, 1, 1, 0, 0]


def test_a_value_of_the_whole_batch_is_refused_by_name():
    with pytest.raises(TypeError, match=r"dict whose `\['loss'\]` is of type float"):
        outcomes(lambda items: {"rows": list(items), "loss": 0.5})


def test_batches_with_other_columns_are_refused():
    with pytest.raises(ValueError, match=r"alike in every batch.*\['c1'\] list"):
        outcomes(lambda items: {f"c{items[0]}": list(items)})


def test_a_function_may_use_its_buffer_again():
    @memoize(each="items", batch_size=2, ignore="buffer")
    def run(items, buffer):
        buffer[:] = items
        return buffer

    for buffer in (np.zeros(2, int), np.zeros(2, "U1")):
        items = [1, 2, 3, 4] if buffer.dtype.kind == "i" else list("abcd")
        assert np.concatenate(list(run.stream(items, buffer))).tolist() == items
        run.clear()
        assert run(items, buffer).tolist() == items


@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        (lambda items: [429 if n % 2 else 200 for n in items], lambda status: status != 429),
        (lambda items: np.outer(items, [1, 1]), lambda row: row[1] % 2 == 0),
        (lambda items: {"odd": np.array(items) % 2}, lambda row: not row["odd"]),
        (lambda items: pa.table({"n": items}), lambda row: row["n"] % 2 == 0),
        (lambda items: [OSError(n) if n % 2 else n for n in items], None),
        (
            lambda items: (
                list(items),
                np.array([OSError() if n % 2 else n for n in items], object),
            ),
            None,
        ),
    ],
)
def test_unwanted_rows_and_exceptions_are_returned_and_not_stored(function, wanted):
    run = memoize(lambda items: function(items), each="items", batch_size=3, cache_if=wanted)
    assert str(run(ITEMS)) == str(function(ITEMS))
    assert [n for n in range(6) if run.explain([n]).hit] == [0, 2, 4]
