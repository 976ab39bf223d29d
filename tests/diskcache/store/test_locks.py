import errno
import fcntl
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support import run_code
from underlay_diskcache._runtime.errors import MISSING

from .support import started

KEY, OTHER = b"k" * 16, b"o" * 16

HOLDER = """
    import os, sys
    from underlay_diskcache import Cache

    with Cache(sys.argv[1])._store.lock(b"k" * 16):
        if os.fork():  # the child outlives the holder, until its input is closed
            print("held")
        sys.stdin.read()
"""


def is_free(cache, digest):
    claim = cache._store.lock(digest)
    try:
        return claim.poll()
    finally:
        claim.release()


def test_threads_that_miss_together_compute_once(cache):
    store, computed = cache._store, []

    def result(_):
        with store.lock(KEY):
            if store.load(KEY) is MISSING:
                computed.append(time.sleep(0.05))
                store.save_many([KEY], [42], function="f")
        return store.load(KEY)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(result, range(8))) == [42] * 8
    assert len(computed) == 1


def test_processes_that_miss_together_compute_once(cache):
    code = """
        import sys, time
        from underlay_diskcache import Cache

        cache = Cache(sys.argv[1])
        print("ready")
        input()
        with cache._store.lock(b"k" * 16):
            if "key" not in cache:
                print("computed", time.sleep(0.2))
                cache["key"] = 1
    """
    with ExitStack() as stack:
        processes = [stack.enter_context(started(code, cache.directory)) for _ in range(4)]
        assert [process.stdout.readline() for process in processes] == ["ready\n"] * 4
        for process in processes:
            print(file=process.stdin, flush=True)
        assert sum("computed" in process.communicate()[0] for process in processes) == 1


def test_a_killed_holder_frees_its_lock_though_its_child_lives(cache):
    with started(HOLDER, cache.directory) as holder:
        holder.stdout.readline()
        assert (is_free(cache, KEY), is_free(cache, OTHER)) == (False, True)
        holder.kill()
        holder.wait()
        assert is_free(cache, KEY)


def test_a_lock_is_reentrant_and_outlasts_the_others_of_its_process(cache):
    with cache._store.lock(KEY):
        with cache._store.lock(KEY), cache._store.lock(OTHER):
            cache["key"] = bytes(100_000)
        cache.close()
        assert not is_free(cache, KEY)
        code = f"""
            from underlay_diskcache import Cache
            store = Cache({str(cache.directory)!r})._store
            print([store.lock(letter * 16).poll() for letter in (b"k", b"o")])
        """
        assert run_code(code).stdout == "[False, True]\n"
    assert is_free(cache, KEY)


def test_with_no_locks_on_the_file_system_the_cache_still_works(cache, monkeypatch):
    def unsupported(*args):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "lockf", unsupported)
    with cache._store.lock(KEY):
        cache["key"] = bytes(100_000)
    assert cache["key"] == bytes(100_000)


@pytest.mark.parametrize("leaves_first", ["parent", "child"])
def test_no_commit_is_lost_across_a_fork(cache, leaves_first):
    run_code(f"""
        import os
        from underlay_diskcache import Cache

        cache = Cache({str(cache.directory)!r})
        cache["before"] = 1
        (opened, tell_opened), (left, tell_left) = os.pipe(), os.pipe()
        side = "parent" if os.fork() else "child"
        if side == {leaves_first!r}:
            cache["first"] = 1
            os.read(opened, 1)
            cache.close()
            os.write(tell_left, b".")
        else:
            cache["second"] = 1
            os.write(tell_opened, b".")
            os.read(left, 1)
            cache["last"] = 1
        if side == "parent":
            os.wait()
        os._exit(0)
    """)
    assert [cache.get(key) for key in ("before", "first", "second", "last")] == [1] * 4


@pytest.mark.parametrize("slow_import", ["platformdirs", "numpy"])
def test_a_child_forked_during_another_threads_first_use_does_not_hang(cache, slow_import):
    cache["key"] = [pytest.importorskip("numpy").ones(2)]
    run_code(f"""
        import os, signal, sys, threading, time
        from underlay_diskcache import Cache

        importing = threading.Event()

        def slow_down(event, args):
            wanted = event == "import" and args[0].startswith("{slow_import}.")
            if wanted and not importing.is_set():
                importing.set()
                time.sleep(0.3)

        sys.addaudithook(slow_down)
        cache = Cache({str(cache.directory)!r})
        threading.Thread(target=cache.get, args=["key"]).start()
        assert importing.wait(60)
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(int(cache["key"][0].sum() != 2))
        assert os.wait()[1] == 0
    """)
