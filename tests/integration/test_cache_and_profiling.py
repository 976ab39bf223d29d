"""A profile shows cache hits, misses and compute time as spans."""

import asyncio
import time

import pytest

from tests.support import run_code
from underlay import Cache, ProfileSession, span


def test_hits_misses_and_compute_time_are_spans(tmp_path):
    @Cache(tmp_path).memoize
    def slow(x):
        time.sleep(0.02)
        return x

    with ProfileSession(quiet=True) as report, span("step"):
        assert [slow(1), slow(1), slow(1), slow(2)] == [1, 1, 1, 2]
    stats = {name.split()[0]: stats for name, stats in report.stats.items()}
    assert [stats[f"cache.{kind}"].count for kind in ("hit", "miss", "compute")] == [2, 2, 2]
    assert stats["step"].total >= stats["cache.miss"].total >= stats["cache.compute"].total >= 0.04


def test_profiling_changes_no_key_and_hides_no_edit(program):
    source = """
        import contextlib, sys
        from underlay import ProfileSession, memoize, span

        @span("helper")
        def helper(x):
            return x + 1

        @memoize
        def f(x):
            print("computed")
            with span("inner", x=x):
                return helper(x)

        with ProfileSession(quiet=True) if sys.argv[1:] else contextlib.nullcontext():
            print(f(1))
    """
    assert program(source) == ["computed", "2"]
    assert program(source, "profiled") == ["2"]
    assert program(source.replace("x + 1", "x + 2"), "profiled") == ["computed", "3"]


def test_a_computation_that_raises_is_counted_as_an_error(tmp_path):
    cache = Cache(tmp_path)

    async def coroutine():
        return 1 / 0

    calls = [
        cache.memoize(lambda: 1 / 0),
        lambda: asyncio.run(cache.memoize(coroutine)()),
        lambda: list(cache.memoize(lambda: (yield 1 / 0))()),
        lambda: cache.memoize(lambda items: 1 / 0, each="items")([1]),
    ]
    with ProfileSession(quiet=True) as report:
        list(cache.memoize(lambda: (yield 1))())
        for call in calls:
            with pytest.raises(ZeroDivisionError):
                call()
    computed = [stats for name, stats in report.stats.items() if name.startswith("cache.compute")]
    assert sum(stats.errors for stats in computed) == len(calls)


def test_the_files_by_which_workers_find_a_session_are_no_input(tmp_path):
    program = """
        import multiprocessing
        from underlay import ProfileSession, memoize, span

        def work(n):
            with span("work"):
                return n

        @memoize
        def gather():
            with multiprocessing.get_context("fork").Pool(1) as pool:
                return pool.map(work, [1, 2])

        with ProfileSession(quiet=True):
            gather()
        assert gather.explain().hit and not gather.explain().inputs, gather.explain().inputs
    """
    run_code(program, cwd=tmp_path, env={"UNDERLAY_CACHE_DIR": tmp_path / "cache"})
