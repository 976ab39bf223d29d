"""The digests of values."""

import array
import collections
import contextvars
import copy
import dataclasses
import datetime
import decimal
import enum
import fractions
import io
import json
import logging
import operator
import os
import pathlib
import pickle
import random
import re
import socket
import struct
import sys
import threading
import types
import typing
import uuid
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tqdm import tqdm

from underlay_diskcache import memoize
from underlay_diskcache._keys import digest_of


@memoize
def takes(value):
    return None


class Text(str):
    pass


class Numbers(list):
    pass


class Slotted:
    __slots__ = ("x", "y")

    def __init__(self, x):
        self.x = x


class Opaque:
    def __init__(self, x):
        self.x = x

    def __repr__(self):
        return "Opaque"

    def __reduce__(self):
        return Opaque, (0,)


class Box(typing.Generic[typing.TypeVar("T")]):
    def __init__(self, x):
        self.x = x


def labelled(value, label):
    value.label = label
    return value


def variable(n):
    made = contextvars.ContextVar("variable")
    made.set(n)
    return made


def run_in_library(n):
    made = {}
    exec(f"def escape(pattern): return {n}", vars(re), made)
    return made["escape"]


def borrowing(n):
    class Borrows(tuple):
        __new__, size = tuple.__new__, n

    return Borrows


MAKERS = [
    lambda n: 2**100 + n,
    lambda n: complex(0, n),
    lambda n: "\ud800" * n,
    lambda n: b"x" * n,
    lambda n: bytearray(n),
    lambda n: memoryview(bytes(range(9)))[::n],
    lambda n: array.array("i", [n]),
    lambda n: range(n),
    lambda n: slice(n),
    lambda n: {(n, "key"): 0},
    lambda n: {frozenset({n, ("a",)})},
    lambda n: {"a": n}.items(),
    lambda n: [0] * 10_000 + [n],
    lambda n: collections.OrderedDict(a=n),
    lambda n: collections.Counter(a=n),
    lambda n: collections.deque([0], maxlen=n),
    lambda n: collections.namedtuple("Pair", "a b")(n, 0),
    lambda n: collections.namedtuple("Pair", "a b", defaults=[n])(0, 0),
    lambda n: dataclasses.make_dataclass("Made", [("a", int, n)]),
    lambda n: types.SimpleNamespace(a=n),
    lambda n: types.MappingProxyType({"a": n}),
    lambda n: datetime.datetime(2020, 1, 1, fold=n - 1),
    lambda n: decimal.Decimal("1." + "0" * n),
    lambda n: fractions.Fraction(1, n),
    lambda n: uuid.UUID(int=n),
    lambda n: re.compile("a", re.IGNORECASE * (n - 1)),
    lambda n: re.compile("a" * n).match,
    lambda n: struct.Struct(f"{n}i"),
    lambda n: operator.itemgetter(n),
    lambda n: io.BytesIO(bytes(n)),
    lambda n: random.Random(n),
    lambda n: random.Random(n).random,
    lambda n: ValueError(n),
    lambda n: pathlib.PurePosixPath(str(n)),
    lambda n: [int, str][n - 1] | None,
    lambda n: typing.Literal[n],
    lambda n: [str.upper, str.lower][n - 1],
    lambda n: ("a" * n).join,
    lambda n: n.__add__,
    lambda n: [min, max][n - 1],
    lambda n: [os.path.join, os.path.split][n - 1],
    lambda n: [re, os][n - 1],
    lambda n: lambda: n,
    lambda n: Text(n),
    lambda n: labelled(Text("a"), n),
    lambda n: Numbers([n]),
    lambda n: labelled(Numbers(), n),
    lambda n: weakref.ref([Text, Numbers][n - 1]),
    lambda n: Box[int](n),
    lambda n: tqdm([n], disable=True),
    lambda n: enum.Enum("Made", {"A": n}).A,
    run_in_library,
    borrowing,
    Slotted,
    Opaque,
    variable,
]


def test_values_of_every_kind_agree_when_equal_and_only_then():
    digests = [(digest_of(make(1)), digest_of(make(1)), digest_of(make(2))) for make in MAKERS]
    assert [index for index, (one, same, two) in enumerate(digests) if not one == same != two] == []
    assert len({each for three in digests for each in three}) == 2 * len(MAKERS)


ATOMS = st.sampled_from([None, 0, 1, 1.0, True, "", "a", b"", b"a", "dict", "bytes"])
PLAIN = st.recursive(
    ATOMS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(ATOMS, inner, max_size=2)
    ),
    max_leaves=4,
)


