"""Plain data and Python objects."""

import collections
import dataclasses
import datetime
import decimal
import enum
import pathlib
import pickle
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from underlay_diskcache import Cache, StoreError

from .support import as_stranger, round_trip

ATOMS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.binary()
    | st.text(st.characters()) | st.complex_numbers(allow_nan=False)
)  # fmt: skip
HASHABLE = st.recursive(
    ATOMS, lambda inner: st.tuples(inner, inner) | st.frozensets(inner), max_leaves=5
)
PLAIN_DATA = st.recursive(
    HASHABLE | st.sets(HASHABLE) | st.binary().map(bytearray),
    lambda inner: (
        st.lists(inner)
        | st.lists(inner).map(tuple)
        | st.dictionaries(HASHABLE, inner)
        | st.dictionaries(HASHABLE, inner).map(collections.OrderedDict)
    ),
    max_leaves=12,
)


def typed(value):
    if isinstance(value, dict):
        return type(value), [typed(item) for item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [typed(item) for item in value]
    return type(value), value


@given(PLAIN_DATA)
def test_plain_data_comes_back_to_anyone(cache, value):
    assert typed(round_trip(cache, value)) == typed(value)
    assert typed(as_stranger(cache)["value"]) == typed(value)


def test_long_plain_data_comes_back_to_anyone(cache):
    words = [f"word {number}" for number in range(70_000)]
    value = [words, words[::-1], 2**5000, "x" * 70_000, bytes(70_000), bytearray(70_000), 40_000]
    assert round_trip(cache, value) == as_stranger(cache)["value"] == value


def test_shared_and_cyclic_containers_keep_their_shape(cache):
    shared = [1]
    loop = (shared, shared, {}, 0)
    loop[2]["loop"] = loop
    cache["value"] = loop
    for back in (cache["value"], as_stranger(cache)["value"]):
        assert back[0] is back[1]
        assert back[2]["loop"] is back


def test_changing_a_hit_does_not_change_the_next(cache):
    round_trip(cache, [1]).append(2)
    assert cache["value"] == [1]


@dataclasses.dataclass(frozen=True, slots=True)
class Result:
    score: float
    tags: list


class Colour(enum.Enum):
    RED = 1


Pair = collections.namedtuple("Pair", "left right")


@pytest.mark.parametrize(
    "value",
    [
        Result(0.5, ["a"]), Colour.RED, Pair(1, 2), collections.Counter("aab"), range(3), len,
        Result, datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC), decimal.Decimal("1.1"),
        pathlib.Path("a"), collections.defaultdict(list, a=[1]),
    ],
    ids=lambda value: type(value).__name__,
)  # fmt: skip
def test_an_object_comes_back_to_its_writer_alone(cache, value):
    back = round_trip(cache, value)
    assert (type(back), back) == (type(value), value)
    stranger = as_stranger(cache)
    assert (stranger.get("value", "miss"), "value" in stranger) == ("miss", False)
    assert (stranger.verify(), cache["value"]) == ([], value)


class Buffered:
    def __reduce_ex__(self, protocol):
        return bytes, (pickle.PickleBuffer(bytearray(b"content")),)


def test_another_librarys_buffer_comes_back(cache):
    assert round_trip(cache, [Buffered()]) == [b"content"]


def test_an_object_whose_class_has_gone_is_a_miss_until_it_is_back(cache, monkeypatch):
    cache["value"] = Result(0.5, [])
    with monkeypatch.context() as patch:
        patch.delattr(sys.modules[__name__], "Result")
        assert cache.get("value") is None
    assert cache["value"] == Result(0.5, [])


def test_a_value_nested_too_deeply_is_refused(cache):
    value = []
    for _ in range(100_000):
        value = [value]
    with pytest.raises(StoreError, match="recursion"):
        cache["value"] = value


def test_with_nowhere_to_keep_a_secret_plain_data_still_works(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "file"))
    cache = Cache(tmp_path / "cache")
    assert round_trip(cache, {"a": [1]}) == {"a": [1]}
    with pytest.raises(StoreError, match="set UNDERLAY_CACHE_SECRET"):
        cache["value"] = Colour.RED


@pytest.mark.parametrize("value", [None, True, 0, 255, 256, 65536, -1, 2**31, 0.5, -0.0, 1e300])
def test_a_number_comes_back_exactly_under_any_secret(cache, value, monkeypatch):
    cache["key"] = value
    monkeypatch.setenv("UNDERLAY_CACHE_SECRET", "the secret of someone else")
    with Cache(cache.directory) as theirs:
        assert repr(cache["key"]) == repr(theirs["key"]) == repr(value)
