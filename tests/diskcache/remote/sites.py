"""An empty remote of each kind, which a test can look into and break without going through ours."""

import contextlib
import os
import shutil
import threading
from unittest import mock

from underlay_diskcache._entry.format import Entry
from underlay_diskcache._tiers.claim import Claim
from underlay_diskcache._tiers.shared.tier import SharedTier


def open_remote(url, readonly=False):
    """A shared tier with no cache in front of it. It counts its own `errors`."""
    remote = SharedTier(url, readonly)
    remote.errors = 0
    remote.on_error = lambda: setattr(remote, "errors", remote.errors + 1)
    return remote


def as_entries(contents):
    return [Entry(bytes.fromhex(name), "", 0, len(data), [data]) for name, data in contents.items()]


def leased(remote, name):
    """A context that waits for the lease on `name`, and holds it."""
    return Claim(None, bytes.fromhex(name), [remote])


class FolderSite:
    def __init__(self, root):
        self.root = root
        self.url = root.as_uri()

    def path(self, name):
        return self.root / "entries-v1" / name[:2] / name

    def names(self):
        return sorted(path.name for path in self.root.glob("entries-v1/*/*"))

    def get(self, name):
        return self.path(name).read_bytes()

    def put(self, name, data):
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        self.path(name).write_bytes(data)

    @contextlib.contextmanager
    def stopped(self):
        """Every access fails, as on a mount whose server has gone."""
        shutil.rmtree(self.root, ignore_errors=True)
        self.root.touch()
        try:
            yield
        finally:
            self.root.unlink()

    @contextlib.contextmanager
    def frozen(self):
        """Every open blocks, as on a hard mount whose server has gone."""
        thawed = threading.Event()
        real_open = os.open

        def blocking_open(path, *args, **options):
            if str(path).startswith(str(self.root)):
                thawed.wait()
            return real_open(path, *args, **options)

        with mock.patch("os.open", blocking_open):
            try:
                yield
            finally:
                thawed.set()


class RedisSite:
    prefix = "underlay:entries-v1:"

    def __init__(self, server):
        self.url = server.url
        self.client = server.connect()
        self.client.flushall()
        self.stopped, self.frozen = server.stopped, server.frozen

    def names(self):
        keys = self.client.keys(self.prefix + "*")
        return sorted(key.decode().removeprefix(self.prefix) for key in keys)

    def get(self, name):
        return self.client.get(self.prefix + name)

    def put(self, name, data):
        self.client.set(self.prefix + name, data, keepttl=True)


class S3Site:
    def __init__(self, server):
        self.bucket = server.bucket
        self.prefix = f"team/{os.urandom(4).hex()}"
        self.url = f"s3://{self.bucket}/{self.prefix}"
        self.client = server.connect()
        self.stopped, self.frozen = server.stopped, server.frozen

    def key(self, name):
        return f"{self.prefix}/entries-v1/{name[:2]}/{name}"

    def names(self):
        listing = self.client.list_objects_v2(Bucket=self.bucket, Prefix=self.prefix + "/")
        return sorted(item["Key"].rpartition("/")[2] for item in listing.get("Contents", ()))

    def get(self, name):
        return self.client.get_object(Bucket=self.bucket, Key=self.key(name))["Body"].read()

    def put(self, name, data):
        self.client.put_object(Bucket=self.bucket, Key=self.key(name), Body=data)
