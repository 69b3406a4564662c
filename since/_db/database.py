"""Connections and transactions that are safe among threads, forks and processes."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError

from since._db import failures, migrations
from since._db.targets import MEMORY, WAIT_SECONDS, Target, missing, parse_target, ready_file
from since._db.transaction import Transaction
from since._errors import StoreError

# Once a write has failed, later ones only glance at the lock, so an outage slows one turn, not all.
_SHORT_WAIT_SECONDS = 0.1
# A server that was slow to fail is left alone for a while, for the same reason.
_SLOW_FAILURE_SECONDS = 1
_REST_SECONDS = 30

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
        self._engine: Engine | None = None
        self._held: Connection | None = None
        self._checked = False
        self._wait: float = WAIT_SECONDS
        self._held_file: int | None = None
        self._resting: tuple[float, str] | None = None  # Until when, and why.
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
            if self._engine is not None and self.target.borrowed is None:
                self._engine.dispose()

    def flush_log(self) -> None:
        """Empty SQLite's write-ahead log if no one is using it, so that deleted text leaves the disk."""
        with self._lock, suppress(*failures.DATABASE_ERRORS):
            if self._held is not None:
                Transaction(self._held, 0).driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Transaction]:
        deadline = time.monotonic() + self._wait
        lock = self._lock if self.target.sqlite or not self._checked else None
        if lock is not None and not lock.acquire(timeout=self._wait):
            raise failures.locked(self.target.label)
        _this_thread.depth = getattr(_this_thread, "depth", 0) + 1
        connection = None
        try:
            if self._held is not None and self._held_file != self._file_number():
                self._disconnect()  # It was deleted or moved, and SQLite would go on writing to nowhere.
            connection = self._held or self._connect()
            if not self._checked:
                self._check(connection, deadline)
            tx = self._begin(connection, deadline, write=write)
            yield tx
            tx.commit()
            if write:
                self._wait = WAIT_SECONDS
        except BaseException as error:
            if connection is not None:
                with suppress(*failures.DATABASE_ERRORS):
                    connection.rollback()
            if not isinstance(error, (StoreError, *failures.DATABASE_ERRORS)):
                raise
            self._wait = _SHORT_WAIT_SECONDS
            if self.target.path is not None and not failures.is_busy(error):
                self._disconnect()  # The file may be mended or replaced before the next try.
            if isinstance(error, StoreError):
                raise
            raise failures.explain(error, self.target.label) from error
        finally:
            if connection is not None and connection is not self._held:
                with suppress(*failures.DATABASE_ERRORS):
                    connection.close()
            _this_thread.depth -= 1
            if lock is not None:
                lock.release()

    def _connect(self) -> Connection:
        if self._engine is None:
            self._engine = self.target.engine()
        if not self._checked and (path := self.target.own_path) is not None:
            ready_file(path)
        if not self.target.sqlite:
            return self._connect_to_server(self._engine)
        if self.target.borrowed is not None:
            return self._engine.connect()
        self._held = self._engine.connect()
        self._held_file = self._file_number()
        self._closer = weakref.finalize(self, _close_quietly, self._held)
        self._closer.atexit = False  # Threads and abandoned streams may still write at exit.
        return self._held

    def _connect_to_server(self, engine: Engine) -> Connection:
        start = time.monotonic()
        if (resting := self._resting) is not None and start < resting[0]:
            raise StoreError(resting[1])
        try:
            return engine.connect()
        except DBAPIError as error:
            if (now := time.monotonic()) - start > _SLOW_FAILURE_SECONDS:
                self._resting = now + _REST_SECONDS, str(failures.explain(error, self.target.label))
            raise

    def _file_number(self) -> int | None:
        try:
            return None if self.target.path is None else os.stat(self.target.path).st_ino
        except OSError:
            return None

    def _check(self, connection: Connection, deadline: float) -> None:
        # The format comes first, so that a database which we refuse is not changed in any way.
        tx = self._begin(connection, deadline, write=False)
        found = migrations.stored_format(tx, self.target.label)
        tx.commit()
        if connection is self._held:
            for setting in ("journal_mode=WAL", "synchronous=NORMAL", "secure_delete=ON"):
                tx.patiently(tx.driver.execute, f"PRAGMA {setting}").fetchall()
        if found is None:
            tx = self._begin(connection, deadline, write=True)
            migrations.create_tables(tx, self.target.label, self.on_create)
            tx.commit()
        self._checked = True

    def _begin(self, connection: Connection, deadline: float, *, write: bool) -> Transaction:
        tx = Transaction(connection, deadline, own_sqlite=connection is self._held)
        connection.begin()
        if not tx.sqlite:
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = {round(self._wait * 1000)}")
            return tx
        driver = tx.driver
        if write and driver.in_transaction:  # A borrowed engine began one that takes no lock.
            driver.execute("COMMIT")
        if not driver.in_transaction:
            tx.patiently(driver.execute, "BEGIN IMMEDIATE" if write else "BEGIN")
        return tx

    def _disconnect(self) -> None:
        if self._held is not None:
            self._closer()
        self._held = None
        self._checked = False


def _close_quietly(connection: Connection) -> None:
    with suppress(*failures.DATABASE_ERRORS):
        connection.close()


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
        if database._engine is not None and (database.target.path or not database.target.sqlite):
            database._engine.dispose(close=False)
