"""Batches in threads, tasks and executors, and what happens when one fails."""

import asyncio
import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from underlay_diskcache import Cache, memoize

pytestmark = pytest.mark.filterwarnings("error")

SETTINGS = """
import sys
from underlay_config import install_config_module
scale = 1
install_config_module(sys.modules[__name__])
"""
PROGRAM = """
import asyncio, os, pathlib
import each_settings
from underlay_diskcache import memoize

OFFSET = 0

@memoize(each="items", batch_size=2)
def scaled(items):
    if 13 in items:
        raise ValueError("unlucky")
    return [(item * each_settings.scale + OFFSET, os.getpid()) for item in items]

@memoize(each="items", batch_size=2)
async def awaited(items):
    await asyncio.sleep(0)
    return [(item * each_settings.scale, os.getpid()) for item in items]

@memoize(each="names", batch_size=1)
def read(names):
    return [pathlib.Path(name).read_text() for name in names]
"""


@pytest.fixture
def program(load):
    load("each_settings", SETTINGS)
    return load("each_program", PROGRAM)


def values(rows):
    return [value for value, _ in rows]


def test_workers_are_threads_that_run_at_once_and_change_no_key():
    @memoize(each="items", batch_size=2, ignore="barrier")
    def run(items, barrier):
        barrier.wait(120)
        return [item * 2 for item in items]

    parallel = run.with_options(workers=3)
    assert parallel(range(12), threading.Barrier(3)) == list(range(0, 24, 2))
    assert run.explain(range(12), None).hit
    assert not [each for each in threading.enumerate() if "underlay-each" in each.name]


def test_with_no_batch_size_the_workers_get_equal_shares():
    sizes = memoize(lambda items: [len(items)] * len(items), each="items", workers=3)
    assert sizes(range(8)) == [3] * 6 + [2] * 2


def test_workers_of_a_coroutine_function_are_so_many_tasks():
    running, most = [], []

    @memoize(each="items", batch_size=1, workers=4, ignore=("running", "most"))
    async def run(items):
        running.append(items)
        await asyncio.sleep(0.001)
        most.append(len(running))
        running.pop()
        return items

    assert asyncio.run(run(range(20))) == list(range(20))
    assert max(most) == 4


@pytest.mark.filterwarnings("ignore:os.fork")  # From JAX, if another test has loaded it.
@pytest.mark.parametrize("kind", ["threads", "thread pool", "fork", "spawn", "loky"])
def test_config_patches_reach_the_workers_and_the_caller_stores(
    program, kind, tmp_path, monkeypatch
):
    monkeypatch.setenv("UNDERLAY_CACHE_DIR", str(tmp_path / "the workers'"))
    if kind == "loky":
        pool = pytest.importorskip("joblib.externals.loky").ProcessPoolExecutor(2)
    elif kind in ("fork", "spawn"):
        pool = ProcessPoolExecutor(2, multiprocessing.get_context(kind))
    else:
        pool = ThreadPoolExecutor(2)
    options = {"workers": 2} if kind == "threads" else {"executor": pool}
    scaled, awaited = (each.with_options(**options) for each in (program.scaled, program.awaited))
    with pool:
        with program.each_settings.patch(scale=10):
            rows = scaled(range(5))
            assert values(rows) == values(asyncio.run(awaited(range(5)))) == [0, 10, 20, 30, 40]
            assert program.scaled.peek(range(5)) == rows
        assert values(scaled(range(5))) == [0, 1, 2, 3, 4]
        with pytest.raises(ValueError, match=r"unlucky\n.*`items` at 2 to 3: \[12, 13\]"):
            scaled(range(10, 14))
    assert (os.getpid() in dict(map(reversed, rows))) == ("thread" in kind)
    assert program.scaled.explain([10, 11]).hit
    assert not (tmp_path / "the workers'").exists()


def test_rows_of_a_worker_with_other_globals_are_not_stored_and_its_files_are_recorded(
    program, tmp_path
):
    names = [str(tmp_path / name) for name in "ab"]
    for name in names:
        with open(name, "w") as file:
            file.write("old")
    program.OFFSET = 5
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with pytest.warns(RuntimeWarning, match="worker runs it with other.*`OFFSET` changed"):
            program.scaled.with_options(executor=pool)([1])
        assert program.read.with_options(executor=pool)(names) == ["old", "old"]
    assert values(program.scaled([1])) == [6]
    (tmp_path / "b").write_text("new")
    assert [program.read.explain([name]).hit for name in names] == [True, False]


