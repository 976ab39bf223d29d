"""Bringing entries from a shared tier into the local one. Nothing is used before it is checked."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, BinaryIO

from .._entry.format import Chunk, Entry, Header, Loaded, check_payload, unpack
from .._entry.reading import PayloadWatcher, read_entry
from .._runtime.errors import DamagedEntry, StoreError, UnusableEntry
from .local.files import Draft
from .local.locks import Lock
from .local.tier import INLINE_SIZE, NO_PACKS, Lines, LocalTier

if TYPE_CHECKING:
    from .shared.tier import SharedTier


class _Taken(Exception):
    """Another thread or process of this node is downloading the same large entry."""


def download(tier: "SharedTier", local: LocalTier, digest: bytes) -> Loaded | None:
    """Fetch one entry, and keep it if the local tier can.

    The ranks of a node fetch a large entry once, and so share its pages. They take turns only
    once it has begun to arrive, and only once, lest they wait out a dead remote one after another.
    """
    turn = Lock(local.index.lock_path, (int.from_bytes(digest[:8]) >> 2 | 3) - 1)
    try:
        return _download(tier, local, digest, turn)
    except _Taken:
        turn.release()
        turn.acquire()
    finally:
        turn.release()
    return local.load(digest) or _download(tier, local, digest, None)


def _download(
    tier: "SharedTier", local: LocalTier, digest: bytes, turn: Lock | None
) -> Loaded | None:
    try:
        with ExitStack() as stack:
            sink = _Sink(local, digest, stack, turn)
            if tier.download(digest.hex(), sink):
                return sink.finish()
    except DamagedEntry:
        tier.damaged(digest.hex())
    except (UnusableEntry, OSError, MemoryError):
        pass
    return None


def download_many(
    tier: "SharedTier",
    local: LocalTier,
    digests: Sequence[bytes],
    limit: int = INLINE_SIZE,
    packs: Lines = NO_PACKS,
) -> dict[bytes, Loaded]:
    """Fetch the entries of up to `limit` bytes in bulk, and the others one by one."""
    found: dict[bytes, Loaded] = {}
    entries: list[Entry] = []
    large = []
    for name, content in tier.download_many([digest.hex() for digest in digests], limit):
        digest = bytes.fromhex(name)
        if content is None:
            large.append(digest)
            continue
        try:
            found[digest], entry = _accept(bytes(content), digest, local)
            entries.append(entry)
        except DamagedEntry:
            tier.damaged(name)
        except UnusableEntry:
            pass
    if entries:
        with suppress(StoreError):
            local.put(entries, packs={n: packs[n] for n in found if n in packs})
    for digest in large:
        if loaded := download(tier, local, digest):
            found[digest] = loaded
    return found


def _accept(content: bytes, digest: bytes, local: LocalTier) -> tuple[Loaded, Entry]:
    if Header.read(content).size != len(content):
        raise DamagedEntry("wrong length")
    return unpack(content, None, digest, local.signer), _entry(content, [content])


def _entry(sealed: bytes, chunks: list[Chunk]) -> Entry:
    header = Header.read(sealed)
    return Entry(header.digest, header.function(sealed), header.expires, header.size, chunks)


class _Sink:
    """Takes a download: a small one in memory, a large one in the file that it will be kept as."""

    def __init__(
        self, local: LocalTier, digest: bytes, stack: ExitStack, turn: Lock | None
    ) -> None:
        self._turn = turn
        self._local = local
        self._digest = digest
        self._stack = stack
        self._watcher = PayloadWatcher()
        self._held = bytearray()
        self._draft: Draft | None = None
        self._file: BinaryIO | None = None

    def write(self, chunk: Chunk, /) -> int:
        self._watcher.feed(chunk)
        header = self._watcher.header
        if self._file is None and header is not None and header.size > INLINE_SIZE:
            self._file = self._open(header.size)
            self._file.write(self._held)
        if self._file is None:
            self._held += chunk
        else:
            self._file.write(chunk)
        return len(chunk)

    def _open(self, size: int) -> BinaryIO:
        try:
            self._local.index.require_writable()
            self._local.require_room(size)
            if self._turn and (not self._turn.try_acquire() or self._arrived()):
                raise _Taken
            self._draft = self._stack.enter_context(self._local.draft(self._digest))
        except (StoreError, OSError):  # it cannot be kept, but still spares the computation
            return self._stack.enter_context(tempfile.TemporaryFile())
        return self._draft.file

    def _arrived(self) -> bool:
        """Whether someone finished it between our miss and our turn."""
        return self._local.load(self._digest, build=False) is not None

    def finish(self) -> Loaded:
        if self._file is None:
            loaded, entry = _accept(bytes(self._held), self._digest, self._local)
            with suppress(StoreError):
                self._local.put_one(entry)
            return loaded
        if self._draft:  # before it is mapped, as Windows could not then rename it
            self._draft.publish()
            self._file = self._stack.enter_context(self._draft.reopen())
        self._file.flush()
        sealed, payload = read_entry(self._file, verify=False)
        if payload is not None:
            check_payload(sealed, self._watcher.hasher)
        loaded = unpack(sealed, payload, self._digest, self._local.signer)
        if self._draft:
            with suppress(StoreError):
                self._local.commit([_entry(sealed, [])], {0: self._draft})
        return loaded
