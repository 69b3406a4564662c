"""From what a user calls a database to an engine for it."""

import os
import stat
import threading
from dataclasses import dataclass

from sqlalchemy import URL, Engine, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError

from since._errors import StoreError, UsageError

AnyTarget = str | os.PathLike[str] | URL | Engine

MEMORY = ":memory:"
WAIT_SECONDS = 5
# SQLite's own wait backs off to 100 ms, which starves a process among busy ones; we retry instead.
_SQLITE_WAIT_SECONDS = 0.02
_SILENCE_SECONDS = 2 * WAIT_SECONDS  # Longer than a wait for a lock, which is silent too.
_SMALLEST_DATABASE = 512
# Without these, a host that drops off the network holds an open connection for many minutes.
_LIBPQ_WAITS = {
    "connect_timeout": str(WAIT_SECONDS),
    "tcp_user_timeout": str(WAIT_SECONDS * 1000),
    "keepalives_idle": str(WAIT_SECONDS),
    "keepalives_interval": "1",
}

_creating = threading.Lock()


@dataclass(frozen=True)
class Target:
    """A database that may not be open yet."""

    url: URL
    label: str
    path: str | None = None  # Of an SQLite file.
    borrowed: Engine | None = None

    @property
    def sqlite(self) -> bool:
        return self.url.get_backend_name() == "sqlite"

    @property
    def own_path(self) -> str | None:
        """`path` where it is certain. An engine fixes a relative one when it is made, not when lent."""
        return self.path if self.borrowed is None or self.borrowed.url.database == self.path else None

    def engine(self) -> Engine:
        if self.borrowed is not None:
            engine = self.borrowed
        elif self.sqlite:
            options = {"timeout": _SQLITE_WAIT_SECONDS, "check_same_thread": False, "isolation_level": None}
            return create_engine(self.url, poolclass=NullPool, connect_args=options, hide_parameters=True)
        else:
            engine = self._server_engine()
        # Row locks order a session's writers; a stricter level would only add failures.
        return engine if self.sqlite else engine.execution_options(isolation_level="READ COMMITTED")

    def _server_engine(self) -> Engine:
        waits = _LIBPQ_WAITS if "psycopg" in self.url.get_driver_name() else {}
        url = self.url.update_query_dict({**waits, **self.url.query})
        try:
            engine = create_engine(url, pool_pre_ping=True, pool_timeout=WAIT_SECONDS, hide_parameters=True)
        except ImportError as error:
            raise StoreError(
                f"The driver for {self.label} is missing ({error}). Install since-sdk[postgres], "
                "and begin the URL with postgresql+psycopg://."
            ) from error
        if engine.driver == "psycopg":
            from since._db import postgres

            postgres.limit(engine, _SILENCE_SECONDS)
        return engine


def default_target() -> str:
    return os.environ.get("SINCE_DB") or "~/.since/since.db"


def parse_target(target: AnyTarget | None) -> Target:
    if target is None:
        target = default_target()
    if isinstance(target, Engine):
        return _from_url(target.url, target)
    if isinstance(target, URL):
        return _from_url(target)
    if not isinstance(target, str | os.PathLike) or not _nameable(target):
        raise UsageError(
            f"A store needs a path, ':memory:', an SQLAlchemy URL or a sync Engine, not {target!r}."
        )
    if isinstance(target, str) and "://" in target:
        try:
            return _from_url(make_url(target))
        except UsageError:
            raise
        except (ArgumentError, ValueError):
            # The cause is left out because it may quote a password.
            raise UsageError(
                "Cannot read the store's URL. Write postgresql+psycopg://user@host/db."
            ) from None
    return _from_url(URL.create("sqlite", database=os.fsdecode(target)))


def _nameable(target: str | os.PathLike[str]) -> bool:
    try:
        name = os.fsencode(target)
    except UnicodeError:
        return False
    return name != b"" and b"\0" not in name


def _from_url(url: URL, engine: Engine | None = None) -> Target:
    backend = url.get_backend_name()
    if backend not in ("sqlite", "postgresql"):
        raise UsageError(f"A store cannot use {backend!r} databases. Use sqlite or postgresql.")
    if "async" in url.drivername or "aio" in url.drivername:
        raise UsageError(f"{url.drivername} is an async driver. Use a sync one, even in an async program.")
    if backend != "sqlite":
        return Target(url, url.set(query={}).render_as_string(hide_password=True), borrowed=engine)
    if url.database in (None, "", MEMORY) or url.query.get("uri"):
        return Target(url, url.database or MEMORY, borrowed=engine)
    name = url.database or ""
    path = os.path.abspath(name if engine else os.path.expanduser(name))
    return Target(url.set(database=path), path, path, engine)


def missing(path: str) -> bool:
    """Only "no such file" counts: a database that cannot be reached must not read as an empty one."""
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def ready_file(path: str) -> None:
    """Create a missing database file privately, and refuse one that SQLite would mistreat."""
    # Closing a descriptor drops the process's locks, so no thread may connect before that.
    with _creating:
        if not os.path.exists(path):
            _make_private_folder(os.path.dirname(path))
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    found = os.stat(path)
    if not stat.S_ISREG(found.st_mode):
        raise StoreError(f"{path} is not a regular file. Give the store the path of a database file.")
    if 0 < found.st_size < _SMALLEST_DATABASE:  # SQLite overwrites a file of one byte.
        raise not_a_database(path)
    # SQLite would fall back to reading, and leave read-only -wal and -shm files that block later writers.
    if not os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids):
        raise PermissionError("the file is read-only")


def not_a_database(label: str) -> StoreError:
    return StoreError(
        f"{label} is not an SQLite database, and was left as it is. Give the store another path."
    )


def _make_private_folder(folder: str) -> None:
    if not os.path.exists(folder):
        _make_private_folder(os.path.dirname(folder))
        os.makedirs(folder, mode=0o700, exist_ok=True)


_databases: set[str] = set()


def note_open_database(path: str) -> None:
    """Never open this SQLite file: closing any descriptor on it drops the process's locks on it."""
    real = os.path.realpath(path)
    _databases.update((real, f"{real}-shm"))


def is_open_database(real: str) -> bool:
    return real in _databases
