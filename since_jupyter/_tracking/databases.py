"""Databases are judged by stat alone: closing any descriptor on one drops the process's locks on it."""

import os
from contextlib import suppress

from since._db import targets
from since._files import fingerprints
from since._staleness import ABSENT, FileRecord

_SUFFIXES = (".db", ".db3", ".sqlite", ".sqlite3", ".duckdb", ".ddb", ".gpkg")
_LOGS = ("-wal", ".wal")  # SQLite's and DuckDB's. A commit may move nothing else.
_SIDE_FILES = (*_LOGS, "-shm", "-journal")
_CONNECTION_MODULES = ("sqlite3", "duckdb", "_duckdb", "sqlalchemy.engine", "sqlalchemy.orm.session")

# For the process, as the ledger's own list is, so that it outlives a reload of the extension.
_known: set[str] = set()
_database_of_log: dict[str, str] = {}


def note(real: str) -> None:
    if not is_store(real):
        _known.add(real)
        _database_of_log.update(dict.fromkeys(logs(real), real))
        for path in (real, *logs(real)):
            targets.note_open_database(path)


def recognise(real: str) -> bool:
    if real not in _known and real.lower().endswith(_SUFFIXES):
        note(real)
    return real in _known


def is_store(real: str) -> bool:
    """Whether it is one of our own stores."""
    return targets.is_open_database(real) and real not in _known and real not in _database_of_log


def is_side_file(real: str) -> bool:
    owners = [real.removesuffix(suffix) for suffix in _SIDE_FILES if real.endswith(suffix)]
    return any(recognise(owner) or is_store(owner) for owner in owners)


def logs(real: str) -> list[str]:
    return [real + suffix for suffix in _LOGS] if real in _known else []


def file_of(real: str) -> str:
    """The database of a log, and any other path as it is."""
    return _database_of_log.get(real, real)


def state(real: str) -> object:
    """Differs after a write to a file, or to its log."""
    written = [found[:2] for found in map(fingerprints.signature, logs(real)) if found and found[0]]
    return fingerprints.signature(real), written


def is_false_alarm(record: FileRecord) -> bool:
    """Merely connecting creates a log, sets its owner and removes it again."""
    if record.real_path not in _database_of_log:
        return False
    now = record.disk.signature
    if record.disk.version == ABSENT or now is None or now[0] == 0:
        return True
    return record.seen.split(":")[1:3] == record.disk.version.split(":")[1:3]


def is_connection(value: object) -> bool:
    kind = type(value)
    return str(kind.__module__).startswith(_CONNECTION_MODULES) and kind.__name__ != "Row"


def open_inodes() -> set[tuple[int, int]]:
    """The files that this process holds open, where the system tells."""
    held = set()
    with suppress(OSError):
        for name in os.listdir("/dev/fd"):
            with suppress(OSError):
                found = os.fstat(int(name))
                held.add((found.st_dev, found.st_ino))
    return held
