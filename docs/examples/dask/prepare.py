"""Dask workers, each with a cache of its own, that share their results through one remote.

python prepare.py /tmp/shared-cache
python prepare.py redis://127.0.0.1:6379/0 --pause    # and stop the server when it asks
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from dask.distributed import Client, LocalCluster

from underlay_diskcache import Cache, default_cache, memoize, set_default_cache

VOCABULARY = 50_000


def read_shard(shard):
    """Stands for reading and tokenizing one file of a corpus."""
    return np.random.default_rng(shard).zipf(1.3, size=200_000) % VOCABULARY


@memoize
def count_tokens(shard):
    return np.bincount(read_shard(shard), minlength=VOCABULARY)


def open_cache(folder, remote, dask_worker=None):
    """On a real cluster, setting UNDERLAY_CACHE_REMOTE for each worker does this."""
    name = dask_worker.name if dask_worker else "home"
    set_default_cache(Cache(Path(folder, f"cache-{name}"), remote=remote))


def counters():
    stats = default_cache().stats()
    return np.array([stats.misses, stats.remote_hits, stats.remote_errors])


def run(client, title, shards, shift=0):
    """Count the shards' tokens. `shift` gives each shard to another worker than before."""
    before = client.run(counters)
    workers = sorted(before)
    futures = [
        client.submit(count_tokens, s, workers=workers[(s + shift) % len(workers)], pure=False)
        for s in shards
    ]
    counts = sum(client.gather(futures))
    computed, hits, errors = sum(client.run(counters).values()) - sum(before.values())
    print(f"{title}: {counts.sum()} tokens, {computed} computed, {hits} shared, {errors} errors")
    return counts


def main():
    parser = argparse.ArgumentParser(description="Count tokens on Dask, with a shared cache.")
    parser.add_argument("remote", help="a folder, or an s3:// or redis:// URL")
    parser.add_argument("--pause", action="store_true", help="wait before the last pass")
    options = parser.parse_args()

    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        LocalCluster(
            n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(open_cache, folder, options.remote)
        first = run(client, "first pass", range(8))
        again = run(client, "other workers", range(8), shift=1)

        # The function has the same key here as on the workers, so their results hit here too.
        open_cache(folder, options.remote)
        here = sum(count_tokens(shard) for shard in range(8))
        print("at home: {} computed, {} shared, {} errors".format(*counters()))
        assert np.array_equal(first, again) and np.array_equal(first, here)

        if options.pause:
            input("Stop the remote, and press Enter.\n")
        run(client, "more shards", range(16))
        default_cache().close()


if __name__ == "__main__":
    main()
