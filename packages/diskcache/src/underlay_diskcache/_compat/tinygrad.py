"""tinygrad's names for the default cache."""

import pickle
from typing import TYPE_CHECKING, Any, TypeVar

from .._cache.default import default_cache
from .._cache.plain_keys import table_digest
from .._runtime.errors import MISSING
from .._runtime.mode import mode

if TYPE_CHECKING:
    import apsw

_T = TypeVar("_T")
_Key = str | int | dict[Any, Any]


def diskcache_get(table: str, key: _Key) -> Any:
    """The value that `diskcache_put` stored under `key` in `table`, or `None`.

    >>> diskcache_get("kernels", "never stored") is None
    True
    """
    digest = _digest(table, key)
    if mode() == "off":
        return None
    value = default_cache()._store.load(digest, _label(table))
    return None if value is MISSING else value


def diskcache_put(table: str, key: _Key, val: _T, prepickled: bool = False) -> _T:
    """Store `val` in the default cache, as `Cache.set` does, and return it.

    A table is any text. A key is a string, an int, or a dict in any order. With `prepickled`,
    `val` is pickled bytes, and `diskcache_get` returns the object.

    >>> diskcache_put("kernels", {"name": "add", "width": 4}, [1, 2])
    [1, 2]
    >>> diskcache_get("kernels", {"width": 4, "name": "add"})
    [1, 2]
    """
    digest = _digest(table, key)
    value = _Pickled(val) if prepickled else val
    if mode() != "off":
        default_cache()._store.set(digest, value, _label(table), None)
    return val


def diskcache_clear() -> None:
    """Empty the default cache, as `Cache.clear` does."""
    default_cache().clear()


def db_connection() -> "apsw.Connection":
    """This thread's own connection to the default cache's index, for looking inside it.

    It is closed by `Cache.close` and before a fork: call again rather than keep it.

    >>> db_connection().execute("PRAGMA journal_mode").fetchone()
    ('wal',)
    """
    return default_cache()._store.local.index.thread_connection()


def _digest(table: str, key: _Key) -> bytes:
    if not isinstance(table, str):
        raise TypeError(f"a table is named by a string, not by {table!r}")
    return table_digest(table, dict(key) if isinstance(key, dict) else {"key": key})


def _label(table: str) -> str:
    return f"table:{table}"


class _Pickled:
    """Unpickles as the object in `data`. Like any object, it is loaded only under our signature."""

    def __init__(self, data: object) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(
                f"with prepickled=True, val must be pickled bytes, not {type(data).__name__}"
            )
        self._data = bytes(data)

    def __reduce__(self) -> tuple[object, ...]:
        return pickle.loads, (self._data,)
