"""The packs of one scope, through all the tiers. `local/catalog.py` defines the terms.

A shared tier has no index, so each batch that is stored there also gets a *listing*: a small entry
with the catalog's lines for its packs. A listing's name begins as its scope does, so all can be
found by a prefix. The rest comes from its batch, so a node can ask whether that one is done.
"""

import struct
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import apsw
from xxhash import xxh3_128_digest

from .._entry.format import PAYLOAD_SIZE, Entry, Loaded, unpack
from .._entry.format import pack as make_entry
from .._runtime.errors import DamagedEntry, StoreError, UnusableEntry
from .download import download_many
from .local import catalog, maintenance
from .local.catalog import DIGEST_SIZE, Pack
from .local.eviction import remove
from .local.locks import Lock
from .local.schema import AMONG
from .store import Store, stored_name

if TYPE_CHECKING:
    from .shared.tier import SharedTier

_VERSION = b"\x01"
_LINE = struct.Struct("<16sdI")  # a pack's record, its expiry and its number of items
_PREFIX = 4  # bytes of the scope that begin a listing's name
_MOST_LISTING = 1 << 31
_GENERATIONS = 64  # listings for one batch: it has a new one for each version of its inputs
_AT_ONCE = 32  # packs that are in memory on their way from a shared tier
_LISTINGS_AT_ONCE = 2048


