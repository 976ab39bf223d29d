"""Choosing the tiers of a cache, from its folder and its remote."""

import os
from pathlib import Path

from .._runtime.folders import claim
from .filesystems import network_filesystem, node_directory
from .local.tier import LocalTier
from .store import Store


def open_store(
    directory: Path,
    size_limit: int,
    *,
    readonly: bool,
    verify: bool,
    remote: str | os.PathLike[str] | None,
    remote_readonly: bool,
) -> Store:
    """A cache on a local disk with no remote never loads the code of the shared tiers."""
    claim(directory)
    filesystem = network_filesystem(directory)
    if remote is None and filesystem is None:
        return Store(directory, LocalTier(str(directory), size_limit, readonly, verify), readonly)
    from . import migration
    from .mounted import MountedStore
    from .shared.tier import open_remote

    shared = None if remote is None else open_remote(remote, readonly or remote_readonly)
    if filesystem is None:
        local = LocalTier(str(directory), size_limit, readonly, verify)
        return Store(directory, local, readonly, shared)
    local = LocalTier(str(node_directory(directory)), size_limit, False, verify)
    store = MountedStore(directory, local, readonly, shared, filesystem)
    if not migration.is_due(directory):
        return store
    if readonly:
        return Store(directory, migration.snapshot(directory, size_limit, verify), True, shared)
    migration.migrate(store)
    return store
