"""Digests of the keys that `Cache.set` takes.

These digests are stored data: a plain key must give the same one in every release and every Python.
"""

import struct

from xxhash import xxh3_128_digest


def key_digest(key: object) -> bytes:
    """The 16 bytes that name `key`'s entry."""
    if type(key) is str:
        return xxh3_128_digest(b"s" + key.encode("utf-8", "surrogatepass"))
    try:
        return xxh3_128_digest(_encode(key))
    except RecursionError:
        raise ValueError("a cache key cannot contain itself, or nest hundreds deep") from None


def table_digest(table: str, fields: dict[object, object]) -> bytes:
    """The digest of a row of `diskcache_put`, which no key of `Cache.set` has."""
    return xxh3_128_digest(b"T" + key_digest((table, fields)))


def _encode(key: object) -> bytes:
    if type(key) is str:
        return b"s" + key.encode("utf-8", "surrogatepass")
    if type(key) is int:
        return b"i%x" % key
    if type(key) is bytes:
        return b"b" + key
    if type(key) is float:
        return b"f" + struct.pack("<d", key)
    if type(key) is bool:
        return b"1" if key else b"0"
    if key is None:
        return b"n"
    if type(key) is tuple:
        return b"t" + b"".join(map(_part, key))
    if type(key) is list:
        return b"l" + b"".join(map(_part, key))
    if type(key) is dict:
        return b"d" + b"".join(sorted(map(_part, key.items())))
    if type(key) is set or type(key) is frozenset:
        return b"e" + b"".join(sorted(map(_part, key)))
    from .._keys import digest_of

    return b"o" + digest_of(key)


def _part(key: object) -> bytes:
    return xxh3_128_digest(_encode(key))
