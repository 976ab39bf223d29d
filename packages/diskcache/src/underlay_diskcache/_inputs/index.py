"""From a call's key to the result whose record holds, through the tiers."""

import inspect
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice
from typing import Any, Self

from xxhash import xxh3_128_digest

from .._entry.format import RECORDED_MAGIC, InputIndex
from .._keys import Key, nested, symbols_of
from .._keys import digest as digest_tokens
from .._runtime.errors import MISSING, StoreError
from .._tiers.download import download
from .._tiers.local.catalog import DIGEST_SIZE
from .._tiers.store import Store
from .anchors import AS_GIVEN, Anchors, folders_named_by
from .exclusions import upwards
from .record import NO_INPUTS, Record

_MOST_RECORDS = 64  # for one key
_MOST_PARSED = 4096
_RECENT_FOR = 10.0  # seconds, as an index that is never read is evicted
_PARSERS = {"basename", "name", "parts", "stem", "findall", "fullmatch", "match", "search"}
WITHOUT_NATIVE = "inputs are recorded from Python's events alone, without the native library"

_parsed: dict[bytes, Record] = {}
recent: dict[bytes, tuple[Record, bytes, float]] = {}
"""By key: the record that last held, its result's digest, and when to read the index again."""


def load(store: Store, key: bytes) -> Any:
    """Return the result that is stored for `key` and today's inputs, or `MISSING`."""
    if known := recent.get(key):
        record, digest, until = known
        if time.monotonic() < until and record.holds(store):
            found = store.load(digest)
            if found is not MISSING:
                record.pass_up()
                return found
        recent.pop(key, None)
    found = store.load(key)
    return resolve(store, key, found) if type(found) is InputIndex else found


def resolve(store: Store, key: bytes, index: InputIndex) -> Any:
    """Do the rest of `load`, once `store.load(key)` has given an index."""
    for record in _records(store, key, index):
        if record.holds(store):
            found = store.load(digest := _digest(key, record.id))
            if found is not MISSING:
                store.load(record.id)  # So that eviction knows that it is in use.
                if len(recent) >= _MOST_PARSED:
                    recent.clear()
                recent[key] = (record, digest, time.monotonic() + _RECENT_FOR)
                record.pass_up()
                return found
    return MISSING


def place(store: Store, key: bytes, record: Record) -> bytes:
    """List `record` under `key`, and return the digest under which its result is to be saved."""
    if not record:
        return key
    ids = dict.fromkeys([record.id, *_ids(_local(store, key))])
    store.save_records({record.id: bytes(record), key: _index(ids)})
    return _digest(key, record.id)


def forget(store: Store, key: bytes) -> bool:
    """Delete the call's results, for every version of its inputs. Tell whether there was any."""
    index = _local(store, key) if store.contains(key) else None
    if index is None:
        return store.delete(key)
    ids = [*_ids(index), *_shared_ids(store, key, _ids(index))]
    existed = sum(store.delete(_digest(key, each)) for each in ids)
    store.delete(key)
    return existed > 0


@dataclass(frozen=True)
class Lookup:
    """What is stored for a key, as `explain` tells it."""

    digest: bytes | None = None  # Of the entry that would be hit.
    inputs: list[str] = field(default_factory=list)  # That entry's, or the nearest record's.
    changes: list[str] = field(default_factory=list)  # Why the nearest record does not hold.
    note: str = ""  # How the inputs were recorded, or that they were not.


def look_up(store: Store, key: bytes) -> Lookup:
    """Find what `load` would, without building the result or counting a hit."""
    if not store.contains(key):
        return Lookup()
    index = _local(store, key)
    if index is None:
        if store.local.start_of(key, len(RECORDED_MAGIC)) == RECORDED_MAGIC:
            return Lookup(key)
        return Lookup(key, note="its inputs were not recorded, as an earlier release stored it")
    others = []
    for record in _records(store, key, index):
        digest = _digest(key, record.id)
        if not (changes := record.changes(store)) and store.contains(digest):
            return Lookup(
                digest, record.describe(), note="" if record.is_native else WITHOUT_NATIVE
            )
        others.append((changes, record))
    changes, record = min(others, key=lambda other: len(other[0]), default=([], NO_INPUTS))
    return Lookup(None, record.describe(), changes)


def _records(store: Store, key: bytes, index: InputIndex) -> Iterator[Record]:
    """Yield the records that this node knows of, newest first, and then those of other nodes."""
    ids = _ids(index)
    for is_shared in (False, True):
        for each in _shared_ids(store, key, ids) if is_shared else ids:
            if record := load_record(store, each):
                yield record


def load_record(store: Store, record_id: bytes) -> Record | None:
    """Return the record with this id, if any tier has it."""
    if known := _parsed.get(record_id):
        return known
    stored = store.load(record_id)
    record = Record.parse(stored) if type(stored) is bytes else None
    if record and record.id == record_id:
        if len(_parsed) >= _MOST_PARSED:
            _parsed.clear()
        _parsed[record_id] = record
        return record
    return None


