"""The folders of this process's caches and shared tiers, which may lie among a call's inputs."""

import os

_roots: set[str] = set()


def claim(folder: str | os.PathLike[str]) -> None:
    """Note that a cache keeps its files in `folder`, which need not exist yet."""
    _roots.add(os.path.join(os.path.realpath(folder), ""))


def leads_to_a_cache(folder: str) -> bool:
    """Tell whether a folder is a cache's, or is above one, and so may be there only for it."""
    prefix = os.path.join(os.path.realpath(folder), "")
    return any(root.startswith(prefix) for root in _roots.copy())
