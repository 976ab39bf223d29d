"""Keeping the entries of a cache whose index is on a network mount.

A machine that has the folder on its own disk, such as a container's host, puts the index there.
So does version 0.1 on a mount that it does not know. The entries are copied once, and left in
place for those users.
"""

import shutil
import tempfile
import time
import weakref
from contextlib import suppress
from pathlib import Path

from .._runtime.errors import DamagedEntry, StoreError
from .filesystems import node_directory
from .local import catalog
from .local.schema import join_digest
from .local.tier import FOLDER, LocalTier
from .mounted import MountedStore
from .packs import Packs

_DONE = "copied"
_LIVE = "SELECT id, tail FROM entries WHERE expires IS NULL OR expires > ? ORDER BY used"


def is_due(directory: Path) -> bool:
    root = directory / FOLDER
    with suppress(OSError):
        return (root / "index.sqlite").is_file() and not (root / _DONE).exists()
    return False


def snapshot(directory: Path, size_limit: int, verify: bool) -> LocalTier:
    """The entries on the mount, through a copy of their index: opening it there needs a log."""
    (home := node_directory(directory)).mkdir(parents=True, exist_ok=True)
    copy = Path(tempfile.mkdtemp(dir=home))
    (copy / FOLDER).mkdir()
    for name in ("index.sqlite", "index.sqlite-wal"):
        with suppress(OSError):
            shutil.copyfile(directory / FOLDER / name, copy / FOLDER / name)
    tier = LocalTier(str(copy), size_limit, True, verify)
    tier.files.entries = str(directory / FOLDER / "entries")
    weakref.finalize(tier, shutil.rmtree, copy, ignore_errors=True)
    return tier


def migrate(store: MountedStore) -> None:
    """Copy each entry that the shared folder lacks. If that is cut short, it goes on next time."""
    with store.lock(bytes(16)):
        if not is_due(store.directory):
            return
        old = snapshot(store.directory, store.local.size_limit, verify=False)
        rows = old.index.rows(_LIVE, (time.time(),))
        if all(_copy(old, store, *row) for row in rows):
            with suppress(OSError, StoreError):
                if _announce_packs(old, store):
                    (store.directory / FOLDER / _DONE).touch()


def _announce_packs(old: LocalTier, store: MountedStore) -> bool:
    """Only the old index says which rows they hold. Tell whether the folder took every listing."""
    errors, lines = store.folder.errors, []
    for pack, function in catalog.stored(old.index):
        packs = Packs(store, pack.scope, function)
        if name := packs.ask(pack.items)[1]:
            lines.append(pack._replace(listing=name))
            packs.announce(name, [pack], [store.folder])
    store.local.index.write(lambda db: catalog.add(db, lines))
    return store.folder.errors == errors


def _copy(old: LocalTier, store: MountedStore, id: int, tail: int) -> bool:
    digest = join_digest(id, tail)
    name, content = digest.hex(), old.content(digest)
    if store.folder.exists(name):
        taken = True
    elif type(content) is bytes:
        taken = store.folder.upload(name, [content], len(content))
    else:
        try:
            with old.files.open(id, content) as file:
                size = file.seek(0, 2)
                file.seek(0)
                taken = store.folder.upload(name, file, size)
        except (DamagedEntry, OSError):  # it was a miss before, too
            return True
    store.contains(digest)  # This node's copy is what `len` and `entries` count.
    return taken
