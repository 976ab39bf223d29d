"""Looking at a store as a whole, and clearing or pruning it by what users type."""

import os
from collections.abc import Callable
from functools import cache, partial
from operator import attrgetter
from pathlib import Path
from typing import Any

from .._entry._builders import Replay
from .._runtime.scope import Scope, current_scope
from .local import inventory
from .statistics import CacheEntry, CacheStats, EntryList, FunctionStats, split_name
from .store import Store, stored_name

_Filter = Callable[[str, str | None], bool]  # of a function's name and its script


def function_stats(store: Store, name: str) -> FunctionStats:
    """The counts of the memoized function whose entries are kept under `name`."""
    is_own, (function, script) = _owned_by(name), split_name(stored_name(name))
    own = [each for each in inventory.functions(store.local) if is_own(each.function, each.script)]
    return FunctionStats(function, script=script, **_totals(own))


def _totals(functions: list[FunctionStats]) -> dict[str, Any]:
    zeros = {"entries": 0, "size": 0, "hits": 0, "misses": 0, "seconds_saved": 0.0}
    return {name: sum(map(attrgetter(name), functions), zero) for name, zero in zeros.items()}


def cache_stats(store: Store) -> CacheStats:
    store.local.usage.flush()
    functions, counters = inventory.functions(store.local), inventory.counters(store.local)
    own = Path(store.local.index.root).parent if store.filesystem else store.directory
    return CacheStats(
        **_totals(functions),
        directory=store.directory,
        size_limit=store.local.size_limit,
        remote=store.remote.display if store.remote else None,
        remote_hits=counters["remote_hits"],
        remote_errors=counters["remote_errors"],
        network_filesystem=store.filesystem,
        local_directory=own,
        functions=tuple(functions),
    )


def entries(store: Store, function: str | None, *, exact: bool = False) -> list[CacheEntry]:
    """The local entries, newest first; those of one function if it is named."""
    found, load = inventory.entries(store.local), partial(_load, store)
    if function is not None:
        is_meant = _owned_by(function) if exact else _meant_by(function)
        found = [each for each in found if is_meant(each.function, each.script)]
    for each in found:
        vars(each)["_load"] = load
    return EntryList(found)


def _load(store: Store, digest: str) -> Any:
    token = current_scope.set(Scope())
    try:
        loaded = store.local.load(bytes.fromhex(digest))
    finally:
        current_scope.reset(token)
    if loaded is None:
        raise KeyError(
            f"entry {digest} is gone, or cannot be rebuilt here: it may need a class of its "
            "script, another secret, or a large argument of its call, which `peek` can be given"
        )
    return loaded[0].visible if type(loaded[0]) is Replay else loaded[0]


def clear(store: Store, function: str | None, *, exact: bool) -> int:
    """Remove every entry, or those of a function named in full or by the end of its name."""
    if function is None:
        return store.clear(None)
    is_meant = _owned_by(function) if exact else _meant_by(function)
    return store.clear(lambda name: is_meant(*split_name(name)))


def prune_remote(store: Store, size: int | None, older_than: float | None) -> int:
    store.require_writable()
    if not store.shared:
        raise ValueError("there is no remote to prune: set UNDERLAY_CACHE_REMOTE or remote=")
    return store.shared[-1].prune(size, older_than)


def _meant_by(typed: str) -> _Filter:
    """People name a function by any end of its name, and may put its script for `__main__`."""
    typed = stored_name(typed)

    def is_meant(function: str, script: str | None) -> bool:
        in_script = Path(script).stem + function.removeprefix("__main__") if script else None
        return typed in (function, in_script) or (bool(typed) and function.endswith(f".{typed}"))

    return is_meant


def _owned_by(name: str) -> _Filter:
    """A script's function also owns the entries of no known script, and of one that has moved."""
    own, home = split_name(stored_name(name))
    exists = cache(os.path.exists)
    return lambda function, script: (
        function == own and (script in (home, None) or not exists(script))
    )