@given(st.lists(PLAIN, min_size=30, max_size=30))
def test_plain_values_share_a_digest_exactly_when_they_print_alike(values):
    pairs = {
        (repr(value), digest_of(value)) for value in values + pickle.loads(pickle.dumps(values))
    }
    assert len(pairs) == len(dict(pairs)) == len({digest for _, digest in pairs})


def unrolled(node, depth):
    return [unrolled(each, depth - 1) for each in node] if depth else None


def test_graphs_with_one_digest_cannot_be_told_apart_by_following_them():
    chance, seen = random.Random(0), {}
    for _ in range(3000):
        nodes = [[] for _ in range(chance.randint(1, 4))]
        for node in nodes:
            node += chance.choices(nodes, k=chance.randint(0, 2))
        assert digest_of(copy.deepcopy(nodes[0])) == digest_of(nodes[0])
        assert seen.setdefault(digest_of(nodes[0]), unrolled(nodes[0], 8)) == unrolled(nodes[0], 8)
    assert len(seen) > 200


def test_sharing_and_dense_cycles_take_no_more_than_one_visit_each():
    shared = [0]
    for _ in range(200):
        shared = [shared, shared]
    clique = [[] for _ in range(100)]
    for node in clique:
        node += clique
    assert digest_of(shared) != digest_of(clique)


def nested(depth, innermost):
    for _ in range(depth):
        innermost = [innermost]
    return innermost


def test_nesting_is_not_bound_by_the_recursion_limit():
    assert digest_of(nested(20_000, 1)) != digest_of(nested(20_000, 2))


def test_nesting_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("underlay_diskcache._keys.walker.MAX_DEPTH", 2000)
    with pytest.raises(TypeError, match="nested more than 2,000 deep"):
        takes(nested(2002, 1))


def test_an_unkeyable_value_is_named_with_the_ways_out():
    with socket.socket() as connection, pytest.raises(TypeError) as caught:
        takes(Box({"link": connection}))
    message = str(caught.value)
    assert "cannot key argument `value.x['link']`: it is a `socket.socket`" in message
    assert all(way in message for way in ("ignore='value.x.link'", "__cache_key__", "register_key"))


def test_generators_and_open_files_are_refused():
    with pytest.raises(TypeError, match=r"`value\[1\]`: it is a `generator`"):
        takes([0, (n for n in ())])
    with open(__file__) as file, pytest.raises(TypeError, match="TextIOWrapper"):
        takes(file)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_path_to_a_pipe_is_refused_and_not_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(TypeError, match="a pipe or a device"):
        takes(tmp_path / "pipe")


def test_a_missing_file_differs_from_an_empty_one(tmp_path):
    missing = takes.key(tmp_path / "file")
    (tmp_path / "file").touch()
    assert takes.key(tmp_path / "file") != missing


def test_a_folder_that_links_to_itself_is_listed_once(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "broken").symlink_to(tmp_path / "nothing")
    before = takes.key(tmp_path)
    (tmp_path / "new").touch()
    assert takes.key(tmp_path) != before


def test_loggers_locks_and_standard_streams_are_left_out():
    held = threading.Lock()
    held.acquire()
    assert takes.key([logging.getLogger("a"), threading.Lock(), sys.__stdout__]) == takes.key(
        [logging.getLogger("b"), held, sys.__stderr__]
    )


def test_decoders_and_matches_are_keyed_by_what_they_hold():
    decoders = [json.JSONDecoder(strict=strict) for strict in (True, True, False)]
    matches = [re.compile("a").search("aa", start) for start in (0, 0, 1)]
    for first, same, other in (decoders, matches):
        assert digest_of(first) == digest_of(same) != digest_of(other)


def test_an_attribute_assigned_to_a_data_frame_counts():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"a": [1]})
    before = digest_of(frame)
    assert frame.plot and digest_of(frame) == before
    frame.name = "train"
    assert digest_of(frame) != before


def test_the_code_of_a_pandas_accessor_counts(monkeypatch):
    pd = pytest.importorskip("pandas")
    monkeypatch.setattr(pd.DataFrame, "_accessors", set(pd.DataFrame._accessors))

    @pd.api.extensions.register_dataframe_accessor("mine")
    class Mine:
        answer = 1

        def __init__(self, frame):
            pass

    try:
        ask = memoize(lambda frame: frame.mine.answer)
        assert ask(pd.DataFrame()) == 1
        Mine.answer = 2
        assert ask(pd.DataFrame()) == 2
        assert ask.explain(pd.DataFrame()).hit
    finally:
        del pd.DataFrame.mine
