"""Choosing the tiers of a cache, from its folder and its remote."""

import os
from pathlib import Path

from .._runtime.folders import claim
from .filesystems import network_filesystem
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
    shared = None
    if remote is not None:
        from .shared.tier import SharedTier

        shared = SharedTier(remote, readonly or remote_readonly)
    if filesystem := network_filesystem(directory):
        from .mounted import open_mounted

        return open_mounted(directory, size_limit, readonly, verify, shared, filesystem)
    return Store(directory, LocalTier(directory, size_limit, readonly, verify), readonly, shared)
