"""Bringing entries from a shared tier into the local one. Nothing is used before it is checked."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from itertools import chain
from typing import TYPE_CHECKING

from .._entry.format import Entry, Header, Loaded, check_payload, payload_hasher, unpack
from .._entry.reading import read_entry
from .._runtime.errors import DamagedEntry, StoreError, UnusableEntry
from .filesystems import open_regular
from .local.catalog import Pack
from .local.locks import Lock
from .local.tier import INLINE_SIZE, LocalTier

if TYPE_CHECKING:
    from .shared.tier import SharedTier


def download(
    tier: "SharedTier", local: LocalTier, digest: bytes, may_wait: bool = True
) -> Loaded | None:
    """Fetch one entry, and keep it if the local tier can.

    The ranks of a node fetch a large entry once, and so share its pages. They take turns only
    once it has begun to arrive, and only once, lest they wait out a dead remote one after another.
    """
    with Lock(local.index.lock_path, (int.from_bytes(digest[:8]) >> 2 | 3) - 1) as turn:
        try:
            with closing(tier.download(digest.hex())) as chunks:
                start = first_bytes(chunks, INLINE_SIZE + 1)
                if len(start) <= INLINE_SIZE:
                    loaded, entry = _accept(start, digest, local)
                    with suppress(StoreError):
                        local.put_one(entry)
                    return loaded
                takes_turns = may_wait and local.can_keep(Header.read(start).size)
                # Someone may have finished it between our miss and our turn.
                if not takes_turns or (turn.poll() and not local.load(digest, build=False)):
                    return _accept_file(start, chunks, digest, local)
        except (DamagedEntry, UnusableEntry, OSError, MemoryError) as error:
            if isinstance(error, DamagedEntry):
                tier.damaged(digest.hex())
            return None
        turn.acquire()
    return local.load(digest) or download(tier, local, digest, may_wait=False)


def download_many(
    tier: "SharedTier",
    local: LocalTier,
    wanted: Mapping[bytes, Pack | None],
    limit: int = INLINE_SIZE,
) -> dict[bytes, Loaded]:
    """Fetch the entries of up to `limit` bytes in bulk, and the others one by one.

    `wanted` has their digests, each with its line in the catalog if it is a pack.
    """
    found, entries, large = {}, [], []
    for name, content in tier.download_many(map(bytes.hex, wanted), limit):
        digest = bytes.fromhex(name)
        if content is None:
            large.append(digest)
            continue
        try:
            found[digest], entry = _accept(content, digest, local)
            entry.line = wanted[digest]
            entries.append(entry)
        except DamagedEntry:
            tier.damaged(name)
        except UnusableEntry:
            pass
    if entries:
        with suppress(StoreError):
            local.put(entries)
    return found | {digest: got for digest in large if (got := download(tier, local, digest))}


def first_bytes(chunks: Iterator[bytes], size: int) -> bytes:
    """Take chunks until there are `size` bytes or more, or the chunks end."""
    start = b""
    while len(start) < size and (chunk := next(chunks, None)) is not None:
        start += chunk
    return start


def _accept(content: bytes, digest: bytes, local: LocalTier) -> tuple[Loaded, Entry]:
    if Header.read(content).size != len(content):
        raise DamagedEntry("wrong length")
    return unpack(content, None, digest, local.signer), _entry(content)


def _accept_file(start: bytes, rest: Iterator[bytes], digest: bytes, local: LocalTier) -> Loaded:
    """Write a large entry to the file that it will be kept as, and hash it on the way."""
    header, draft = Header.read(start), None
    hasher, position = payload_hasher(header.kind), 0
    with ExitStack() as stack:
        if local.can_keep(header.size):
            with suppress(OSError):
                draft = stack.enter_context(local.draft(digest))
        # One that cannot be kept still spares the computation.
        file = draft.file if draft else stack.enter_context(tempfile.TemporaryFile())
        for chunk in chain([start], rest):
            hasher.update(memoryview(chunk)[max(0, header.sealed_size - position) :])
            if (position := position + len(chunk)) > header.size:
                raise DamagedEntry("longer than its header says")
            file.write(chunk)
        if draft:  # before it is mapped, as Windows could not then rename it
            draft.publish()
            file = stack.enter_context(open_regular(draft.path))
        sealed, payload = read_entry(file, verify=False)
        if payload is not None:
            check_payload(sealed, hasher)
        loaded = unpack(sealed, payload, digest, local.signer)
        if draft:
            with suppress(StoreError):
                local.commit([_entry(sealed)], {digest: draft})
        return loaded


def _entry(sealed: bytes) -> Entry:
    header = Header.read(sealed)
    return Entry(header.digest, header.function(sealed), header.expires, header.size, [sealed])
