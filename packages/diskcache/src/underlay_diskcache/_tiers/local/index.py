"""The SQLite index: using it, healing it, and keeping it out of forked children."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

import apsw

from ..._runtime.errors import StoreError
from ..filesystems import NO_FOLLOW, make_folder
from . import schema
from .locks import Lock

_T = TypeVar("_T")

_PATIENCE = 60.0  # seconds to wait for another writer

# A damaged or planted index can also show as a missing table, a wrong type or impossible text.
_DAMAGE = (
    apsw.CorruptError, apsw.NotADBError, apsw.SQLError, apsw.ConstraintError, apsw.MismatchError,
    apsw.FormatError, UnicodeDecodeError,
)  # fmt: skip
_FAULTS = (apsw.Error, OSError, UnicodeDecodeError, MemoryError)


class Index:
    """One connection, which the threads of a process take turns with.

    Connections for each thread would wait for each other by sleeping, and empty each other's page
    caches. Work is given as a function, which is run again if the index had to be reopened.
    """

    def __init__(self, root: str, readonly: bool) -> None:
        self.root = root
        self.path = os.path.join(root, "index.sqlite")
        self.lock_path = os.path.join(root, "locks")
        self.readonly = readonly
        self.replacements = 0  # how often this process has replaced a damaged index
        self.is_new = False  # made by this process, so files from before it are orphans
        self.log_pages = 4000  # between checkpoints, each of which waits for the disk twice
        self.mutex = threading.RLock()
        self._connection: apsw.Connection | None = None
        self._cursor: Any = None  # None also while `_frozen`, so that `cell` takes the long way
        self._inode: int | None = None
        self._frozen: object = None
        self._by_thread = threading.local()
        self._lent: weakref.WeakSet[apsw.Connection] = weakref.WeakSet()

    def cell(self, sql: str, bindings: tuple[Any, ...]) -> Any:
        """The one value of a query, or None, also if anything is wrong. The path of every hit."""
        with self.mutex:
            try:
                if self._cursor is not None:
                    found = self._cursor.execute(sql, bindings).get
                    # A miss may be in an index that has been replaced since we opened it.
                    if found or self._inode == os.lstat(self.path).st_ino:
                        return found
            except _FAULTS:
                pass
            rows = self.rows(sql, bindings)
            return rows[0][0] if rows else None

    def rows(self, sql: str, bindings: tuple[Any, ...] = ()) -> list[Any]:
        """The rows of a query; none if the index is absent or cannot be read."""
        try:
            return self.read(lambda db: db.execute(sql, bindings).fetchall()) or []
        except StoreError:
            return []

    def read(self, work: Callable[[apsw.Connection], _T]) -> _T | None:
        """What `work` returns, or None if there is no index: reading does not make one."""
        if self.exists():
            return self._run(work)
        self.notice_replacement()
        return None

    def exists(self) -> bool:
        return _inode(self.path) is not None

    def try_change(self, sql: str, bindings: tuple[Any, ...]) -> bool:
        """Whether one statement changed a row. If not, `write` has the remedies and the errors."""
        with self.mutex:
            try:
                if self._cursor is not None and self._inode == os.lstat(self.path).st_ino:
                    return bool(self._cursor.execute(sql, bindings).connection.changes())
            except apsw.BusyError as error:
                raise StoreError(f"cannot use the index {self.path}: {error}") from error
            except _FAULTS:
                pass
            return False

    def write(self, work: Callable[[apsw.Connection], _T], patience: float = _PATIENCE) -> _T:
        """Run `work` in one transaction."""

        def transaction(db: apsw.Connection) -> _T:
            try:
                db.execute("BEGIN IMMEDIATE")
                result = work(db)
                db.execute("COMMIT")
                return result
            finally:
                if db.in_transaction:
                    db.execute("ROLLBACK")

        self.require_writable()
        return self._run(transaction, patience)

    def empty_log(self) -> None:
        """Move the write-ahead log into the index, unless someone is using it."""
        self._run(lambda db: db.pragma("wal_checkpoint", "TRUNCATE"), patience=0)

    def require_writable(self) -> None:
        if self.readonly:
            raise StoreError(f"cannot change {self.root}: it was opened with readonly=True")

    def _run(self, work: Callable[[apsw.Connection], _T], patience: float = _PATIENCE) -> _T:
        # What looks like damage may be in a page that we cached, so the first remedy is to reopen.
        remedies = [self.replace, self.close]
        with self.mutex:
            while True:
                try:
                    self.notice_replacement()
                    db = self._connection or self._connect()
                    try:
                        db.set_busy_timeout(int(patience * 1000))
                        return work(db)
                    finally:
                        db.set_busy_timeout(int(_PATIENCE * 1000))
                except _FAULTS as error:
                    if isinstance(error, _DAMAGE) and remedies and not self.readonly:
                        remedies.pop()()
                        continue
                    if not isinstance(error, apsw.BusyError):
                        self.close()
                    raise StoreError(f"cannot use the index {self.path}: {error}") from error

    def notice_replacement(self) -> None:
        """Let go of an index that another process has healed, or that someone has deleted."""
        with self.mutex:
            if self._connection is not None and (
                self._inode != _inode(self.path)
                or (self._frozen is not None and self._frozen != self._fingerprint())
            ):
                self.close()

    def replace(self) -> None:
        """Delete the index, unless another process has already put a new one in its place."""
        with self.mutex, self._opening():
            self.close()
            if self._inode == _inode(self.path):
                try:
                    # The log goes first: beside a new index, an old log would be replayed into it.
                    for suffix in ("-wal", "-shm", "-journal", ""):
                        with suppress(FileNotFoundError):
                            os.unlink(self.path + suffix)
                except OSError as error:
                    raise StoreError(f"cannot replace the index {self.path}: {error}") from error
                self.replacements += 1

    def _connect(self) -> apsw.Connection:
        writable = not self.readonly and (os.access(self.path, os.W_OK) or not self.exists())
        if writable:
            make_folder(self.root)
        elif not os.path.exists(self.path + "-wal"):
            # With no log, a reader would have to make one. Instead we read the file as it stands,
            # and look before each query whether a writer has come.
            self._frozen = self._fingerprint()
        with self._opening() if writable else nullcontext():
            if writable:  # SQLite would make it 0644 whatever the umask. Its log copies this mode.
                with suppress(FileExistsError):
                    os.close(os.open(self.path, os.O_CREAT | os.O_EXCL | NO_FOLLOW, 0o666))
            self._inode = _inode(self.path)
            db = self._open(writable)
            try:
                db.execute(
                    "PRAGMA cell_size_check = ON; PRAGMA synchronous = NORMAL; "
                    f"PRAGMA cache_size = -16000; PRAGMA wal_autocheckpoint = {self.log_pages}; "
                    f"PRAGMA journal_size_limit = {self.log_pages * 5000}"
                ).fetchall()
                self.is_new |= schema.prepare(db, writable, _PATIENCE)
            except BaseException:
                db.close(True)
                raise
        self._connection, self._cursor = db, None if self._frozen else db.cursor()
        return db

    @contextmanager
    def _opening(self) -> Iterator[None]:
        """Held to open or replace an index, lest a process pair the old index with a new log."""
        with Lock(self.lock_path, 0) as lock:
            if not lock.acquire(_PATIENCE):
                raise StoreError(f"another process has held {self.lock_path} for a minute")
            yield

    def _open(self, writable: bool) -> apsw.Connection:
        path = self.path
        flags = apsw.SQLITE_OPEN_READWRITE if writable else apsw.SQLITE_OPEN_READONLY
        if not os.path.isfile(path) or os.path.islink(path):
            raise apsw.NotADBError("it is not a regular file")
        if self._frozen:  # It takes no locks, and believes that the file will not change.
            path, flags = Path(path).as_uri() + "?immutable=1", flags | apsw.SQLITE_OPEN_URI
        db = apsw.Connection(path, flags)
        db.set_busy_timeout(int(_PATIENCE * 1000))
        db.config(apsw.SQLITE_DBCONFIG_DEFENSIVE, 1)
        db.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)
        return db

    def _fingerprint(self) -> object:
        with suppress(OSError):
            status = os.stat(self.path)
            return status.st_mtime_ns, status.st_size, os.path.exists(self.path + "-wal")
        return "absent"

    def thread_connection(self) -> apsw.Connection:
        """A connection for this thread's own queries."""

        def lend(db: apsw.Connection) -> apsw.Connection:
            connection: apsw.Connection | None = getattr(self._by_thread, "connection", None)
            with suppress(apsw.ConnectionClosedError):
                if connection is not None and connection.filename:
                    return connection
            self._by_thread.connection = connection = self._open(not db.readonly("main"))
            self._lent.add(connection)
            return connection

        return self._run(lend)

    def close(self) -> None:
        """The next use opens it again."""
        with self.mutex:
            connections = [self._connection, *self._lent]
            self._connection = self._cursor = self._frozen = None
            self._lent.clear()
            for connection in filter(None, connections):
                with suppress(apsw.Error):
                    connection.close(True)


def _inode(path: str) -> int | None:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return None
