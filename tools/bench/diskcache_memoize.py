"""`memoize` beside joblib and python-diskcache: a hit, many cached items, and keying a tensor."""

import tempfile
import time
import tracemalloc
from contextlib import closing

import diskcache
import joblib
import numpy as np

from underlay_diskcache import Cache, memoize

from .harness import Row, race

SCALE = 3


def clean(text):
    return text.strip().lower()


def weigh(text):
    return len(text) * SCALE


def score(text, bonus):
    return weigh(clean(text)) + bonus


def bench_hit():
    with tempfile.TemporaryDirectory() as folder, closing(Cache(f"{folder}/ours")) as cache:
        contenders = {
            "ours": memoize(score, cache=cache),
            "theirs": diskcache.Cache(f"{folder}/theirs").memoize()(score),
            "job": joblib.Memory(f"{folder}/job", verbose=0).cache(score),
        }
        assert {cached(" Some text ", 2) for cached in contenders.values() for _ in "12"} == {29}
        calls = (f"{name}(' Some text ', 2)" for name in contenders)
        ours, theirs, job = race(*calls, namespace=contenders)
        assert contenders["ours"].cache_info().misses == 1
    work = "memoized hit, small arguments, two helpers checked"
    yield Row(work, "python-diskcache", ours, theirs, goal=3)
    yield Row(work, "joblib", ours, job, goal=15)


def embed(texts):
    return np.array([len(text) for text in texts], "float32")[:, None] * np.ones(384, "float32")


def bench_each():
    """Each gets the same rows in one transaction, untimed. The peer is then asked item by item."""
    texts = [f"This is text number {number} of the corpus." for number in range(100_000)]
    with tempfile.TemporaryDirectory() as folder, closing(Cache(f"{folder}/ours")) as cache:
        cached = memoize(embed, cache=cache, each="texts")
        peer = diskcache.Cache(f"{folder}/theirs")
        one = peer.memoize(name="one")(lambda text: 1 / 0)
        with peer.transact():
            for text, row in zip(texts, cached(texts), strict=True):
                peer[one.__cache_key__(text)] = row
        # One pass of the peer takes seconds, so it runs once, between two of ours.
        first, rows = _timed(lambda: cached(texts))
        theirs, peer_rows = _timed(lambda: np.stack([one(text) for text in texts]))
        second, _ = _timed(lambda: cached(texts))
        assert np.array_equal(rows, peer_rows)
        assert cached.cache_info().misses == len(texts)
    work = "100,000 cached rows of 384 floats through `each`"
    yield Row(work, "python-diskcache, item by item", (first + second) / 2, theirs, goal=10)


def _timed(function):
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def _peak(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def bench_keying():
    import torch

    tensor = torch.rand(64 * 2**20)
    key = memoize(lambda tensor: None).key
    # joblib's hash of a tensor covers its address, and is slower; its array is the fairer peer.
    contenders = (lambda: key(tensor), lambda: joblib.hash(tensor.numpy()))
    before = [contender() for contender in contenders]
    ours, theirs = race(*contenders, number=1, rounds=5)
    tensor[-1] += 1
    assert all(contender() != old for contender, old in zip(contenders, before, strict=True))
    assert _peak(contenders[0]) < 2**20
    yield Row("keying a 256 MB tensor", "`joblib.hash` of its array", ours, theirs, goal=10)
