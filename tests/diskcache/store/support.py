"""Looking into a cache's folder, and writing entries as a stranger would from the manual."""

import json
import struct
import subprocess
import sys
import textwrap
from contextlib import closing, contextmanager

import apsw
import pytest
from xxhash import xxh3_64_digest

from underlay_diskcache import Cache
from underlay_diskcache._cache.plain_keys import key_digest

PLAIN, OBJECT, BYTES, ARRAY = range(4)
LARGE = 2 << 20  # bytes of array data that are mapped, not read


def root(cache):
    return cache.directory / "underlay-v1"


def entry_files(cache):
    return sorted(root(cache).glob("entries/*/*"))


def drafts(cache):
    return sorted(root(cache).glob("drafts/*"))


def disk_use(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def sql(cache, statement, *bindings):
    with closing(apsw.Connection(str(root(cache) / "index.sqlite"))) as db:
        return db.execute(statement, bindings).fetchall()


def row_id(key):
    return int.from_bytes(key_digest(key)[:8], signed=True)


def stored(cache, key):
    return sql(cache, "SELECT entry FROM entries WHERE id = ?", row_id(key))[0][0]


def plant(cache, key, entry):
    cache[key] = None
    sql(cache, "UPDATE entries SET entry = ? WHERE id = ?", entry, row_id(key))


def forge(key, kind, body=b"", table=None, data=b"", signature=bytes(16)):
    """A small entry with a sound checksum."""
    table = b"" if table is None else json.dumps(table).encode()
    rest = signature + key_digest(key)
    rest += struct.pack("<ddQQIHH", 0, 0, len(data), len(body), len(table), 0, kind) + table + body
    rest += bytes(-(16 + len(rest)) % 64) + data if data else b""
    return b"ULCE\x01\0\0\0" + xxh3_64_digest(rest) + rest


def flip(path, position):
    """Change one byte in place."""
    with path.open("r+b") as file:
        file.seek(position, 0 if position >= 0 else 2)
        byte = file.read(1)[0]
        file.seek(-1, 1)
        file.write(bytes([byte ^ 0xFF]))


def as_stranger(cache):
    """The same folder, for a user with another secret."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNDERLAY_CACHE_SECRET", "a stranger's secret")
        return Cache(cache.directory)


def round_trip(cache, value):
    cache["value"] = value
    return cache["value"]


@contextmanager
def started(code, *args):
    """A Python program that runs beside the test, and is killed at the end of the block."""
    command = [sys.executable, "-u", "-c", textwrap.dedent(code), *map(str, args)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
