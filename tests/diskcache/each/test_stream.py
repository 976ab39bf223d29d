import asyncio
import itertools
import tracemalloc

import numpy as np
import pytest

from underlay_diskcache import CacheMissError, caching_disabled, memoize
from underlay_diskcache._memoize.each import schedule

pytestmark = pytest.mark.filterwarnings("error")


def doubler(batches, **options):
    @memoize(each="items", batch_size=3, ignore="batches", **options)
    def double(items):
        if "bad" in list(items):
            raise ValueError("cannot double")
        batches.append(list(items))
        return [item * 2 for item in items]

    return double


@pytest.mark.parametrize("workers", [None, 3])
@pytest.mark.parametrize("container", [iter, tuple, np.array])
def test_results_come_a_batch_at_a_time_in_order_and_share_rows_with_calls(workers, container):
    double = doubler(batches := [], workers=workers)
    double(container([1, 3, 4, 5]))
    batches.clear()
    assert list(double.stream(container(range(8)))) == [[0, 2, 4], [6, 8, 10], [12, 14]]
    assert sorted(batches) == [[0, 2], [6, 7]]
    assert double.explain(container(range(8))).hit
    assert list(double.stream([])) == []


@pytest.mark.parametrize(("workers", "most"), [(None, 3), (2, 15)])
def test_items_are_read_only_a_little_ahead_and_leaving_early_loses_nothing(workers, most):
    double, source = doubler(batches := [], workers=workers), itertools.count()
    results = double.stream(source)
    assert next(results) == [0, 2, 4]
    results.close()
    assert next(source) <= most
    assert double.explain(list(itertools.chain(*batches))).hit


def test_memory_does_not_grow_with_the_stream():
    embed = memoize(lambda items: np.ones((len(items), 64)), each="items", batch_size=250)
    list(embed.stream(range(250)))
    for _ in ("computed", "stored"):
        tracemalloc.start()
        try:
            assert sum(map(len, embed.stream(range(20_000)))) == 20_000
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < 20_000 * 64 * 8 / 3
    assert embed.cache_info().misses == 20_000


@pytest.mark.parametrize("workers", [None, 3])
def test_the_results_before_a_failure_come_first(workers):
    def broken():
        yield from "abcd"
        raise OSError("the file ends early")

    double = doubler([], workers=workers)
    for items, error in [([*"abcd", "bad"], "at 3 to 4"), (broken(), "ends early")]:
        results = double.stream(items)
        assert next(results) == ["aa", "bb", "cc"]
        with pytest.raises((ValueError, OSError), match=error):
            next(results)


def test_a_change_between_batches_gives_a_new_key():
    scale = [1]
    run = memoize(lambda items: [item * scale[0] for item in items], each="items", batch_size=1)
    run([1, 2, 3])
    found = []
    for rows in run.stream([1, 2, 3]):
        found += rows
        scale[0] += 1
    assert found == [1, 4, 9]
    scale[0] = 2
    assert run.peek([2]) == [4]


def test_rows_under_a_slow_key_that_changed_unseen_are_taken_back(monkeypatch):
    monkeypatch.setattr(schedule.Stream, "_is_due", lambda self: False)
    scale = [1]
    run = memoize(lambda items: [item * scale[0] for item in items], each="items", batch_size=1)
    with pytest.warns(RuntimeWarning, match="`scale`"):
        for _ in run.stream([1, 2, 3]):
            scale[0] += 1
    scale[0] = 1
    assert run([1, 2, 3]) == [1, 2, 3]


def test_a_coroutine_function_streams_from_either_kind_of_iterable():
    @memoize(each="items", batch_size=2, workers=2)
    async def double(items):
        await asyncio.sleep(0.01 * (items[0] == 0))
        return [item * 2 for item in items]

    async def arriving():
        for item in range(5):
            yield item

    async def collect(items):
        return [rows async for rows in double.stream(items)]

    assert (
        asyncio.run(collect(arriving())) == asyncio.run(collect(range(5))) == [[0, 2], [4, 6], [8]]
    )
    assert double.cache_info().misses == 5


def test_a_stream_obeys_the_mode(cache, monkeypatch):
    double = doubler([])
    with caching_disabled():
        assert list(double.stream([1, 1, 2, 3])) == [[2, 2, 4], [6]]
    assert len(cache) == 0
    monkeypatch.setenv("UNDERLAY_CACHE", "require")
    with pytest.raises(CacheMissError):
        list(double.stream([1]))


def test_progress_goes_on_through_a_stream(capsys):
    list(doubler([], progress=True).stream(range(7)))
    assert "7/7" in capsys.readouterr().err


def test_progress_needs_no_length():
    class Loader:  # As a `DataLoader` of an `IterableDataset` is.
        def __iter__(self):
            return iter(range(4))

        def __len__(self):
            raise TypeError("its dataset has no len()")

    assert list(doubler([], progress=True).stream(Loader())) == [[0, 2, 4], [6]]