class Refused(Exception):
    """Like openai's errors, it cannot be made from its `args` alone, and holds a connection."""

    def __init__(self, message, *, status):
        super().__init__(message)
        self.status, self.connection = status, threading.Lock()


def refuse(items):
    if "raised" in items:
        raise Refused("no", status=500)
    return [Refused("busy", status=429) if item == "returned" else item for item in items]


@pytest.mark.parametrize("item", ["raised", "returned"])
def test_an_exception_that_pickle_cannot_rebuild_does_not_break_the_pool(item):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        ask = memoize(refuse, each="items", batch_size=1).with_options(executor=pool)
        try:
            error = ask(["a", item])[1]
        except Refused as raised:
            error = raised
        assert (str(error), error.status) == (("no", 500) if item == "raised" else ("busy", 429))
        assert (ask(["b"]), ask.peek(["a"])) == (["b"], ["a"])


def test_torchs_modes_reach_the_workers():
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(2, 2)
    run = memoize(lambda items: layer(items), each="items", batch_size=1, workers=2)
    items = torch.arange(8.0).view(4, 2)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode(), torch.autocast("cpu", torch.bfloat16):
            torch.testing.assert_close(run(items), layer(items))
            assert run.explain(items).hit


def test_when_a_batch_raises_those_in_flight_are_stored_and_no_more_start():
    barrier, failed = threading.Barrier(3), threading.Event()

    @memoize(each="items", batch_size=2, workers=3, ignore=("barrier", "failed"))
    def run(items):
        barrier.wait(120)
        if items[0] in "ce":
            failed.set()
            raise OSError(f"{items[0]} is down")
        failed.wait(120)
        threading.Event().wait(0.2)
        return items

    with pytest.raises(OSError, match="is down") as caught:
        run(list("abcdefghij"))
    notes = " ".join(caught.value.__notes__)
    assert "at 2 to 3: ['c', 'd']" in notes and "at 4 to 5: ['e', 'f']" in notes
    assert [item for item in "abcdefghij" if run.explain([item]).hit] == ["a", "b"]


def test_when_a_task_raises_the_others_finish_and_when_it_is_cancelled_they_stop(tmp_path):
    cache = Cache(tmp_path / "own", remote=tmp_path / "shared")

    @cache.memoize(each="items", batch_size=1, workers=2, ignore=("fails", "seconds"))
    async def run(items, fails, seconds):
        if fails in items:
            raise TimeoutError
        await asyncio.sleep(seconds)
        return items

    async def main():
        with pytest.raises(TimeoutError, match=r"at 0: \[0\]"):
            await run([0, 1], 0, 0.1)
        assert run.peek([1], None, 0) == [1]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(run([2, 3, 4], None, 3600), 0.1)
        assert len(asyncio.all_tasks()) == 1
        assert await run([2, 3, 4], None, 0) == [2, 3, 4]

    asyncio.run(main())
    assert not list(tmp_path.glob("shared/*/*/*.lease*"))


@pytest.mark.parametrize("workers", [None, 2])
def test_a_batch_can_retry_itself_or_its_halves(workers):
    @memoize(each="items", batch_size=4, workers=workers, ignore=("tries", "run"))
    def run(items, tries=0):
        if not tries:
            return run(items, 1)
        return run(items[:2], 1) + run(items[2:], 1) if len(items) > 2 else items

    assert run(range(8)) == list(range(8))


def test_callers_who_cut_the_batches_otherwise_soon_stop_repeating_each_other():
    computed, barrier = [], threading.Barrier(2)

    @memoize(each="items", ignore=("computed", "barrier", "started"))
    def run(items, started):
        if not started:
            barrier.wait(120)
            started.append(True)
        threading.Event().wait(0.002)
        computed.extend(items)
        return items

    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(run.with_options(batch_size=n), range(1500), []) for n in (10, 11)]
    assert [call.result() for call in calls] == [list(range(1500))] * 2
    assert len(computed) < 2200


def incremented(items):
    return [item + 1 for item in items]


def test_cache_if_stays_with_the_caller_and_so_need_not_pickle():
    run = memoize(incremented, each="items", cache_if=lambda row: row > 2)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert run.with_options(executor=pool)([1, 2]) == [2, 3]
    assert [run.explain([item]).hit for item in (1, 2)] == [False, True]


def test_a_workers_warning_points_at_the_callers_line():
    run = memoize(lambda items: [threading.Lock() for _ in items], each="items", workers=2)
    with pytest.warns(RuntimeWarning, match="cannot pickle") as caught:
        run([1, 2])
    assert [warning.filename for warning in caught] == [__file__]
