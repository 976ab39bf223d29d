"""The sampler's choice of threads, and its bounds."""

import asyncio
import multiprocessing
import threading
import time

import pytest

from tests.support import run_code
from underlay_profiling import ProfileSession, profile_environment, span
from underlay_profiling._recording import process_tree, sampler


def nap_until(done):
    deadline = time.monotonic() + 120
    while not done() and time.monotonic() < deadline:
        time.sleep(0.05)


def functions(report, name=None):
    return {spot.function for spot in report.hotspots(name)}


def test_a_threads_samples_go_to_its_own_span_and_an_idle_thread_has_none():
    stop = threading.Event()

    def idle():
        stop.wait()

    @span("side")
    def busy():
        stop.wait()

    threads = [threading.Thread(target=target, daemon=True) for target in (idle, busy)]
    threads[0].start()
    with ProfileSession(quiet=True, auto=True) as report:
        threads[1].start()
        with span("main"):
            nap_until(lambda: "busy" in functions(report) and "nap_until" in functions(report))
        assert "nap_until" in functions(report, "main") - functions(report, "side")
        assert "busy" in functions(report, "side") and "idle" not in functions(report)
        stop.set()
        for thread in threads:
            thread.join()


def test_a_thread_that_moved_only_between_two_sessions_is_idle():
    gates, arrived = [threading.Lock(), threading.Lock()], threading.Event()

    def idle():
        gates[0].acquire()
        arrived.set(), gates[1].acquire()

    for gate in gates:
        gate.acquire()
    threading.Thread(target=idle, daemon=True).start()
    for gate in gates:
        with ProfileSession(quiet=True, auto=True) as report:
            nap_until(lambda: "nap_until" in functions(report))
        gate.release()
        arrived.wait()
        time.sleep(0.1)
    assert "idle" not in functions(report)


def test_a_program_neither_sees_the_sampler_nor_loses_a_signal_to_it(tmp_path):
    pytest.importorskip("fcntl")
    code = """
        import gc, os, signal, threading, time
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        gc.set_threshold(1)
        time.sleep(0.3)
        assert threading.enumerate() == [threading.main_thread()]
        os.kill(os.getpid(), signal.SIGTERM)
        print(signal.sigwait([signal.SIGTERM]).name)
    """
    assert run_code(code, env=profile_environment(tmp_path)).stdout == "SIGTERM\n"


def test_a_tasks_samples_go_to_its_own_span():
    @span("waiting")
    async def waiting(done):
        await done.wait()

    @span("working")
    async def working(done):
        await asyncio.sleep(0)
        nap_until(lambda: "nap_until" in functions(report))
        done.set()

    async def both():
        done = asyncio.Event()
        await asyncio.gather(working(done), waiting(done))

    with ProfileSession(quiet=True, auto=True) as report:
        asyncio.run(both())
    assert "nap_until" in functions(report, "working") - functions(report, "waiting")


def test_ever_new_code_fills_no_more_than_the_limit_on_stacks(monkeypatch):
    monkeypatch.setattr(sampler, "MAX_STACKS", 100)
    with ProfileSession(quiet=True, auto=True, max_records=10) as report:
        for index in range(150):
            exec(compile("time.sleep(0.015)", f"cell {index}", "exec"))
    [recording] = report._profile().recordings
    assert len(recording.stacks) <= 100 and len(recording.samples) <= 200
    assert sum(sample.time for sample in recording.samples) > 1e9


def test_the_files_of_ended_workers_are_held_to_a_limit(monkeypatch, tmp_path):
    pytest.importorskip("fcntl")
    monkeypatch.setattr(sampler, "_PRUNING_INTERVAL", 0)
    monkeypatch.setattr(process_tree, "LEAST_ROOM_FOR_CHILDREN", 100_000)
    with ProfileSession(tmp_path, quiet=True, auto=True, max_records=10) as report:
        for _ in range(12):
            worker = multiprocessing.get_context("fork").Process(target=span("work")(int))
            worker.start()
            worker.join()
        nap_until(lambda: len(list(tmp_path.iterdir())) <= 8)
    assert 1 <= report.stats["work"].count < 8
    assert any("oldest workers were deleted" in note for note in report.notes)
