"""What it costs to record a call's inputs, and to check them before a hit."""

import multiprocessing
import os
import statistics
import tempfile
import time
from contextlib import chdir, closing

from underlay_diskcache import Cache, memoize

from .harness import Row, race

SLOWER_BY_2_PERCENT = 1 / 1.02


def read_all(count, _run=0):
    total = 0
    for number in range(count):
        with open(f"{number}.txt") as file:
            total += len(file.read())
    return total


def write_all(count):
    for number in range(count):
        with open(f"{number}.txt", "w") as file:
            file.write(f"This is text number {number}.")
    time.sleep(0.05)  # A file that has only just changed is hashed again at each check.


def bench_hit():
    with tempfile.TemporaryDirectory() as folder, chdir(folder), closing(Cache("cache")) as cache:
        write_all(1001)
        ours, blind = memoize(read_all, cache=cache), memoize(read_all, cache=cache, inputs=False)
        assert all(ours(count) == blind(count) == read_all(count) for count in (0, 1, 1001))
        names = {"ours": ours, "blind": blind, "stat": os.stat}
        calls = ("ours(0)", "blind(0)", "ours(1)", "ours(1001)", "stat('500.txt')")
        none, unrecorded, one, many, stat = race(*calls, namespace=names, rounds=31)
        assert ours.cache_info().misses == 6 and len(ours.explain(1001).inputs) == 1001
    yield Row("memoized hit with no inputs", "`inputs=False`", none, unrecorded, goal=0.97)
    yield Row("each further unchanged file of a hit", "`os.stat`", (many - one) / 1000, stat, 1 / 2)
    yield Row("the first unchanged file of a hit", "`os.stat`", one - none, stat)


def _timed(work, *args):
    """Return the time that `work` itself takes, which leaves out making and hashing the record."""
    started = time.perf_counter()
    work(*args)
    return time.perf_counter() - started


def _recorded_and_not(work, argument, rounds):
    """The median seconds inside the function, and then for the whole miss, with and without."""
    samples = {True: [], False: []}
    with closing(Cache("cache")) as cache:
        for run in range(rounds + 1):
            for inputs in (True, False)[:: -1 if run % 2 else 1]:
                timed = memoize(
                    lambda argument, run: _timed(work, argument), cache=cache, inputs=inputs
                )
                started = time.perf_counter()
                samples[inputs].append((timed(argument, run), time.perf_counter() - started))
                assert bool(timed.explain(argument, run).inputs) == inputs
    return [[statistics.median(s[at] for s in samples[on][1:]) for on in samples] for at in (0, 1)]


def bench_small_files():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_all(10_000)
        inside, whole = _recorded_and_not(read_all, 10_000, rounds=15)
    work = "reading 10,000 small files in a miss"
    yield Row(work, "`inputs=False`", *inside, goal=SLOWER_BY_2_PERCENT)
    yield Row(f"{work}, then making and storing the record", "`inputs=False`", *whole)


def load_model(name):
    import transformers

    return transformers.AutoModel.from_pretrained(name)


def bench_model():
    import transformers

    transformers.logging.disable_progress_bar()
    config = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        transformers.BertModel(config).save_pretrained("model")
        inside, _ = _recorded_and_not(load_model, "model", rounds=41)
    yield Row("`from_pretrained` in a miss", "`inputs=False`", *inside, goal=SLOWER_BY_2_PERCENT)


def _serve_opens(pipe, folder, inputs):
    os.chdir(folder)
    if hasattr(os, "sched_setaffinity"):  # Both on one core, as cores differ by more than 2%.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with closing(Cache("cache")) as cache:
        memoize(read_all, cache=cache, inputs=inputs)(1, os.getpid())
    while pipe.recv():
        pipe.send(race("open('0.txt').close()", number=500, rounds=1)[0])


def bench_open():
    """The hooks cannot be taken out, so the peer is another process, which has never recorded."""
    context, samples = multiprocessing.get_context("spawn"), {True: [], False: []}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_all(1)
        for _ in range(3):  # Processes differ too, by where their memory happens to lie.
            pipes = {inputs: context.Pipe() for inputs in samples}
            workers = [
                context.Process(target=_serve_opens, args=(far, folder, inputs))
                for inputs, (_, far) in pipes.items()
            ]
            for worker in workers:
                worker.start()
            for turn in [True, False, False, True] * 40:
                pipes[turn][0].send(True)
                samples[turn].append(pipes[turn][0].recv())
            for (near, _), worker in zip(pipes.values(), workers, strict=True):
                near.send(False)
                worker.join()
    ours, theirs = map(statistics.median, samples.values())
    yield Row(
        "`open` outside any call",
        "a process that never recorded",
        ours,
        theirs,
        SLOWER_BY_2_PERCENT,
    )