def _shared_ids(store: Store, key: bytes, known: list[bytes]) -> list[bytes]:
    """Return the ids that only the shared tiers list, and add them to this node's index."""
    ids = dict.fromkeys(known)
    for tier in store.shared:
        if (loaded := download(tier, store.local, key)) is not None:
            ids.update(dict.fromkeys(_ids(loaded[0])))
            with suppress(StoreError):  # The download has replaced this node's own.
                store.save_records({key: _index(ids)}, share=False)
    return list(ids)[len(known) :]


def _local(store: Store, key: bytes) -> InputIndex | None:
    loaded = store.local.load(key, build=False)
    return loaded[0] if loaded and type(loaded[0]) is InputIndex else None


def _ids(index: object) -> list[bytes]:
    if not isinstance(index, InputIndex):
        return []
    ends = range(DIGEST_SIZE, min(len(index), _MOST_RECORDS * DIGEST_SIZE) + 1, DIGEST_SIZE)
    return list(dict.fromkeys(index[end - DIGEST_SIZE : end] for end in ends))


def _index(ids: dict[bytes, None]) -> InputIndex:
    return InputIndex(b"".join(list(ids)[:_MOST_RECORDS]))


def _digest(key: bytes, record_id: bytes) -> bytes:
    return xxh3_128_digest(key + record_id)


@dataclass(frozen=True)
class PortableKey:
    """A key as it would be anywhere, by which a moved project finds its results.

    `ROOT = Path(__file__).parent` puts an absolute path in a key, so a moved project has other
    keys. In the portable key, such paths are relative to the function's module. Under it goes a
    pointer to the result, with a record in which every absolute path follows the anchors.
    """

    digest: bytes
    folder: str  # Of the function's module.
    top: str  # The paths below this folder are taken to move with the module.

    @classmethod
    def of(cls, key: Key, function: Any) -> Self | None:
        """Return the portable form of a key; `None` if it holds no path that could move."""
        file = getattr(inspect.unwrap(function), "__globals__", {}).get("__file__")
        if not (isinstance(file, str) and os.path.isabs(file)):
            return None
        folder, top = _folders_of(file)
        parts, details, versions = key.contents()
        changed: dict[Any, Any] = {}

        def relative(token: Any) -> Any:
            if type(token) is str and token.startswith(top) and "\0" not in token:
                return changed.setdefault(token, ("moves", os.path.relpath(token, folder)))
            if type(token) is list:
                return list(map(relative, token))
            return changed.get(token, token) if changed and type(token) is tuple else token

        for token, (kind, names, members) in details.items():  # Members come before their holder.
            if (moved := list(map(relative, members))) != list(members):
                changed[token] = (digest_tokens((kind.__name__, names, moved)),)
        tokens = [(label, relative(token)) for label, token in parts]
        if not changed or any(map(_takes_paths_apart, key.definitions())):
            return None
        return cls(digest_tokens(("portable", tokens, versions)), folder, top)

    def load(self, store: Store) -> Any:
        """Return a result that was computed elsewhere and whose record holds, or `MISSING`."""
        origin = self._origin(load(store, self.digest))
        return store.load(origin) if origin else MISSING

    def look_up(self, store: Store) -> Lookup:
        """Find what `load` would, without building the result."""
        found = look_up(store, self.digest)
        origin = self._origin(found.digest and store.load(found.digest))
        return replace(found, digest=origin if origin and store.contains(origin) else None)

    def _origin(self, pointer: object) -> bytes | None:
        """A result from this very folder is for the exact key to find."""
        if type(pointer) is not bytes or pointer[DIGEST_SIZE:] == os.fsencode(self.folder):
            return None
        return pointer[:DIGEST_SIZE]

    def point_to(
        self, store: Store, origin: bytes, result: Any, record: Record, anchors: Anchors
    ) -> None:
        """Offer a result to copies of the project, unless its paths may have had an unseen use."""
        inputs = [i._replace(detail="") if i.detail == AS_GIVEN else i for i in record.inputs]
        record = Record(inputs, anchors, record.is_native)
        if record.anchors and record.is_native and not folders_named_by(result, [self.top]):
            with suppress(StoreError):
                pointer = origin + os.fsencode(self.folder)
                store.save_records({place(store, self.digest, record): pointer})


@lru_cache(maxsize=256)
def _folders_of(file: str) -> tuple[str, str]:
    """Return a module's folder, and the one two levels up, as it may lie in `src/package`."""
    folder = os.path.dirname(file)
    return folder, min(filter(os.path.basename, islice(upwards(folder), 3)), default=folder)


def _takes_paths_apart(definition: Any) -> bool:
    """Tell code that may use a folder's name for something else, such as an experiment's."""
    if not inspect.isfunction(definition):
        return False
    names = {name for code in nested(definition.__code__) for name in code.co_names}
    reads = symbols_of(definition.__code__)
    if names & {"split", "rsplit", "rpartition"} and ("sep" in names or "/" in reads.texts):
        return True
    calls_split = any(each.attributes[-2:] == ("path", "split") for each in reads.globals)
    return calls_split or bool(names & _PARSERS)
