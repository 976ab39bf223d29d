"""`each` on 100,000 rows of 384 floats, beside python-diskcache, exca and `datasets.map`."""

import io
import multiprocessing
import os
import random
import tempfile
import time
from contextlib import closing, redirect_stderr
from pathlib import Path

import diskcache
import numpy as np

from underlay_diskcache import Cache, memoize

from .harness import Row, peak_memory, race

COUNT = int(os.environ.get("BENCH_ROWS", 100_000))
WIDTH, BATCH = 384, 64
ONES = np.ones(WIDTH, "float32")


def corpus(count):
    return [f"This is text number {number} of the corpus." for number in range(count)]


def shuffled(texts):
    return random.Random(0).sample(texts, len(texts))


def embed(texts):
    return np.array([int(text[20:-15]) for text in texts], "float32")[:, None] * ONES


def timed(function):
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def disk_use(folder):
    return sum(path.stat().st_blocks * 512 for path in Path(folder).rglob("*") if path.is_file())


def ours(folder):
    return memoize(embed, cache=Cache(folder), each="texts", batch_size=BATCH)


def item_by_item(folder):
    one = diskcache.Cache(folder).memoize(name="one")(lambda text: embed([text])[0])
    return lambda texts: np.stack([one(text) for text in texts])


def with_exca(folder):
    from collections.abc import Iterator

    import exca
    import pydantic

    class Embedder(pydantic.BaseModel):
        infra: exca.MapInfra = exca.MapInfra(version="1")

        @infra.apply(item_uid=str, cache_type="MemmapArrayFile")
        def embed(self, texts: list[str]) -> Iterator[np.ndarray]:
            for start in range(0, len(texts), BATCH):
                yield from embed(texts[start : start + BATCH])

    def run(texts):
        with redirect_stderr(io.StringIO()):  # Its progress bar.
            # A new one for each call, as each keeps what it has read in memory.
            return np.stack(list(Embedder(infra={"folder": folder}).embed(texts)))

    return run


def with_datasets(folder):
    """It caches a whole dataset, so the shuffled rows are selected from the mapped one."""
    import datasets

    datasets.disable_progress_bars()
    source = f"{folder}/source"
    datasets.Dataset.from_dict({"text": corpus(COUNT)}).save_to_disk(source)
    places = {text: place for place, text in enumerate(corpus(COUNT))}

    def run(texts):
        mapped = datasets.load_from_disk(source).map(
            lambda batch: {"row": embed(batch["text"])},
            batched=True,
            batch_size=BATCH,
            remove_columns="text",
        )
        rows = mapped.data["row"].combine_chunks().flatten().to_numpy().reshape(-1, WIDTH)
        return rows[[places[text] for text in texts]]

    return run


PEERS = {
    "python-diskcache, item by item": (item_by_item, 10, 30),
    "exca": (with_exca, None, None),
    "`datasets.map`": (with_datasets, None, None),
}


def bench_rows():
    """A pass of a peer takes seconds, so each runs once, between passes of ours."""
    texts = corpus(COUNT)
    mixed = shuffled(texts)
    expected = embed(mixed)
    rows = f"{COUNT:,} rows of {WIDTH} floats"
    with tempfile.TemporaryDirectory() as folder:
        for number, (peer, (make, cold_goal, warm_goal)) in enumerate(PEERS.items()):
            cached, theirs = ours(f"{folder}/ours{number}"), make(f"{folder}/theirs{number}")
            cold = timed(lambda: cached(texts))[0], timed(lambda: theirs(texts))[0]  # noqa: B023
            passes = [timed(lambda run=run: run(mixed)) for run in (cached, theirs, cached)]
            assert all(np.array_equal(found, expected) for _, found in passes)
            assert cached.cache_info().misses == COUNT
            warm = (passes[0][0] + passes[2][0]) / 2, passes[1][0]
            del passes
            yield Row(f"{rows}, none cached, in batches of {BATCH}", peer, *cold, goal=cold_goal)
            yield Row(f"{rows}, all cached, in shuffled order", peer, *warm, goal=warm_goal)
        limits = {"theirs": expected.nbytes, "unit": "B", "peer": "the rows themselves"}
        yield Row(f"disk for {rows}", ours=disk_use(f"{folder}/ours2"), goal=1 / 1.15, **limits)
        peak = peak_memory(lambda: cached(mixed))
        yield Row(f"peak memory for {rows}, all cached", ours=peak, goal=1 / 1.3, **limits)
        peak = peak_memory(lambda: ours(f"{folder}/again")(mixed))
        yield Row(f"peak memory for {rows}, none cached", ours=peak, goal=1 / 1.3, **limits)


def bench_growth():
    with tempfile.TemporaryDirectory() as folder:
        cold, reads = [], []
        for count in (10 * COUNT, COUNT):
            texts, cached = corpus(count), ours(f"{folder}/{count}")
            cold.append(timed(lambda: cached(texts))[0])  # noqa: B023
            reads.append(lambda cached=cached, texts=shuffled(texts): cached(texts))  # noqa: B008
        warm = race(*reads, number=1, rounds=3)
    peer = f"ours, on {COUNT:,} rows"
    yield Row(f"{10 * COUNT:,} rows, none cached", peer, *cold, goal=1 / 11)
    yield Row(f"{10 * COUNT:,} rows, all cached, in shuffled order", peer, *warm, goal=1 / 11)


def slowly(texts):
    time.sleep(0.05)
    return embed(texts)


def _one_of_several(folder, barrier, times, workers):
    with closing(Cache(folder)) as cache:
        cached = memoize(slowly, cache=cache, each="texts", batch_size=BATCH, workers=workers)
        texts = corpus(64 * BATCH)
        cached.key(texts)
        barrier.wait()
        seconds, rows = timed(lambda: cached(texts))
        times.put(seconds if np.array_equal(rows, embed(texts)) else None)


def _in_processes(folder, count, workers=None):
    context = multiprocessing.get_context("spawn")
    barrier, times = context.Barrier(count), context.Queue()
    arguments = folder, barrier, times, workers
    processes = [context.Process(target=_one_of_several, args=arguments) for _ in range(count)]
    for process in processes:
        process.start()
    slowest = max(times.get(timeout=120) for _ in processes)
    for process in processes:
        process.join()
    return slowest


def bench_sharing():
    """Each contender starts in new processes, and has made its first key before it is timed."""
    with tempfile.TemporaryDirectory() as folder:
        alone, together = _in_processes(f"{folder}/1", 1), _in_processes(f"{folder}/4", 4)
        threads = _in_processes(f"{folder}/threads", 1, workers=4)
    work = "64 batches that sleep for 50 ms"
    yield Row(f"{work}, in 4 processes", "one process", together, alone, goal=3.5)
    yield Row(f"{work}, with `workers=4`", "one process", threads, alone, goal=3.5)
