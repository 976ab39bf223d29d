"""`each=`, with lists and NumPy arrays."""

import asyncio
import dataclasses
import sys

import numpy as np
import pyarrow as pa
import pytest

from underlay_diskcache import CacheMissError, memoize
from underlay_diskcache._libraries.registry import adapter

pytestmark = pytest.mark.filterwarnings("error")

batches = []


@pytest.fixture(autouse=True)
def _no_batches_yet():
    batches.clear()


def itemwise(compute, **options):
    @memoize(each="items", ignore="batches", **options)
    def run(items, scale=1):
        batches.append(items)
        return compute(items) * scale if scale != 1 else compute(items)

    return run


def lengths(items):
    return [len(item) for item in items]


def test_only_missing_items_are_computed_in_order_in_batches_and_once_each():
    run = itemwise(lengths, batch_size=2)
    assert run(["bb"]) == [2]
    assert run(items=["dddd", "bb", "a", "dddd", "ccc", "a"]) == [4, 2, 1, 4, 3, 1]
    assert run(iter(["a", "ccc"])) == [1, 3]
    assert batches == [["bb"], ["dddd", "a"], ["ccc"]]


def test_the_other_arguments_are_in_each_items_key():
    run = itemwise(np.array)
    assert [run([1, 2], scale).tolist() for scale in (2, 3, 2)] == [[2, 4], [3, 6], [2, 4]]
    assert len(batches) == 2


def test_an_interrupted_run_goes_on_where_it_stopped():
    @memoize(each="items", batch_size=2, ignore=("batches", "fails"))
    def run(items, fails):
        if fails in items:
            raise KeyboardInterrupt
        batches.append(items)
        return items

    with pytest.raises(KeyboardInterrupt):
        run(range(6), fails=4)
    assert run(range(6), fails=None) == list(range(6))
    assert batches == [[0, 1], [2, 3], [4, 5]]


def test_rows_of_a_list_can_be_anything():
    rows = [None, b"bytes", ("list", 1), {"a": [1]}, "text", 1.5]
    run = itemwise(lambda items: [rows[item] for item in items])
    assert run(range(6)) == run(range(6)) == rows
    assert run([1]) == [b"bytes"]
    assert len(batches) == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda items: np.array(items, "float16"),
        lambda items: np.array(items, ">i4")[:, None, None] * np.ones((2, 3), ">i4"),
        lambda items: np.asfortranarray(np.outer(items, [1, 2])),
        lambda items: np.zeros((len(items), 0)),
        lambda items: np.array(items, "datetime64[D]"),
        lambda items: np.array(["x" * item for item in items]),
        lambda items: np.array([{"n": item} for item in items]),
        lambda items: np.array([(item, 0.5) for item in items], "i4,f8"),
        lambda items: np.ma.masked_equal(items, 2),
    ],
)
def test_an_array_comes_back_whole_with_its_type(make):
    run = itemwise(make, batch_size=2)
    expected = make([3, 1, 2, 1])
    for found in (run([3, 1, 2, 1]), run([3, 1, 2, 1])):
        assert (type(found), found.dtype, found.shape) == (
            type(expected),
            expected.dtype,
            expected.shape,
        )
        assert found.tolist() == expected.tolist()
        assert found.flags.writeable
    assert len(batches) == 2


@pytest.mark.parametrize("container", [tuple, np.array, pa.array])
def test_missing_items_come_in_the_kind_of_container_that_was_given(container):
    run = itemwise(lambda items: [0] * len(items))
    run(container([1, 2])), run(container([2, 3, 1]))
    assert type(batches[1]) is type(container([3]))
    assert list(batches[1]) == list(container([3]))


def test_items_can_be_objects_whose_code_counts(monkeypatch):
    @dataclasses.dataclass
    class Text:
        body: str

        def size(self):
            return len(self.body)

    run = itemwise(lambda items: [item.size() for item in items])
    assert run([Text("a"), Text("bb"), Text("a")]) == [1, 2, 1]
    assert run([Text("bb")]) == [2]
    assert len(batches) == 1
    monkeypatch.setattr(Text, "size", lambda self: 0)
    assert run([Text("bb")]) == [0]


def test_closures_as_items_are_told_apart():
    run = itemwise(lambda items: [item() for item in items])
    assert run([(lambda held: lambda: held[0])([n]) for n in range(3)]) == [0, 1, 2]


def test_no_items_give_what_the_function_gives():
    assert itemwise(lambda items: np.zeros((len(items), 3)))([]).shape == (0, 3)


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda items: [0], "given 2 and returned 1"),
        (lambda items: (1, 2), r"not a tuple whose `\[0\]` is of type int"),
        (lambda items: (items, [0]), r"returned 1 in `\[1\]`"),
        (lambda items: {"a": 1, "b": 2}, "not a dict"),
        (lambda items: np.array(1), "not a 0-d array"),
    ],
)
def test_a_result_without_one_row_for_each_item_is_refused(compute, message, cache):
    with pytest.raises((TypeError, ValueError), match=message):
        itemwise(compute)([1, 2])
    assert len(cache) == 0


def test_rows_that_depend_on_their_batch_are_refused():
    run = itemwise(lambda items: np.zeros((len(items), max(items))), batch_size=1)
    with pytest.raises(ValueError, match=r"alike in every batch.*\(1,\) and numpy \(2,\)"):
        run([1, 2])


@pytest.mark.parametrize("items", ["one text", {"a": 1}, {1}, 3, pa.table({"a": [1]})])
def test_an_argument_that_is_not_a_list_of_items_is_refused(items):
    with pytest.raises(TypeError, match="must be a list or an array"):
        itemwise(lengths)(items)


