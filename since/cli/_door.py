"""What the commands need of a store beyond its public methods."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from since._db import overview, sessions
from since._db.overview import Summary
from since._db.schema import FORMAT as FORMAT
from since._db.targets import parse_target
from since._store import Store

if TYPE_CHECKING:
    from sqlalchemy import ColumnElement


class Selection(NamedTuple):
    """The sessions that meet every condition given."""

    prefix: str = ""
    names: Sequence[str] | None = None
    idle_before: int | None = None


def _filter(which: Selection) -> "ColumnElement[bool]":
    found = sessions.starts_with(which.prefix)
    if which.names is not None:
        found &= overview.among(which.names)
    if which.idle_before is not None:
        found &= sessions.idle_before(which.idle_before)
    return found


def label_at(db: str | None) -> str:
    """A store's path, or its URL without the password."""
    return parse_target(db).label


def format_at(db: str | None) -> int | None:
    """A store's format, or None where there is no store. Nothing is created or changed."""
    return overview.format_of(parse_target(db))


def absolute_target(db: str) -> str:
    """A name for the same store that holds in any working directory."""
    target = parse_target(db)
    if target.path is None:
        return db
    return str(target.url) if "://" in db else target.path


def store_now(store: Store) -> int:
    return store._backend.now()


def summaries(store: Store, which: Selection, limit: int | None = None) -> list[Summary]:
    with store._backend.database.read() as tx:
        return overview.summaries(tx, _filter(which), limit)


def session_count(store: Store) -> int:
    with store._backend.database.read() as tx:
        return overview.session_count(tx)


def remove(store: Store, which: Selection) -> int:
    return store._backend.remove(_filter(which))
