"""Opening an index, and making sure that it is ours."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import apsw

from ..._runtime.errors import StoreError
from . import schema
from .locks import NO_FOLLOW, Lock, pauses

PATIENCE = 60.0  # seconds to wait for another writer


@contextmanager
def opening(lock_path: str) -> Iterator[None]:
    """Held to open or replace an index, lest a process pair the old index with a new log."""
    lock = Lock(lock_path, 0)
    if not lock.is_held_by_this_thread() and not lock.acquire(PATIENCE):
        raise StoreError(f"another process has held {lock_path} for a minute")
    try:
        yield
    finally:
        lock.release()


@contextmanager
def waiting(db: apsw.Connection, seconds: float) -> Iterator[None]:
    db.set_busy_timeout(int(seconds * 1000))
    try:
        yield
    finally:
        db.set_busy_timeout(int(PATIENCE * 1000))


def touch(path: str) -> None:
    """SQLite would make the index 0644 whatever the umask. Its other files copy this mode."""
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | NO_FOLLOW, 0o666))


def connect(path: str, writable: bool, frozen: bool) -> apsw.Connection:
    """A `frozen` connection takes no locks, and believes that the file will not change."""
    if not os.path.isfile(path) or os.path.islink(path):
        raise apsw.NotADBError("it is not a regular file")
    flags = apsw.SQLITE_OPEN_READWRITE if writable else apsw.SQLITE_OPEN_READONLY
    if frozen:
        path, flags = Path(path).as_uri() + "?immutable=1", flags | apsw.SQLITE_OPEN_URI
    db = apsw.Connection(path, flags)
    db.set_busy_timeout(int(PATIENCE * 1000))
    db.config(apsw.SQLITE_DBCONFIG_DEFENSIVE, 1)
    db.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)
    return db


def prepare(db: apsw.Connection, writable: bool, log_pages: int) -> bool:
    """Check the tables, or make them. Returns whether it made them."""
    db.execute(
        "PRAGMA cell_size_check = ON; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -16000; "
        f"PRAGMA wal_autocheckpoint = {log_pages}; PRAGMA journal_size_limit = {log_pages * 5000}"
    ).fetchall()
    found = _statements(db, schema.TABLES)
    if found == set(schema.STATEMENTS):  # and no more: a planted trigger could loop for ever
        if writable and db.readonly("main"):
            raise apsw.CorruptError("its header forbids writing")
        _prepare_catalog(db, writable)
        return False
    if (version := db.pragma("user_version")) > schema.VERSION:
        raise StoreError(f"{db.filename} is of version {version}: upgrade to use it")
    if found or not writable:
        raise apsw.CorruptError("its tables are not the cache's")
    _create(db)
    return True


def _statements(db: apsw.Connection, tables: tuple[str, ...]) -> set[str]:
    listed = db.execute("SELECT lower(tbl_name), sql FROM sqlite_schema")
    return {sql for table, sql in listed if sql and table in tables}


def _prepare_catalog(db: apsw.Connection, writable: bool) -> None:
    """An index of version 0.1 has none. If it cannot be given one, it gets an empty stand-in."""
    if found := _statements(db, schema.CATALOG_TABLES):
        if found != set(schema.CATALOG):
            raise apsw.CorruptError("its tables are not the cache's")
        return
    statements = ";".join(schema.CATALOG)
    if writable:
        with suppress(apsw.FullError, apsw.IOError), db:
            db.execute(statements)
            return
    db.execute(statements.replace("CREATE TABLE", "CREATE TEMP TABLE"))


def _create(db: apsw.Connection) -> None:
    # An empty index is not worth waiting for the disk, which takes long while others write to it.
    db.execute("PRAGMA synchronous = OFF; PRAGMA auto_vacuum = INCREMENTAL")
    deadline = time.monotonic() + PATIENCE
    for pause in pauses():  # changing the journal mode ignores the busy timeout
        try:
            db.execute("PRAGMA journal_mode = WAL").fetchall()
            break
        except apsw.BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(pause)
    version = f"PRAGMA user_version = {schema.VERSION}"
    statements = [*schema.STATEMENTS, *schema.CATALOG, version]
    db.execute(";".join(["BEGIN IMMEDIATE", *statements, "COMMIT"]))
    db.execute("PRAGMA synchronous = NORMAL")
