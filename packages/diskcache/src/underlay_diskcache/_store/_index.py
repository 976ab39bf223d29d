"""The SQLite index: opening it, healing it, and keeping it out of forked children."""

import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import apsw

from .._errors import StoreError
from . import _schema
from ._locks import NO_FOLLOW, Lock, pauses

_T = TypeVar("_T")

PATIENCE = 60.0  # seconds to wait for another writer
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
        self._mutex = threading.RLock()
        self._connection: apsw.Connection | None = None
        self._cursor: Any = None  # None also while `_frozen`, so that `cell` takes the long way
        self._inode: int | None = None
        self._frozen: object = None
        self._by_thread = threading.local()
        self._lent: weakref.WeakSet[apsw.Connection] = weakref.WeakSet()

    def cell(self, sql: str, bindings: tuple[Any, ...]) -> Any:
        """The one value of a query, or None, also if anything is wrong. The path of every hit."""
        with self._mutex:
            try:
                if self._cursor is not None and (found := self._cursor.execute(sql, bindings).get):
                    return found
            except _FAULTS:
                pass
            # A miss may be in an index that has been replaced since we opened it.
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
        with self._mutex:
            try:
                if self._cursor is not None and self._inode == os.lstat(self.path).st_ino:
                    return bool(self._cursor.execute(sql, bindings).connection.changes())
            except apsw.BusyError as error:
                raise StoreError(f"cannot use the index {self.path}: {error}") from error
            except _FAULTS:
                pass
            return False

    def write(self, work: Callable[[apsw.Connection], _T], patience: float = PATIENCE) -> _T:
        """Run `work` in one transaction."""

        def transaction(db: apsw.Connection) -> _T:
            try:
                db.set_busy_timeout(int(patience * 1000))
                db.execute("BEGIN IMMEDIATE")
                result = work(db)
                db.execute("COMMIT")
                return result
            finally:
                db.set_busy_timeout(int(PATIENCE * 1000))
                if db.in_transaction:
                    db.execute("ROLLBACK")

        self.require_writable()
        return self._run(transaction)

    def empty_log(self) -> None:
        """Move the write-ahead log into the index, unless someone is using it."""

        def checkpoint(db: apsw.Connection) -> None:
            db.set_busy_timeout(0)
            try:
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            finally:
                db.set_busy_timeout(int(PATIENCE * 1000))

        self._run(checkpoint)

    def require_writable(self) -> None:
        if self.readonly:
            raise StoreError(
                f"cannot change {os.path.dirname(self.root)}: opened with readonly=True"
            )

    def _run(self, work: Callable[[apsw.Connection], _T]) -> _T:
        # What looks like damage may be in a page that we cached, so the first remedy is to reopen.
        remedies = [self.replace, self._disconnect]
        with self._mutex:
            while True:
                try:
                    self.notice_replacement()
                    return work(self._connection or self._connect())
                except _FAULTS as error:
                    if isinstance(error, _DAMAGE) and remedies and not self.readonly:
                        remedies.pop()()
                        continue
                    if not isinstance(error, apsw.BusyError):
                        self._disconnect()
                    raise StoreError(f"cannot use the index {self.path}: {error}") from error

    def notice_replacement(self) -> None:
        """Let go of an index that another process has healed, or that someone has deleted."""
        with self._mutex:
            if self._connection is not None and (
                self._inode != _inode(self.path)
                or (self._frozen is not None and self._frozen != self._fingerprint())
            ):
                self._disconnect()

    def replace(self) -> None:
        """Delete the index, unless another process has already put a new one in its place."""
        with self._mutex, _Opening(self.lock_path):
            self._disconnect()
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
        writable = not self.readonly and (
            os.access(self.path, os.W_OK) or not os.path.lexists(self.path)
        )
        if writable:
            os.makedirs(self.root, exist_ok=True)
            with _Opening(self.lock_path):
                # SQLite would make it 0644 whatever the umask; its other files copy this mode.
                with suppress(FileExistsError):
                    os.close(os.open(self.path, os.O_CREAT | os.O_EXCL | NO_FOLLOW, 0o666))
                connection = self._open_ours(apsw.SQLITE_OPEN_READWRITE)
        else:
            # With no log, a reader would have to make one. Instead we read the file as it stands,
            # and look before each query whether a writer has come.
            if not os.path.exists(self.path + "-wal"):
                self._frozen = self._fingerprint()
            connection = self._open_ours(apsw.SQLITE_OPEN_READONLY)
        self._connection = connection
        self._cursor = None if self._frozen else connection.cursor()
        return connection

    def _open_ours(self, flags: int) -> apsw.Connection:
        self._inode = _inode(self.path)
        if not os.path.isfile(self.path) or os.path.islink(self.path):
            raise apsw.NotADBError("it is not a regular file")
        db = self._open(flags)
        try:
            found = {sql for (sql,) in db.execute("SELECT sql FROM sqlite_schema") if sql}
            if not found and flags == apsw.SQLITE_OPEN_READWRITE:
                _create(db)
                self.is_new = True
            elif found != set(_schema.STATEMENTS):  # a planted trigger could loop for ever
                if (version := db.pragma("user_version")) > _schema.VERSION:
                    raise StoreError(f"{self.path} is of version {version}: upgrade to use it")
                raise apsw.CorruptError("its tables are not the cache's")
            elif flags == apsw.SQLITE_OPEN_READWRITE and db.readonly("main"):
                raise apsw.CorruptError("its header forbids writing")
            db.execute(
                "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -16000; "
                f"PRAGMA wal_autocheckpoint = {self.log_pages}; PRAGMA cell_size_check = ON; "
                f"PRAGMA journal_size_limit = {self.log_pages * 5000}"
            )
        except BaseException:
            db.close(True)
            raise
        return db

    def _open(self, flags: int) -> apsw.Connection:
        name = self.path
        if self._frozen:
            name, flags = Path(name).as_uri() + "?immutable=1", flags | apsw.SQLITE_OPEN_URI
        db = apsw.Connection(name, flags)
        db.set_busy_timeout(int(PATIENCE * 1000))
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
            if connection is None or connection not in self._lent:
                writable = not db.readonly("main")
                flags = apsw.SQLITE_OPEN_READWRITE if writable else apsw.SQLITE_OPEN_READONLY
                connection = self._by_thread.connection = self._open(flags)
                self._lent.add(connection)
            return connection

        return self._run(lend)

    def close(self) -> None:
        with self._mutex:
            self._disconnect()

    def _disconnect(self) -> None:
        connections = [self._connection, *self._lent]
        self._connection = self._cursor = self._frozen = None
        self._lent.clear()
        for connection in filter(None, connections):
            with suppress(apsw.Error):
                connection.close(True)

    def before_fork(self) -> None:
        # A child that inherits SQLite's record of an open file believes that it holds our locks.
        self._mutex.acquire()
        self._disconnect()

    def after_fork(self) -> None:
        self._mutex.release()


class _Opening:
    """Held to open or replace an index, lest a process pair the old index with a new log."""

    def __init__(self, path: str) -> None:
        self._lock = Lock(path, 0)

    def __enter__(self) -> None:
        if not self._lock.is_held_by_this_thread() and not self._lock.acquire(PATIENCE):
            raise StoreError("another process has been opening the cache's index for a minute")

    def __exit__(self, *exception: object) -> None:
        self._lock.release()


def _create(db: apsw.Connection) -> None:
    db.execute("PRAGMA auto_vacuum = INCREMENTAL")
    deadline = time.monotonic() + PATIENCE
    for pause in pauses():  # changing the journal mode ignores the busy timeout
        try:
            db.execute("PRAGMA journal_mode = WAL").fetchall()
            break
        except apsw.BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(pause)
    statements = [*_schema.STATEMENTS, f"PRAGMA user_version = {_schema.VERSION}"]
    db.execute("PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE")
    db.execute(";".join([*statements, "COMMIT"]))


def _inode(path: str) -> int | None:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return None
