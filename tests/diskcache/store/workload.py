"""What the stress tests run: it reads, writes and evicts, and fails on any wrong value."""

import itertools
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np

from underlay_diskcache import Cache

KEYS = 60
LIMIT = "6MB"


def make(key, version):
    """A value that says which it is. Its kind and size, and so its place, change with `version`."""
    size = [10, 10, 3000, 3000, 50_000, 300_000, 1_200_000][(key + version) % 7]
    fill = (key + version) % 251
    content = [bytes([fill]) * size, np.full(size, fill, "u1")][version % 2]
    return {
        "key": key,
        "version": version,
        "content": content,
        "object": Fraction(1) if key % 3 else 1,
    }


def check(key, value):
    """Whether `value` is a hit; it must be one that was stored under `key`, whole."""
    if value is None:
        return False
    expected = make(key, value["version"])
    assert (value["key"], value["object"]) == (key, 1)
    assert bytes(value["content"]) == bytes(expected["content"])
    return True


def work(cache, seed, steps=None):
    """Returns the number of hits."""
    generator, hits, held = random.Random(seed), 0, {}
    own_key = f"owned by {seed}"
    for step in itertools.islice(itertools.count(), steps):
        key, draw = generator.randrange(KEYS), generator.random()
        if draw < 0.5:
            value = cache.get(key)
            hits += check(key, value)
            held[key % 3] = key, value
        elif draw < 0.8:
            cache[key] = make(key, generator.randrange(1000))
        elif draw < 0.9:  # no one else writes this key, so an older value would be a lost write
            cache[own_key] = step, bytes(generator.choice([1, 50_000]))
            assert cache.get(own_key, [step])[0] == step
        elif draw < 0.97:
            with cache._store.lock(bytes([key]) * 16):
                cache._store.delete(bytes([key]) * 16)
                cache._store.save_many(
                    [bytes([key]) * 16], [key], function="f", manifest=b"%d" % step
                )
        elif draw < 0.995:
            cache.prune(size="4MB")
        else:
            generator.choice([cache.clear, cache.close, cache.stats, cache.entries])()
    for key, value in held.values():  # most have been evicted by now
        check(key, value)
    return hits


def work_in_threads(cache, seed, threads, steps):
    start = threading.Barrier(threads)

    def one(thread):
        start.wait()
        return work(cache, f"{seed}.{thread}", steps)

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(one, range(threads)))


if __name__ == "__main__":
    print(
        work_in_threads(Cache(sys.argv[1], LIMIT), sys.argv[2], threads=4, steps=int(sys.argv[3]))
    )
