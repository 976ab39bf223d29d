"""Looking at a store as a whole, and clearing or pruning it by what users type."""

from pathlib import Path

from .._runtime.errors import StoreError
from .local import inventory
from .statistics import CacheEntry, CacheStats, FunctionStats
from .store import Store, stored_name


def function_stats(store: Store, function: str) -> FunctionStats:
    name = stored_name(function)
    found = (stats for stats in inventory.functions(store.local) if stats.function == name)
    return next(found, FunctionStats(name))


def cache_stats(store: Store) -> CacheStats:
    store.flush()
    functions, counters = inventory.functions(store.local), inventory.counters(store.local)
    own = Path(store.local.index.root).parent if store.filesystem else store.directory
    return CacheStats(
        directory=store.directory,
        entries=sum(function.entries for function in functions),
        size=sum(function.size for function in functions),
        size_limit=store.local.size_limit,
        hits=sum(function.hits for function in functions),
        misses=sum(function.misses for function in functions),
        seconds_saved=sum((function.seconds_saved for function in functions), 0.0),
        remote=store.remote.display if store.remote else None,
        remote_hits=counters["remote_hits"],
        remote_errors=counters["remote_errors"],
        network_filesystem=store.filesystem,
        local_directory=own,
        functions=tuple(functions),
    )


def entries(store: Store, function: str | None) -> list[CacheEntry]:
    """The local entries, newest first; those of one function if it is named."""
    found = inventory.entries(store.local)
    return found if function is None else [e for e in found if _means(function, e.function)]


def clear(store: Store, function: str | None, *, exact: bool) -> int:
    """Remove every entry, or those of a function named in full or by the end of its name."""
    if function is None:
        return store.clear(None)
    typed = stored_name(function)
    return store.clear(typed.__eq__ if exact else lambda name: _means(typed, name))


def prune_remote(store: Store, size: int | None, older_than: float | None) -> int:
    store.require_writable()
    if not store.shared:
        raise ValueError("there is no remote to prune: set UNDERLAY_CACHE_REMOTE or remote=")
    tier = store.shared[-1]
    if tier.readonly:
        raise StoreError(f"cannot prune {tier.display}: it was opened read-only")
    return tier.prune(size, older_than)[0]


def _means(typed: str, name: str) -> bool:
    return name == typed or (bool(typed) and name.endswith(f".{typed}"))
