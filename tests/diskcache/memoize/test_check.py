"""`UNDERLAY_CACHE=check`."""

import asyncio
import dataclasses
import io
import pickle

import pytest

from underlay_diskcache import CacheCheckError, memoize

pytestmark = pytest.mark.filterwarnings("error")


class Report:
    def __init__(self, **fields):
        vars(self).update(fields)


@dataclasses.dataclass
class Reply:
    status: int


@pytest.fixture
def audit(monkeypatch):
    """Store one result, and check it against another. Gives the difference, or `None`."""

    def audit(stored, fresh):
        world = [fresh, stored]
        drifting = memoize(lambda: world.pop(), ignore="world")
        monkeypatch.setenv("UNDERLAY_CACHE", "check")
        drifting.clear(), drifting()
        try:
            assert drifting() is fresh
        except CacheCheckError as error:
            assert "drifting" in str(error) or "<lambda>" in str(error)
            return pickle.loads(pickle.dumps(error)).difference
        assert not world

    return audit


@pytest.mark.parametrize(
    ("stored", "fresh", "difference"),
    [
        (1, 1.0, "`result` is 1 in the cache, and 1.0 when computed"),
        ({"a": [0, 1, 2]}, {"a": [0, 5, 6]}, "`result['a'][1]` is 1 in the cache, and 5 when"),
        (Report(x=Reply(1)), Report(x=Reply(2)), "`result.x.status` is 1 in the cache, and 2"),
        ([1], [1, 2], "`result` has 1 items in the cache, and 2 when computed"),
        ({"a": 1}, {"a": 1, "b": 2}, "`result` has the key 'b' only when computed"),
        ("x" * 99 + "a", "x" * 99 + "b", "from character 89 is 'xxxxxxxxxxa' in the cache"),
        ({1}, {2}, "`result` is {1} in the cache, and {2} when computed"),
    ],
)
def test_the_first_difference_is_named(audit, stored, fresh, difference):
    assert difference in audit(stored, fresh)


def test_equal_results_pass_though_they_do_not_compare_equal(audit):
    def make():
        ring = [float("nan"), Report(a=1), iter([1])]
        ring.append(ring)
        return ring

    assert audit(make(), make()) is None


@pytest.mark.parametrize("library", ["numpy", "torch", "pandas", "pyarrow"])
def test_arrays_and_tables_are_compared_by_element(audit, library):
    module = pytest.importorskip(library)
    make, place = {
        "numpy": (lambda v: module.array([[0.0, 1.0], [2.0, v]]), "[1][1]"),
        "torch": (lambda v: module.tensor([[0.0, 1.0], [2.0, v]]), "[1][1]"),
        "pandas": (lambda v: module.DataFrame({"a": [0, 1], "b": [2.0, v]}), "['b'][1]"),
        "pyarrow": (lambda v: module.table({"a": [0, 1], "b": [2.0, v]}), "['b'][1]"),
    }[library]
    assert audit(make(float("nan")), make(float("nan"))) is None
    assert (
        audit(make(3.0), make(3.5)) == f"`result{place}` is 3.0 in the cache, and 3.5 when computed"
    )


def test_a_failed_check_leaves_the_entry_and_covers_every_kind_of_function(monkeypatch):
    world = [1]

    @memoize(ignore="world")
    async def coroutine():
        return world[0]

    @memoize(ignore="world")
    def generator():
        yield world[0]

    calls = [lambda: asyncio.run(coroutine()), lambda: list(generator())]
    monkeypatch.setenv("UNDERLAY_CACHE", "check")
    assert [call() for call in calls * 2] == [1, [1]] * 2
    world[0] = 2
    for call in calls:
        with pytest.raises(CacheCheckError, match="is 1 in the cache, and 2 when computed"):
            call()
    assert (coroutine.peek(), generator.peek()) == (1, [1])


def test_a_stream_is_read_once_and_an_unwanted_result_is_no_difference(monkeypatch):
    statuses = [429, 200]
    read = memoize(lambda upload: upload.read(1))
    ask = memoize(
        lambda: Reply(statuses.pop()), ignore="statuses", cache_if=lambda r: r.status == 200
    )
    read(io.BytesIO(b"ab")), ask()
    monkeypatch.setenv("UNDERLAY_CACHE", "check")
    upload = io.BytesIO(b"ab")
    assert (read(upload), upload.tell(), ask()) == (b"a", 1, Reply(429))
