"""A memoized call never waits for ever: not for itself, an interrupted holder, or a fork."""

import asyncio
import itertools
import os
import queue
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

from tests.support import run_code
from underlay_diskcache import Cache, memoize
from underlay_diskcache._memoize import claims
from underlay_diskcache._tiers.shared.link import Link


def in_thread(work):
    found = []
    thread = threading.Thread(target=lambda: found.append(work()), daemon=True)
    thread.start(), thread.join(120)
    return found[0]


@pytest.mark.parametrize("way", ["thread", "executor", "pool", "loop"])
def test_a_call_may_reach_its_own_key_through_a_thread(way, monkeypatch):
    monkeypatch.setattr(claims, "PATIENCE", float("inf"))
    with ThreadPoolExecutor(1) as executor, ThreadPool(1) as pool:
        executor.submit(int).result()  # Its thread is older than the call.
        send = {
            "thread": in_thread,
            "executor": lambda work: executor.submit(work).result(120),
            "pool": lambda work: pool.apply_async(work).get(120),
            "loop": lambda work: asyncio.run(asyncio.wait_for(asyncio.to_thread(work), 120)),
        }[way]

        @memoize(ignore=("tries", "send"))
        def retry(tries):
            return send(lambda: retry(tries - 1)) if tries else "done"

        assert retry(1) == "done"


def test_a_call_may_reach_its_own_key_through_a_queue(monkeypatch):
    monkeypatch.setattr(claims, "PATIENCE", 0.05)
    asked, answered = queue.Queue(), queue.Queue()

    @memoize(ignore=("tries", "asked", "answered"))
    def retry(tries):
        return asked.put(0) or answered.get(timeout=120) if tries else "done"

    threading.Thread(target=lambda: answered.put(retry(asked.get())), daemon=True).start()
    assert retry(1) == "done"


def test_a_holder_that_waits_for_its_busy_pool_is_waited_for(monkeypatch, runs):
    monkeypatch.setattr(claims, "PATIENCE", 0.01)
    started = threading.Event()

    @memoize(ignore="started")
    def slow():
        print("ran")
        with ThreadPoolExecutor(1) as pool:
            pool.submit(lambda: started.set() or time.sleep(0.3)).result()

    holder = threading.Thread(target=slow)
    holder.start(), started.wait(120)
    slow(), holder.join()
    assert runs() == 1


@pytest.mark.parametrize("has_remote", [False, True])
def test_ctrl_c_anywhere_in_a_release_leaves_the_claim_free(tmp_path, has_remote):
    cache = Cache(tmp_path / "local", remote=tmp_path / "remote" if has_remote else None)
    square = cache.memoize(lambda x: x * x)

    def interrupt_at(countdown):
        def trace(frame, event, _):
            # Python checks for signals on entering a function, and when a call returns.
            caller = frame
            while caller and caller.f_code.co_qualname not in ("Claim.release", "Lock.release"):
                caller = caller.f_back
            is_ours = "underlay_diskcache" in frame.f_code.co_filename
            if caller and is_ours and event in ("call", "c_return") and next(countdown) == 0:
                raise KeyboardInterrupt

        return trace

    for moment in itertools.count():
        sys.setprofile(interrupt_at(itertools.count(moment, -1)))
        try:
            square(moment)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
        claim = Cache(tmp_path / "local")._store.lock(bytes.fromhex(square.key(moment)))
        assert in_thread(claim.poll)
        claim.release()
    assert moment > 5
    assert "underlay-lease" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.skipif(not hasattr(signal, "alarm"), reason="needs fork")
def test_a_fork_during_another_threads_first_call_leaves_the_child_working(tmp_path):
    pytest.importorskip("numpy")
    source = """
        import os, signal, sys, threading, time, numpy
        from underlay_diskcache import memoize

        class Slow:  # Each import of the first call takes a while, as on a network disk.
            def find_spec(self, name, *_):
                if threading.current_thread().name == "first":
                    importing.set(), time.sleep(0.01)

        @memoize
        def full(value):
            return numpy.full(3, value)

        importing, children = threading.Event(), []
        sys.meta_path.insert(0, Slow())
        thread = threading.Thread(target=full, args=(0,), name="first")
        thread.start()
        while thread.is_alive() and len(children) < 6:
            if importing.wait(0.01):
                if not (child := os.fork()):
                    signal.alarm(120)
                    os._exit(int(full(len(children) + 1)[0] != len(children) + 1))
                children.append(child), importing.clear()
        print({os.waitpid(child, 0)[1] for child in children})
    """
    assert run_code(source, env={"UNDERLAY_CACHE_DIR": tmp_path}).stdout == "{0}\n"


def test_async_functions_never_ask_a_remote_from_the_loops_thread(tmp_path, monkeypatch):
    threads = set()

    def spy_on(method):
        return lambda *args, **kw: threads.add(threading.current_thread()) or method(*args, **kw)

    for name in ("call", "attempt", "stream"):
        monkeypatch.setattr(Link, name, spy_on(getattr(Link, name)))
    (tmp_path / "data").write_text("x")

    async def read(name):
        with open(name) as file:
            return file.read()

    async def lines(name):
        yield await read(name)

    async def node(folder):
        with Cache(tmp_path / folder, remote=tmp_path / "remote") as cache:
            name = str(tmp_path / "data")
            found = [await cache.memoize(read)(name)]
            found += [line async for line in cache.memoize(lines)(name)]
            return found, cache.stats().hits

    assert [asyncio.run(node(folder)) for folder in "ab"] == [(["x", "x"], 0), (["x", "x"], 2)]
    assert threads and threading.current_thread() not in threads


def test_a_task_that_is_cancelled_as_it_takes_a_lease_gives_it_back(tmp_path, monkeypatch):
    from underlay_diskcache._tiers.shared.lease import Lease

    polling, cancelled, poll = threading.Event(), threading.Event(), Lease.poll
    monkeypatch.setattr(
        Lease, "poll", lambda self: (polling.set(), cancelled.wait(120), poll(self))[2]
    )

    @Cache(tmp_path / "local", remote=tmp_path / "remote").memoize
    async def work():
        return 1

    async def main():
        task = asyncio.create_task(work())
        await asyncio.to_thread(polling.wait, 120)
        task.cancel()
        await asyncio.sleep(0)
        cancelled.set()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert [
        name for *_, names in os.walk(tmp_path / "remote") for name in names if "lease" in name
    ] == []
