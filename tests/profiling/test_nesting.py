"""Threads and asyncio tasks."""

import asyncio
import contextvars
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from underlay_profiling import ProfileSession, counter, span

from .spans import tree, work


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("limit", [None, 5000])
def test_threads_that_share_a_span_object_lose_nothing(eager_switching, tmp_path, limit):
    shared, together = span("shared"), threading.Barrier(8)

    def run(index):
        together.wait()
        for step in range(2000):
            with shared, span(f"thread {index}", step=str(step)):
                counter("step", step)

    with (
        ProfileSession(tmp_path, quiet=True, max_records=limit) as report,
        span("main"),
        ThreadPoolExecutor(8) as pool,
    ):
        list(pool.map(run, range(8)))
    assert tree(report) == {"main": 1, "shared": 16_000} | {
        f"shared/thread {index}": 2000 for index in range(8)
    }
    assert not any("damaged" in note for note in report.notes)
    if limit is None:
        assert len(report._profile().timeline.lanes) == 9


def test_sessions_come_and_go_while_threads_record(eager_switching):
    stop = threading.Event()

    def run():
        while not stop.is_set():
            with span("outer"), span("inner", text="x"):
                pass

    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(run) for _ in range(3)]
        try:
            for _ in range(30):
                with ProfileSession(quiet=True) as report, ProfileSession(quiet=True), span("main"):
                    pass
                assert set(tree(report)) <= {"main", "outer", "outer/inner", "inner"}
                assert report.notes == []
        finally:
            stop.set()
    assert [future.result() for future in futures] == [None] * 3


def test_each_thread_ends_its_own_run_of_a_shared_span(clock, report):
    shared = span("shared")
    with ThreadPoolExecutor(1) as other:
        with shared:
            clock.advance(1)
            other.submit(shared.__enter__).result()
            clock.advance(2)
        clock.advance(4)
        other.submit(shared.__exit__, None, None, None).result()
    assert report["shared"] == [3, 6]


def test_a_generators_span_may_end_in_another_thread(clock, report):
    def hold():
        with span("held"):
            yield

    next(generator := hold())
    clock.advance(1)
    with ThreadPoolExecutor(1) as other:
        other.submit(list, generator).result()
    work(clock, "later", 1)
    assert tree(report, "total") == {"held": 1, "later": 1}


def test_interleaved_tasks_nest_apart_and_under_their_creator(clock, report):
    shared = span("request")

    async def request(name):
        with shared:
            await asyncio.sleep(0)
            with span(name):
                await asyncio.sleep(0)
                clock.advance(1)

    async def serve():
        with span("batch"):
            clock.advance(10)
            await asyncio.gather(request("a"), request("b"))

    with span("program"):
        asyncio.run(serve())
    assert tree(report, "total") == {
        "program": 12,
        "program/batch": 12,
        "program/batch/request": 3,
        "program/batch/request/a": 1,
        "program/batch/request/b": 2,
    }
    assert report.stats["batch"].self_time == 10


def test_a_task_does_not_nest_in_a_span_that_opened_after_its_creation(report):
    async def background():
        with span("background"):
            pass

    async def main():
        with span("outer"):
            with span("over by then"):
                task = asyncio.create_task(background())
            with span("unrelated"):
                await task

    asyncio.run(main())
    assert "outer/background" in tree(report)


def test_a_cancelled_task_is_recorded_as_an_error(report):
    async def main():
        task = asyncio.create_task(span("forever")(asyncio.sleep)(1000))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    assert report.stats["forever"].errors == 1


def test_many_tasks_share_few_lanes(report):
    async def main():
        for _ in range(200):
            await asyncio.gather(*(span("nap")(asyncio.sleep)(0) for _ in range(3)))

    asyncio.run(main())
    assert tree(report) == {"nap": 600}
    assert len(report._profile().timeline.lanes) == 3


def test_a_copied_context_is_still_the_same_thread(clock, report):
    with span("outer"):
        contextvars.copy_context().run(work, clock, "inner", 1)
    assert tree(report, "self_time") == {"outer": 0, "outer/inner": 1}
