"""An entry's bytes: the header, the checks, and the value inside."""

import hashlib
import pickle
import re
import struct
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from hmac import compare_digest
from typing import Any, NamedTuple

from xxhash import xxh3_64_digest, xxh3_128

from .._runtime.errors import MISSING, DamagedEntry, StoreError, UnusableEntry
from .layout import ALIGNMENT, aligned_buffer, lay_out, load_arrays
from .pickling import ATOMS, dump
from .secret import VARIABLE, Signer, secret_path
from .unsigned import load_unsigned

Chunk = bytes | memoryview
Loaded = tuple[Any, bytes, float]  # the value, its function, and the seconds that it took

# Four letters and the version. The two have one layout; version 2 says that the writer recorded the
# inputs of calls, and keeps such entries from a release that would not check them.
MAGIC, RECORDED_MAGIC = _MAGICS = b"ULCE\x01\x00\x00\x00", b"ULCE\x02\x00\x00\x00"
PLAIN, OBJECT, BYTES, ARRAY, INDEX = range(5)
# The function under which records of inputs are stored. Reading them is not counted as a hit.
INPUTS = "(inputs)"
# Data this large is a payload: it is mapped, and has a hash of its own so that a hit need not read
# it. Everything else is sealed: read, and checked, on every hit.
PAYLOAD_SIZE = 1 << 20
MAX_FUNCTION_LENGTH = 1000

_FIELDS = struct.Struct("<16sddQQIHH")
_HEADER = struct.Struct("<8s8s16s" + _FIELDS.format[1:])
HEADER_SIZE = _HEADER.size
_unpack_header = _HEADER.unpack_from
_HASH_SIZE = 16
_UNSIGNED = bytes(16)
_NUMBER_SIZE = 21  # of the longest pickle that matches:
_NUMBER = re.compile(
    rb"(?s)\x80\x05(?:[N\x88\x89]|K.|\x95\x04\0{7}M..|\x95\x06\0{7}J....|\x95\n\0{7}G.{8})\."
)


class InputIndex(bytes):
    """What stands under the key of a call that had inputs: the ids of its records, in a row."""

    __slots__ = ()


_RAW_KINDS: dict[type, int] = {bytes: BYTES, InputIndex: INDEX}


@dataclass(slots=True)
class Entry:
    """An entry that is ready to be written: the sealed part, then views of the value's memory."""

    digest: bytes
    function: str
    expires: float  # 0 for never
    size: int
    chunks: Sequence[Chunk]
    # The rest is for the local index alone.
    summary: tuple[bytes, str] | None = None  # its call's key and arguments
    manifest: bytes | None = None  # what went into that key
    line: Any = None  # its line in the catalog, if it is a pack


class Header(NamedTuple):
    magic: bytes
    checksum: bytes
    signature: bytes
    digest: bytes
    expires: float
    seconds: float
    data_size: int
    body_size: int
    table_size: int
    function_size: int
    kind: int

    @classmethod
    def read(cls, start: bytes) -> "Header":
        """The header as it claims to be: nothing but the version is checked yet."""
        if not start.startswith(_MAGICS) or len(start) < HEADER_SIZE:
            raise _refusal(start)
        return cls._make(_unpack_header(start))

    @property
    def size(self) -> int:
        head = HEADER_SIZE + self.function_size + self.table_size + self.body_size
        return head + _gap(head, self.data_size) + self.data_size

    @property
    def sealed_size(self) -> int:
        return self.size - (self.data_size if self.data_size >= PAYLOAD_SIZE else 0)

    def function(self, start: bytes) -> str:
        return start[HEADER_SIZE : HEADER_SIZE + self.function_size].decode(errors="replace")


def _gap(head_size: int, data_size: int) -> int:
    """The bytes between the body and the data: padding, which ends with a payload's hash."""
    hash_size = _HASH_SIZE if data_size >= PAYLOAD_SIZE else 0
    return hash_size + -(head_size + hash_size) % ALIGNMENT if data_size else 0


def _refusal(start: bytes) -> Exception:
    version = int.from_bytes(start[4:8], "little")
    if start.startswith(MAGIC[:4]) and 1 < version < 256:
        return UnusableEntry(f"format version {version} is newer than this release")
    return DamagedEntry("no header")


def payload_hasher(kind: int) -> Any:
    """An object's payload must resist forgery, as the object may trust it; plain data need not."""
    return hashlib.sha256() if kind == OBJECT else xxh3_128()