def test_explain_key_and_forget_cover_the_items(monkeypatch):
    run = itemwise(lengths)
    run(["a", "bb"])
    assert run.explain(["bb", "a"]).hit
    assert run.explain(["a", "new"]).reasons == ["no entry for 1 of 2 items in `items`"]
    assert run.explain(["a"], scale=2).reasons == ["argument `scale` changed from 1 to 2"]
    assert run.key(["a"]) == run.key(["a"]) != run.key(["bb"])
    assert run.forget(["a"])
    monkeypatch.setenv("UNDERLAY_CACHE", "require")
    assert run(["bb"]) == [2]
    with pytest.raises(CacheMissError, match="no entry for 1 of 2"):
        run(["a", "bb"])


@pytest.mark.parametrize(("culprit", "kept"), [(0, 3), (2, 0)])
def test_rows_are_not_kept_under_a_key_that_a_batch_changed(culprit, kept, cache):
    state = []

    @memoize(each="items", batch_size=1)
    def run(items):
        state.extend(item for item in items if item == culprit)
        return [len(state)]

    with pytest.warns(RuntimeWarning, match="closure variable `state`"):
        assert run(range(4)) == [int(item >= culprit) for item in range(4)]
    assert len(cache) == kept
    state.clear()
    assert run([1, 3]) == [0, 0]


def test_rows_are_not_kept_if_the_call_changes_its_items(cache):
    with pytest.warns(RuntimeWarning, match="an item of `items` changed"):
        assert itemwise(lambda items: [item.pop() for item in items])([[1, 2]]) == [2]
    assert len(cache) == 0


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_counts_from_the_items_that_are_cached(capsys, monkeypatch, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    run = itemwise(lengths, progress=True, batch_size=1)
    run(["a"]), capsys.readouterr()
    run(["a", "bb", "ccc"])
    drawn = capsys.readouterr().err
    assert "1/3" in drawn and "3/3" in drawn
    assert ("\r" in drawn) == terminal
    run(["a"])
    assert capsys.readouterr().err == ""


def test_coroutines_and_methods_can_go_item_by_item():
    class Client:
        @memoize(each="texts", ignore="batches")
        async def ask(self, *, texts):
            batches.append(texts)
            return [text.upper() for text in texts]

    assert asyncio.run(Client().ask(texts=["a"])) == ["A"]
    assert asyncio.run(Client().ask(texts=["b", "a"])) == ["B", "A"]
    assert batches == [["a"], ["b"]]


def test_an_item_that_repeats_gets_a_row_of_its_own():
    run = itemwise(lambda items: [[item] for item in items])
    for _ in range(2):
        rows = run([1, 1])
        for row in rows:
            row.append(0)
        assert rows == [[1, 0], [1, 0]]


def test_the_type_of_a_series_counts_but_text_is_shared_with_lists():
    pd = pytest.importorskip("pandas")
    run = itemwise(lambda items: (items * 100).to_numpy())
    assert [run(pd.Series([2], dtype=dtype))[0] for dtype in ("int8", "int64")] == [-56, 200]
    codes = itemwise(lambda items: items.cat.codes.tolist())
    assert codes(pd.Series(["b"], dtype="category")) == [0]
    assert codes(pd.Series(["a", "b"], dtype="category")) == [0, 1]
    run = itemwise(lengths)
    run(["a"])
    assert run.explain(pd.Series(["a"])).hit


def test_an_array_that_the_items_share_is_hashed_once(monkeypatch):
    run, shared = memoize(lambda items: [n for n, _ in items], each="items"), np.ones(100_000)
    items = [(number, shared) for number in range(50)]
    run(items)
    library, hashed = adapter("numpy"), []
    digest = library.digest_buffers
    monkeypatch.setattr(library, "digest_buffers", lambda it: hashed.append(1) or digest(it))
    assert (run(items), hashed) == (list(range(50)), [1])


def test_the_type_of_an_arrow_column_counts():
    run = itemwise(lambda items: [str(items.type)] * len(items))
    assert [run(pa.array([1], kind)) for kind in ("int8", "int64")] == [["int8"], ["int64"]]


class Indexed:
    """Like a torch `Dataset`, it has no `__iter__`, and need not raise `IndexError`."""

    def __len__(self):
        return 3

    def __getitem__(self, position):
        return "x" * position


@pytest.mark.parametrize("items", [Indexed(), dict.fromkeys(["", "x", "xx"]).keys()])
def test_the_items_may_be_an_indexed_dataset_or_the_keys_of_a_dict(items):
    lengths = memoize(lambda texts: list(map(len, texts)), each="texts", batch_size=2)
    assert lengths(items) == lengths.peek(["", "x", "xx"]) == [0, 1, 2]
    assert list(lengths.stream(items)) == [[0, 1], [2]]


@pytest.mark.parametrize("text", ["", "plain", "größe 語", "x" * 300, "\ud800"])
def test_a_text_has_one_key_among_texts_and_among_other_items(text):
    run = itemwise(lengths)
    assert run([text]) == [len(text)]
    assert run([text, b"ab"]) == [len(text), 2]
    assert batches == [[text], [b"ab"]]


def test_arrow_views_of_text_are_items_and_rows():
    run = itemwise(lambda items: items)
    for texts in (["a", "b", "c"], ["c", "d", "a"]):
        found = run(pa.array(texts, pa.string_view()))
        assert (found.type, found.to_pylist()) == (pa.string_view(), texts)
    assert [batch.to_pylist() for batch in batches] == [["a", "b", "c"], ["d"]]
