"""Connections and transactions that are safe among threads, forks and processes."""

import os
import sqlite3
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from since._db import migrations
from since._db.targets import MEMORY, Target, missing, parse_target, ready_file
from since._db.transaction import Transaction, explain, is_database_error, is_locked, locked
from since._errors import StoreError

if TYPE_CHECKING:
    from since._db.engines import Pool

WAIT_SECONDS = 5
# Once a write has failed, later ones only glance at the lock, so an outage slows one turn, not all.
_SHORT_WAIT_SECONDS = 0.1
# SQLite's own wait backs off to 100 ms, which starves a process among busy ones; we retry instead.
_SQLITE_OPTIONS: dict[str, Any] = {"timeout": 0.02, "check_same_thread": False, "isolation_level": None}

_this_thread = threading.local()
_open_databases: "weakref.WeakSet[Database]" = weakref.WeakSet()


def in_transaction() -> bool:
    """Whether this thread is inside a transaction, as a finalizer may find itself."""
    return getattr(_this_thread, "depth", 0) > 0


class Database:
    """Connects on first use, and again after `close` or a failure.

    SQLite allows one writer, so threads share one connection behind a lock. A server's
    connections come from the engine's pool.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        # Runs in the transaction that creates the tables, so once for a database, and wholly or not at all.
        self.on_create: Callable[[Transaction], None] | None = None
        self._lock = threading.RLock()
        self._pool: Pool | None = None
        self._held: sqlite3.Connection | None = None
        self._checked = False
        self._wait: float = WAIT_SECONDS
        self._held_file: int | None = None
        # Before the lock is ever held, or a fork during the first connection would inherit it held.
        _watch_forks()
        _open_databases.add(self)

    def read(self) -> AbstractContextManager[Transaction]:
        """A transaction that creates no file: a missing database reads as an empty one."""
        return (self if self.exists() else _empty_database())._transaction(write=False)

    def write(self) -> AbstractContextManager[Transaction]:
        return self._transaction(write=True)

    def exists(self) -> bool:
        path = self.target.own_path
        return self._checked or path is None or not missing(path)

    def close(self) -> None:
        with self._lock:
            self._disconnect()
            if self._pool is not None:
                self._pool.close()

    def flush_log(self) -> None:
        """Empty SQLite's write-ahead log if no one is using it, so that deleted text leaves the disk."""
        with self._lock, suppress(sqlite3.Error):
            if self._held is not None:
                self._held.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Transaction]:
        deadline = time.monotonic() + self._wait
        lock = self._lock if self.target.sqlite or not self._checked else None
        if lock is not None and not lock.acquire(timeout=self._wait):
            raise locked(self.target.label)
        _this_thread.depth = getattr(_this_thread, "depth", 0) + 1
        try:
            if self._held is not None and self._held_file != self._file_number():
                self._disconnect()  # It was deleted or moved, and SQLite would go on writing to nowhere.
            if not self._checked:
                self._check(deadline)
            with self._begun(deadline, write=write) as tx:
                yield tx
                tx.commit()
            if write:
                self._wait = WAIT_SECONDS
        except Exception as error:
            if not isinstance(error, StoreError) and not is_database_error(error):
                raise
            self._wait = _SHORT_WAIT_SECONDS
            if self.target.path is not None and not is_locked(error):
                self._disconnect()  # The file may be mended or replaced before the next try.
            if isinstance(error, StoreError):
                raise
            raise explain(error, self.target.label) from error
        finally:
            _this_thread.depth -= 1
            if lock is not None:
                lock.release()

    @contextmanager
    def _begun(self, deadline: float, *, write: bool) -> Iterator[Transaction]:
        tx = self._connect(deadline)
        try:
            tx.begin(write=write)
            yield tx
        finally:
            with suppress(Exception):
                tx.close()

    def _connect(self, deadline: float) -> Transaction:
        target = self.target
        if self._held is None and not self._checked and (path := target.own_path) is not None:
            ready_file(path)
        if not target.sqlite or target.borrowed is not None:
            from since._db.engines import Pool

            self._pool = self._pool or Pool(target)
            return self._pool.transaction(deadline)
        if self._held is None:
            if target.url is None:
                self._held = sqlite3.connect(target.label, **_SQLITE_OPTIONS)
            else:
                from since._db.engines import sqlite_connection

                self._held = sqlite_connection(target.url, _SQLITE_OPTIONS)
            self._held_file = self._file_number()
            self._closer = weakref.finalize(self, self._held.close)
            self._closer.atexit = False  # Threads and abandoned streams may still write at exit.
        return Transaction(self._held, deadline)

    def _file_number(self) -> int | None:
        try:
            return None if self.target.path is None else os.stat(self.target.path).st_ino
        except OSError:
            return None

    def _check(self, deadline: float) -> None:
        # The format comes first, so that a database which we refuse is not changed in any way.
        with self._begun(deadline, write=False) as tx:
            found = migrations.stored_format(tx, self.target.label)
        if self._held is not None:
            for setting in ("journal_mode=WAL", "synchronous=NORMAL", "secure_delete=ON"):
                tx.rows(f"PRAGMA {setting}")
        if found != migrations.FORMAT:
            start = time.monotonic()
            from since._db import schema  # noqa: F401 - slow, so before the lock is taken

            with self._begun(deadline + time.monotonic() - start, write=True) as tx:
                migrations.migrate(tx, self.target.label, self.on_create)
        self._checked = True

    def _disconnect(self) -> None:
        if self._held is not None:
            self._closer()
        self._held = None
        self._checked = False


def format_of(target: Target) -> int | None:
    """The store's format, or None where there is no store.

    `Database` adds our tables to any database that it opens. This leaves a stranger's as it is,
    and refuses pysince's: a takeover happens only once, so a look must not start it.
    """
    from since._db import pysince

    url = target.url
    if url is not None and target.label.startswith("file:") and url.query.get("mode", "rwc") == "rwc":
        target = target._replace(url=url.update_query_dict({"mode": "rw"}))
    if target.path is not None and missing(target.path):
        return None
    database = Database(target)
    try:
        with database._begun(time.monotonic() + WAIT_SECONDS, write=False) as tx:
            found = migrations.stored_format(tx, target.label)
            if found is None and next(pysince.rows(tx), None) is not None:
                raise _not_taken_over(target)
            return found
    except Exception as error:
        if is_database_error(error):
            raise explain(error, target.label) from error
        raise
    finally:
        database.close()


def _not_taken_over(target: Target) -> StoreError:
    import shlex

    program = "import since, sys; since.Store(sys.argv[1]).sessions()"
    command = shlex.join([sys.executable, "-c", program, target.path or str(target.url)])
    return StoreError(
        f"{target.label} is pysince's, and has not been taken over yet. That keeps its old table. "
        f"Stop the programs that use pysince, then run once: {command}"
    )


@cache
def _empty_database() -> Database:
    return Database(parse_target(MEMORY))


@cache
def _watch_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)


def _before_fork() -> None:
    # A child that inherits an open SQLite file believes that it holds locks which it does not.
    _this_thread.paused = []
    for database in list(_open_databases):
        if database._lock.acquire(timeout=2 * WAIT_SECONDS):
            _this_thread.paused.append(database)
            if database.target.path is not None and not in_transaction():
                database._disconnect()


def _after_fork() -> None:
    while _this_thread.paused:
        _this_thread.paused.pop()._lock.release()


def _in_child() -> None:
    _this_thread.paused = []
    for database in list(_open_databases):
        database._lock = threading.RLock()
        if database._pool is not None:
            database._pool.after_fork()
