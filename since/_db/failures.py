"""From a driver's exception to an error that names the cause and the remedy."""

import sqlite3

from sqlalchemy.exc import SQLAlchemyError

from since._db.targets import not_a_database
from since._errors import StoreError

DATABASE_ERRORS = (SQLAlchemyError, sqlite3.Error, OSError)

_UNWRITABLE = (
    "cannot be written",
    "Check the path and the permissions of the file and its folder.",
)
_LOCKED = "is locked by another connection", "End that connection's transaction, or try again later."
_FULL = "has no room left", "Free some disk space."
_BY_CODE: dict[int | str, tuple[str, str]] = {
    sqlite3.SQLITE_BUSY: _LOCKED,
    sqlite3.SQLITE_LOCKED: _LOCKED,
    sqlite3.SQLITE_READONLY: _UNWRITABLE,
    sqlite3.SQLITE_CANTOPEN: _UNWRITABLE,
    sqlite3.SQLITE_PERM: _UNWRITABLE,
    sqlite3.SQLITE_FULL: _FULL,
    sqlite3.SQLITE_IOERR: ("met a disk error", "Check the disk and its free space."),
    sqlite3.SQLITE_CORRUPT: (
        "is corrupt, and was left as it is",
        "Restore a backup, or move the file away to start afresh.",
    ),
    # PostgreSQL's SQLSTATE codes.
    "55P03": _LOCKED,
    "53100": _FULL,
    "25006": ("is read-only", "Connect to the primary server, with a role that may write."),
    "42501": ("cannot be written", "Let the role create tables and use those that start with since_."),
}


def is_busy(error: BaseException) -> bool:
    return _sqlite_code(error) == sqlite3.SQLITE_BUSY


def locked(label: str) -> StoreError:
    return StoreError(f"The store {label} {_LOCKED[0]}. {_LOCKED[1]}")


def explain(error: BaseException, label: str) -> StoreError:
    code = _sqlite_code(error) or getattr(getattr(error, "orig", None), "sqlstate", None) or 0
    if code == sqlite3.SQLITE_NOTADB:
        return not_a_database(label)
    if isinstance(error, OSError):
        what, remedy = _UNWRITABLE
    else:
        what, remedy = _BY_CODE.get(
            code, ("failed", "Check that the database is up and that you may use it.")
        )
    detail = str(getattr(error, "orig", None) or error).partition("\n")[0]
    return StoreError(f"The store {label} {what} ({detail}). {remedy}")


def _sqlite_code(error: BaseException) -> int:
    # The low byte of an extended result code is its primary code.
    return getattr(getattr(error, "orig", error), "sqlite_errorcode", 0) & 0xFF
