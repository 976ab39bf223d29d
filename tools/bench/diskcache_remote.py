"""A remote hit beside a plain download of the same bytes, from real servers on loopback."""

import contextlib
import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

from tests.servers import RedisServer, S3Server, Unavailable
from underlay_diskcache import Cache

from .harness import Row, peak_memory, race

SIZE = 256_000_000


@contextlib.contextmanager
def workspace():
    with tempfile.TemporaryDirectory() as folder:
        try:
            yield Path(folder)
        except Unavailable as missing:
            print(f"left out: {missing}", file=sys.stderr)


def compare(kind, folder, url, peer, download, read):
    """`download(name, path)` and `read(name)` are the client library's own ways to get an entry."""
    array = np.random.default_rng(0).random(SIZE // 8)
    with Cache(folder / "writer", remote=url) as writer:
        writer["array"] = array
        [entry] = writer.entries()
        writer.clear()
    copy = folder / "copy"

    with Cache(folder / "reader", remote=url) as cache:

        def empty():
            cache.clear()
            copy.unlink(missing_ok=True)

        def flushed():
            download(entry.digest, copy)
            with copy.open("r+b") as file:
                os.fsync(file.fileno())

        assert np.array_equal(cache["array"], array) and cache.stats().remote_hits == 1
        flushed()
        assert copy.read_bytes().endswith(array.data)
        ours, plain, durable = race(
            lambda: cache["array"],
            lambda: download(entry.digest, copy),
            flushed,
            between=empty,
            number=1,
            rounds=3,
        )
        work = f"256 MB remote hit, {kind}"
        yield Row(work, peer, ours, plain, goal=1 / 1.5)
        yield Row(work, f"{peer}, then `fsync`", ours, durable)

        empty()
        held, whole = peak_memory(lambda: cache["array"]), peak_memory(lambda: read(entry.digest))
        yield Row(f"peak memory of that hit, {kind}", "reading it whole", held, whole, unit="B")

        with Cache(folder / "alone") as alone:
            cache["small"] = alone["small"] = 1
            assert cache["small"] == alone["small"]
            ours, theirs = race(lambda: cache["small"], lambda: alone["small"])
        yield Row(f"local hit with a remote, {kind}", "with none", ours, theirs, goal=0.95)


def bench_folder():
    with workspace() as folder:

        def path(name):
            return folder / "shared" / "entries-v1" / name[:2] / name

        yield from compare(
            "folder",
            folder,
            folder / "shared",
            "`shutil.copyfile`",
            lambda name, target: shutil.copyfile(path(name), target),
            lambda name: path(name).read_bytes(),
        )


def bench_redis():
    with workspace() as folder, RedisServer(folder) as server, server.connect() as client:

        def read(name):
            return client.get(f"underlay:entries-v1:{name}")

        yield from compare(
            "Redis",
            folder,
            server.url,
            "redis-py `get` to a file",
            lambda name, target: target.write_bytes(read(name)),
            read,
        )


def bench_s3():
    with (
        workspace() as folder,
        S3Server(folder) as server,
        mock.patch.dict(os.environ, server.environment),
    ):
        import s3fs

        system = s3fs.S3FileSystem(skip_instance_cache=True)

        def path(name):
            return f"{server.bucket}/entries-v1/{name[:2]}/{name}"

        yield from compare(
            "S3",
            folder,
            f"s3://{server.bucket}",
            "s3fs `get_file`",
            lambda name, target: system.get_file(path(name), str(target)),
            lambda name: system.cat_file(path(name)),
        )