class Packs:
    """Threads can share one. As in `Store`, reads never raise, and writes raise `StoreError`."""

    def __init__(self, store: Store, scope: bytes, function: str) -> None:
        self.store = store
        self.scope = scope
        self._local = store.local
        self._function = stored_name(function)
        self._next_search = 0.0
        self._heard: set[bytes] = set()  # listings that the catalog may not have been able to keep

    def name_of(self, batch: bytes, generation: int = 0) -> bytes:
        """The name of a batch's listing, from its items' digests. The first names its claim too."""
        return self.scope[:_PREFIX] + xxh3_128_digest(batch, generation)[_PREFIX:]

    def find(self, wanted: bytes, since: int = 0) -> tuple[list[Pack], int]:
        """What the catalog has to offer: see `catalog.find`."""
        self._local.usage.tick()
        return catalog.find(self._local.index, self.scope, wanted, since)

    def search(self, at_once: bool) -> Iterator[list[Pack]]:
        """Yield the packs that the shared tiers have announced, and the catalog has not heard of.

        Unless it is wanted `at_once`, a search is skipped if the last was recent, for its cost.
        """
        started = time.monotonic()
        if not self.store.shared or (started < self._next_search and not at_once):
            return
        self._next_search = float("inf")  # for the other threads
        try:
            for tier in self.store.shared:
                names = set(map(bytes.fromhex, tier.names(self.scope[:_PREFIX].hex())))
                if names := names - self._heard:
                    new = sorted(names - catalog.listings(self._local.index, self.scope))
                    for start in range(0, len(new), _LISTINGS_AT_ONCE):
                        packs = list(self._read(tier, new[start : start + _LISTINGS_AT_ONCE]))
                        if not self._note(packs):
                            names.clear()
                        yield packs
                    self._heard |= names
        finally:
            self._next_search = started + 20 * (time.monotonic() - started)

    def ask(self, batch: bytes) -> tuple[list[Pack], bytes | None]:
        """The packs that the shared tiers have for this very batch, and a name for its next."""
        packs: list[Pack] = []
        for generation in range(_GENERATIONS) if self.store.shared else ():
            name, before = self.name_of(batch, generation), len(packs)
            for tier in self.store.shared:
                packs += self._read(tier, [name])
            if len(packs) == before:
                return packs[::-1], name
        return packs[::-1], packs[-1].listing if packs else None

    def _read(self, tier: "SharedTier", names: list[bytes]) -> Iterator[Pack]:
        for name, content in tier.download_many([name.hex() for name in names]):
            digest = bytes.fromhex(name)
            try:
                content = content or b"".join(tier.download(name, _MOST_LISTING))
                yield from self._parse(unpack(content, None, digest, self._local.signer)[0], digest)
            except (DamagedEntry, struct.error):
                tier.damaged(name)
            except UnusableEntry:
                pass

    def _parse(self, body: object, name: bytes) -> Iterator[Pack]:
        head = _VERSION + self.scope
        if type(body) is bytes and body.startswith(head):  # Other entries may share the prefix.
            end = len(head)
            while end < len(body):
                record, expires, rows = _LINE.unpack_from(body, end)
                start, end = end + _LINE.size, end + _LINE.size + rows * DIGEST_SIZE
                if not rows or end > len(body) or not expires >= 0:
                    raise DamagedEntry("not a line of a listing")
                yield Pack(self.scope, record, body[start:end], expires, name)

    def _note(self, packs: list[Pack]) -> bool:
        with suppress(StoreError):
            if packs:
                self._local.index.write(lambda db: catalog.add(db, *packs))
            return True
        return False

    def load(
        self,
        packs: Sequence[Pack],
        is_useful: Callable[[Pack], bool] = bool,
        build: bool = True,
        shared: bool = True,
    ) -> Iterator[tuple[Pack, Loaded, bool]]:
        """Yield each pack that is useful at its turn, its entry, and whether it was fetched."""
        absent = []
        for pack in filter(is_useful, packs):
            if loaded := self._local.load(pack.digest, build, borrow=True):
                yield pack, loaded, False
            elif shared:
                absent.append(pack)
        for start in range(0, len(absent), _AT_ONCE):
            wanted = {p.digest: p for p in absent[start : start + _AT_ONCE] if is_useful(p)}
            for tier in self.store.shared:
                found = download_many(tier, self._local, wanted, PAYLOAD_SIZE)
                for digest, loaded in found.items():
                    yield wanted.pop(digest), loaded, True

    def count_hits(self, pack: Pack, loaded: Loaded, rows: int, downloaded: bool) -> None:
        """Count rows of a pack as hits, and the pack as used."""
        usage = self._local.usage
        usage.hits.append((pack.digest, time.time(), loaded[1], loaded[2]))
        saved = loaded[2] * (rows - 1) if 0 < loaded[2] < 1e9 else 0.0
        usage.counts.append((loaded[1].decode(errors="replace"), rows - 1, 0, saved))
        usage.count("remote_hits", rows if downloaded else 0)

    def count_misses(self, rows: int) -> None:
        self._local.usage.count_misses(self._function, rows)

    def entry(self, pack: Pack, rows: Any, seconds: float) -> Entry:
        """A pack as it is stored. `seconds` is the time of one row."""
        signer = self._local.signer
        entry = make_entry(pack.digest, rows, self._function, seconds, pack.expires, signer)
        entry.line = pack
        return entry

    def save(self, entries: Iterable[Entry], manifest: bytes | None = None) -> None:
        """Store the packs of one batch, a few megabytes at a time, and then announce them."""
        packs: list[Pack] = []
        failure = None
        for group in _groups(entries):
            packs += [entry.line for entry in group]
            group[0].manifest = manifest
            try:
                self.store.put(group)
            except StoreError as error:  # Other nodes may have the room that this one lacks.
                failure = error
        if packs and packs[0].listing:
            for tier in self.store.shared:
                self.announce(tier, packs[0].listing, packs)
        if failure:
            raise failure

    def announce(self, tier: "SharedTier", name: bytes, packs: list[Pack]) -> bool:
        """Store a listing of packs that a tier has, and tell whether the tier took it."""
        lines = (_LINE.pack(pack.record, pack.expires, pack.rows) + pack.items for pack in packs)
        body = b"".join([_VERSION, self.scope, *lines])
        listing = make_entry(name, body, self._function, 0, 0, self._local.signer)
        return tier.put([listing]) and tier.enlist(name.hex(), name[:_PREFIX].hex())

    @contextmanager
    def mergeable(self, rows: int, size: int) -> Iterator[list[list[Pack]]]:
        """Give groups of small local packs that would each make one, unless another process is."""
        index = self._local.index
        with Lock(index.lock_path, int.from_bytes(self.scope[:8]) >> 2 | 1) as turn:
            groups = catalog.mergeable(index, self.scope, rows, size) if turn.poll() else []
            yield groups
            if groups:
                maintenance.shrink(self._local)

    def replace(self, old: Sequence[Pack], entry: Entry) -> None:
        """Put one local pack in the place of several, unless any of them has been deleted since."""

        def swap(db: apsw.Connection) -> None:
            ids = str([pack.id for pack in old])
            left = db.execute(f"SELECT count(*) FROM entries WHERE {AMONG}", (ids,)).get
            doomed = ids if left == len(old) else str([entry.line.id])
            remove(db, self._local.files, AMONG, (doomed,))

        self._local.put([entry])
        self._local.index.write(swap)

    def delete(self, packs: Iterable[Pack]) -> None:
        """From every tier, with the listings that then announce nothing."""
        names = set()
        for pack in packs:
            self.store.delete(pack.digest)
            names.add(pack.listing)
        for tier in self.store.shared:
            for name in filter(None, names):
                if not any(tier.exists(pack.digest.hex()) for pack in self._read(tier, [name])):
                    tier.delete(name.hex())


def _groups(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    group, size = [], 0
    for entry in entries:
        group.append(entry)
        if (size := size + entry.size) >= 8 << 20:
            yield group
            group, size = [], 0
    if group:
        yield group
