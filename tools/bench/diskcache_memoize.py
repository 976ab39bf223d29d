"""`memoize` beside joblib and python-diskcache: a hit, and keying a tensor."""

import tempfile
import tracemalloc
from contextlib import closing

import diskcache
import joblib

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
