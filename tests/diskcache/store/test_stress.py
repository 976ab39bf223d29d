"""Crowds, forks, kills and damage: no wrong value, no hang, no lasting error."""

import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import ROOT, run_code, run_python
from underlay_diskcache import Cache

from .support import LARGE, disk_use, drafts, entry_files, flip, sql

np = pytest.importorskip("numpy")
workload = pytest.importorskip("tests.diskcache.store.workload")

pytestmark = pytest.mark.stress


def assert_sound(cache):
    """No damage, no leftovers, true totals, and it works."""
    assert cache.verify() == []
    assert_tidy(cache)
    assert workload.work(cache, "afterwards", steps=100) > 0


def assert_tidy(cache):
    ((entries, size, files),) = sql(cache, "SELECT count(*), total(size), count(file) FROM entries")
    assert (len(cache), cache.stats().size) == (entries, size)
    assert (len(entry_files(cache)), drafts(cache)) == (files, [])
    assert size <= cache.size_limit


def test_8_processes_of_4_threads_read_write_and_evict(tmp_path):
    def run(seed):
        return int(run_python("-m", workload.__name__, tmp_path, seed, 120, cwd=ROOT).stdout)

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(run, range(8))) > 100
    cache = Cache(tmp_path, workload.LIMIT)
    assert_tidy(cache)
    assert disk_use(tmp_path) < cache.size_limit * 1.2
    assert_sound(cache)


def test_dataloader_workers_are_forked_while_threads_use_the_cache(tmp_path):
    pytest.importorskip("torch")
    code = f"""
        import torch
        from tests.diskcache.store.workload import *

        cache = Cache({str(tmp_path / "items")!r})
        busy = Cache({str(tmp_path / "busy")!r}, LIMIT)

        class Items(torch.utils.data.Dataset):
            def __len__(self):
                return 24

            def __getitem__(self, index):
                work(busy, random.random(), steps=3)
                if (item := cache.get(index)) is None:
                    cache[index] = item = torch.full([300_000], index)
                return item

        with ThreadPoolExecutor(1) as pool:
            background = pool.submit(work_in_threads, busy, "parent", threads=2, steps=300)
            for epoch in range(4):
                loader = torch.utils.data.DataLoader(
                    Items(), batch_size=None, num_workers=3, multiprocessing_context="fork",
                    timeout=100,
                )
                for index, item in enumerate(loader):
                    assert torch.equal(item, torch.full([300_000], index))
                    cache["epoch"] = epoch
            background.result()
    """
    run_code(code, cwd=ROOT, timeout=200)
    stats = Cache(tmp_path / "items").stats()
    assert (stats.entries, stats.misses, stats.hits) == (25, 24, 72)
    assert_sound(Cache(tmp_path / "busy", workload.LIMIT))


def test_200_kills_at_random_moments(tmp_path):
    code = f"""
        import os, signal, time
        from tests.diskcache.store.workload import *

        def start(seed):
            ready, tell = os.pipe()
            if (child := os.fork()) == 0:
                os.write(tell, b".")
                work(cache, seed)  # it ends only if it fails
            os.read(ready, 1), os.close(ready), os.close(tell)
            return child

        cache, generator, leftovers = Cache({str(tmp_path)!r}, LIMIT), random.Random(0), 0
        for round in range(100):
            if round % 10 == 0:  # so that some die while they make the index
                import shutil
                shutil.rmtree(cache.directory, ignore_errors=True)
            for child in [start(f"{{round}}a"), start(f"{{round}}b")]:
                time.sleep(generator.random() ** 2 / 10)
                os.kill(child, signal.SIGKILL)
                assert os.waitpid(child, 0)[1] == signal.SIGKILL
            leftovers += any(cache.directory.glob("*/drafts/*"))
            for key in range(KEYS):
                check(key, cache.get(key))
            with cache._store.lock(bytes(16)):
                cache["alive"] = round
            assert cache["alive"] == round
            assert cache._store.local.index.replacements == 0
        print(leftovers)
    """
    assert int(run_code(code, cwd=ROOT).stdout) > 0
    cache = Cache(tmp_path, workload.LIMIT)
    cache.verify()  # a kill may leave a row whose file has gone
    assert_sound(cache)


def damages(size, generator):
    yield os.unlink
    for length in {0, 1, 100, size // 2, max(0, size - 1), generator.randrange(size + 1)}:
        yield lambda path, length=length: os.truncate(path, length)
    yield lambda path: path.write_bytes(bytes(size))
    yield lambda path: path.write_bytes(generator.randbytes(size))
    for position in generator.sample(range(size), min(size, 6)):
        yield lambda path, position=position: flip(path, position)


def assert_misses_then_heals(folder, keys):
    with Cache(folder, verify=True) as cache:
        hits = sum(workload.check(key, cache.get(key)) for key in keys)
        cache.stats(), cache.entries(), len(cache)
        for key in keys:
            cache[key] = workload.make(key, 1)
        cache.verify()
        cache.prune(size=0)
        cache["healed"] = 1
        assert (cache["healed"], len(cache), entry_files(cache)) == (1, 1, [])
    return hits


@pytest.mark.parametrize("ending", ["closed", "killed"])
def test_every_file_is_truncated_or_damaged_in_turn(tmp_path, ending):
    original, copy, keys = tmp_path / "original", tmp_path / "copy", range(7)
    cache = Cache(tmp_path / "open")
    for key in keys:
        cache[key] = workload.make(key, 1)
    if ending == "closed":
        cache.close()
    # Copied by another process: closing an index's file here would drop our locks on it.
    run_code(f"import shutil; shutil.copytree({str(cache.directory)!r}, {str(original)!r})")
    files = sorted(path for path in original.glob("*/**/*") if path.is_file())
    assert len(files) == (5 if ending == "closed" else 7)
    hits = []
    for file in files:
        for damage in damages(file.stat().st_size, random.Random(file.name[:5])):
            shutil.copytree(original, copy)
            damage(copy / file.relative_to(original))
            hits.append(assert_misses_then_heals(copy, keys))
            shutil.rmtree(copy)
    assert {0, 6, 7} <= set(hits)


def test_the_index_is_damaged_in_its_header_and_in_every_page(tmp_path):
    original, copy, keys = tmp_path / "original", tmp_path / "copy", [0, 1, 2, 3, 6, 7, 13]
    with Cache(original) as cache:
        for key in keys:
            cache.set(key, workload.make(key, 1), ttl=3600)
            cache[key]
    index = "underlay-v1/index.sqlite"
    content = (original / index).read_bytes()
    generator = random.Random(0)
    positions = list(range(110))
    for page in range(0, len(content), 4096):
        used = [at for at in range(page, page + 4096) if content[at]]
        positions += used[:6] + generator.sample(used, min(len(used), 8))
    for position in positions:
        shutil.copytree(original, copy)
        flip(copy / index, position)
        print("byte", position)
        assert_misses_then_heals(copy, keys[:3])
        shutil.rmtree(copy)


def test_100_000_hits_can_be_held(cache):
    """More than the kernel's 65,530 maps, and far more than the descriptors."""
    code = f"""
        import resource, numpy as np
        from underlay_diskcache import Cache

        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        cache = Cache({str(cache.directory)!r})
        for size in (100, 33_000, {LARGE}):
            cache[size] = np.ones(size, "u1")
        hits = [cache[size] for size in [100] * 66_000 + [33_000] * 4000 + [{LARGE}] * 30_000]
        assert all(hit[-1] == 1 for hit in hits[::50])
    """
    run_code(code)
