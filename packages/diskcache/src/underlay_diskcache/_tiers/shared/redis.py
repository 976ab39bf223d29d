"""Redis or Valkey, with one string for each entry."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from .backend import (
    CHUNK,
    LAYOUT,
    LEASE_BYTES,
    Absent,
    Backend,
    Bytes,
    Holder,
    Stored,
    TooLarge,
    blocks,
    pages_of,
)

_PREFIX = f"underlay:{LAYOUT}:"
_BATCH = 128

# Entries expire in a century. What is left of that gives their age by the server's clock, and makes
# them eligible for the `volatile-*` eviction policies, which spare keys that never expire.
_CENTURY_MS = 100 * 365 * 24 * 3600 * 1000
_UPLOAD_MS = 3600 * 1000


def _set_of(prefix: str) -> str:
    """Where the enlisted names are, as a scan for them would go through the whole database."""
    return f"{_PREFIX}{prefix}.names"


class RedisBackend(Backend):
    def __init__(self, url: str, timeout: float) -> None:
        self._client = redis.Redis.from_url(
            url,
            socket_timeout=timeout,
            socket_connect_timeout=timeout,
            retry=Retry(NoBackoff(), 1),  # for a pooled connection that the server has closed
            retry_on_error=[redis.ConnectionError],
        )

    def read(self, name: str, limit: float) -> Iterator[bytes]:
        key = _PREFIX + name
        size, chunk = self._ask([("STRLEN", key), ("GETRANGE", key, 0, CHUNK - 1)])
        if not size:
            raise Absent
        if size > limit:
            raise TooLarge
        for start in range(0, size, CHUNK):
            if start:
                [chunk] = self._ask([("GETRANGE", key, start, start + CHUNK - 1)])
            if len(chunk or b"") != min(CHUNK, size - start):  # evicted or replaced meanwhile
                raise Absent
            yield chunk

    def read_many(self, names: Sequence[str], limit: int) -> Iterator[tuple[str, bytes | None]]:
        for batch in pages_of(names, _BATCH):
            replies = self._ask(("GETRANGE", _PREFIX + name, 0, limit) for name in batch)
            for name, data in zip(batch, replies, strict=True):
                yield name, None if len(data or b"") > limit else data or b""

    def write(self, name: str, source: Iterable[Bytes], size: int) -> Iterator[None]:
        if size <= CHUNK:
            yield from self.write_many([(name, b"".join(source))])
            return
        # In pieces, so that neither end needs a second copy and other clients get their turn.
        partial = f"{_PREFIX}{name}.{os.urandom(8).hex()}.part"
        try:
            length = 0
            for block in blocks(source, CHUNK):
                append = ("APPEND", partial, memoryview(block))
                length, _ = self._ask([append, ("PEXPIRE", partial, _UPLOAD_MS)])
                yield
            if length != size:
                raise OSError("the server evicted an entry while it was being written")
            key = _PREFIX + name
            self._ask([("RENAME", partial, key), ("PEXPIRE", key, _CENTURY_MS)], atomic=True)
        except (redis.ResponseError, OSError, GeneratorExit):  # the server is still there
            self._client.unlink(partial)
            raise

    def write_many(self, entries: Iterable[tuple[str, bytes]]) -> Iterator[None]:
        for batch in pages_of(entries, _BATCH):
            self._ask(("SET", _PREFIX + name, data, "PX", _CENTURY_MS) for name, data in batch)
            yield

    def delete(self, names: Sequence[str]) -> Iterator[None]:
        for batch in pages_of(names, _BATCH):
            unlisted = [("SREM", _set_of(name[:8]), name) for name in batch]
            self._ask([("UNLINK", *(_PREFIX + name for name in batch)), *unlisted])
            yield

    def names(self, prefix: str) -> Iterator[str]:
        for name in self._client.sscan_iter(_set_of(prefix), count=1000):
            yield name.decode(errors="replace")

    def enlist(self, name: str, prefix: str) -> Iterator[None]:
        self._ask([("SADD", _set_of(prefix), name), ("PEXPIRE", _set_of(prefix), _CENTURY_MS)])
        yield

    def listing(self) -> Iterator[Stored]:
        cursor, seen = None, set()
        while cursor != 0:
            cursor, keys = self._client.scan(cursor or 0, match=_PREFIX + "*", count=1000)
            keys = [key for key in set(keys) if key not in seen]  # SCAN may repeat a key
            seen.update(keys)
            replies = self._ask((command, key) for key in keys for command in ("STRLEN", "PTTL"))
            for key, size, left in zip(keys, replies[::2], replies[1::2], strict=True):
                name = key.decode(errors="replace").removeprefix(_PREFIX)
                if size and "." not in name:  # leases and partial uploads expire by themselves
                    yield Stored(name, size, (_CENTURY_MS - left) / 1000)
            yield Stored("", 0, 0)  # progress, through a database that is mostly not ours

    def claim(self, name: str, record: bytes, seconds: float) -> bool:
        return bool(self._client.set(_PREFIX + name, record, nx=True, px=int(seconds * 1000) + 1))

    def renew(self, name: str, record: bytes, seconds: float) -> None:
        self._client.pexpire(_PREFIX + name, int(seconds * 1000) + 1)

    def holder(self, name: str) -> Holder | None:
        key = _PREFIX + name
        record, left = self._ask([("GETRANGE", key, 0, LEASE_BYTES - 1), ("PTTL", key)])
        if not record or left == -2:
            return None
        # The server expires leases itself. One with no expiry is not of our making.
        return Holder(record, float("inf") if left == -1 else 0)

    def _ask(self, commands: Iterable[tuple[object, ...]], atomic: bool = False) -> list[Any]:
        """Replies, in one round trip. A key that is not a string gives None."""
        pipeline = self._client.pipeline(transaction=atomic)
        for command in commands:
            pipeline.execute_command(*command)
        replies = pipeline.execute(raise_on_error=False)  # its own errors would quote the value
        for reply in replies:
            if isinstance(reply, Exception) and "WRONGTYPE" not in str(reply):
                raise reply
        return [None if isinstance(reply, Exception) else reply for reply in replies]