def pack(
    digest: bytes,
    value: Any,
    function: str,
    seconds: float,
    expires: float,
    signer: Signer,
    magic: bytes = RECORDED_MAGIC,
) -> Entry:
    """The entry for `value`. Raises `StoreError` if there can be none."""
    name = function.encode()
    raw = _RAW_KINDS.get(type(value))
    kind, body, table, data = (raw, value, b"", []) if raw else _serialize(value)
    data_size = sum(map(len, data)) if data else 0
    fields = _FIELDS.pack(
        digest, expires, seconds, data_size, len(body), len(table), len(name), kind
    )
    parts: list[Chunk] = [fields, name, table, body]
    payload: list[Chunk] = []
    if data_size:
        gap = _gap(HEADER_SIZE + len(name) + len(table) + len(body), data_size)
        if data_size < PAYLOAD_SIZE:
            parts += [bytes(gap), *data]
        else:
            payload, hasher = data, payload_hasher(kind)
            for chunk in payload:
                hasher.update(chunk)
            parts.append(hasher.digest()[:_HASH_SIZE].rjust(gap, b"\0"))
    rest = b"".join(parts)

    # On plain data a signature only lets us use the fast unpickler: not worth hashing much more.
    wanted = kind == OBJECT or (kind == PLAIN and (payload or data_size < 64 * len(body)))
    signature = signer.sign(rest) if wanted else b""
    if not signature and kind == OBJECT:
        raise StoreError(
            f"cannot store a value of type {type(value).__qualname__}: objects are signed, and "
            f"the secret cannot be kept in {secret_path()}; set {VARIABLE}"
        )
    rest = (signature or _UNSIGNED) + rest
    sealed = magic + xxh3_64_digest(rest) + rest
    size = len(sealed) + (data_size if payload else 0)
    return Entry(digest, function, expires, size, [sealed, *payload])


def _serialize(value: object) -> tuple[int, bytes, bytes, list[Chunk]]:
    try:
        body, arrays, plain = dump(value)
        table, data = lay_out(arrays) if arrays else (b"", [])
    except StoreError:
        raise
    except Exception as error:  # pickling runs the value's own code
        cause = "it is nested past the recursion limit" if type(error) is RecursionError else error
        raise StoreError(
            f"cannot store a value of type {type(value).__qualname__}: {cause}"
        ) from error
    if plain and arrays and hasattr(value, "shape"):  # the value is its one array
        return ARRAY, b"", table, data
    return PLAIN if plain else OBJECT, body, table, data


def snapshot(value: Any) -> tuple[Any, int]:
    """A copy of `value` as a hit would give it, and its size; or else a `StoreError`."""
    if type(value) in ATOMS or type(value) is bytes:
        return value, 0
    kind, body, table, data = _serialize(value)
    memory, position = aligned_buffer(sum(map(len, data))), 0
    for chunk in data:
        memory[position : position + len(chunk)] = chunk
        position += len(chunk)
    try:
        arrays = load_arrays(table, memory) if table else []
        copy = arrays[0] if kind == ARRAY else pickle.loads(body, buffers=arrays)
    except Exception as error:
        raise StoreError(f"cannot rebuild a {type(value).__qualname__}: {error!r}") from error
    return copy, len(body) + position


def check_payload(sealed: bytes, hasher: Any) -> None:
    if hasher.digest()[:_HASH_SIZE] != sealed[-_HASH_SIZE:]:
        raise DamagedEntry("wrong hash of the payload")


@lru_cache(maxsize=1024)
def _number(body: bytes) -> Any:
    """A pickle of one number, a flag or None is harmless whoever wrote it, signed or not."""
    return pickle.loads(body) if _NUMBER.fullmatch(body) else MISSING


def unpack(
    sealed: bytes, payload: memoryview | None, digest: bytes, signer: Signer, build: bool = True
) -> Loaded:
    """Check the sealed part and, if `build`, make the value.

    Every hit comes through here, so it makes no `Header`.
    """
    try:
        (magic, checksum, signature, key, expires, seconds, data_size, body_size, table_size,
         function_size, kind) = _unpack_header(sealed)  # fmt: skip
    except struct.error:
        raise _refusal(sealed) from None
    if magic not in _MAGICS:
        raise _refusal(sealed)
    view = sealed if len(sealed) < 4096 else memoryview(sealed)  # short copies are cheaper
    if checksum != xxh3_64_digest(view[16:]) or key != digest:
        raise DamagedEntry("wrong checksum or key")
    if expires and expires <= time.time():
        raise UnusableEntry("expired")
    table_start = HEADER_SIZE + function_size
    body_start = table_start + table_size
    function = sealed[HEADER_SIZE:table_start]
    if kind == BYTES:
        return sealed[body_start:] if build else None, function, seconds
    if kind == INDEX:
        return InputIndex(sealed[body_start:]), function, seconds
    is_short = kind == PLAIN and len(sealed) - body_start <= _NUMBER_SIZE
    if is_short and (number := _number(sealed[body_start:])) is not MISSING:
        return number, function, seconds
    signed = signature != _UNSIGNED and compare_digest(signature, signer.sign(view[32:]))
    if not signed and kind not in (PLAIN, ARRAY):
        raise UnusableEntry("not signed with our secret")
    if not build:
        return None, function, seconds
    body = view[body_start : body_start + body_size]
    try:
        if signed and not table_size:
            return pickle.loads(body), function, seconds
        arrays = []
        if table_size:
            if payload is None:
                data = view[max(0, len(sealed) - data_size) :]
                payload = aligned_buffer(len(data))
                payload[:] = data
            arrays = load_arrays(sealed[table_start:body_start], payload)
        if kind == ARRAY:
            return arrays[0], function, seconds
        if signed:
            return pickle.loads(body, buffers=arrays), function, seconds
        return load_unsigned(bytes(body), arrays), function, seconds
    except Exception as error:  # a class that has moved, a library or GPU that is not here...
        raise UnusableEntry(f"cannot be rebuilt: {error!r}") from error
