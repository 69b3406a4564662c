"""The rows of sources that expire."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Select, bindparam, delete, insert, select

from since._db.schema import sources
from since._db.sessions import SessionState
from since._db.transaction import Transaction
from since._staleness import SourceRecord

MOST_STAMPED = 1000

_c = sources.c
_OWNED = _c.session == bindparam("owner")
_RECORDS = select(*(_c[name] for name in SourceRecord._fields)).where(_OWNED)
_STALE = _RECORDS.where(_c.stale_at <= bindparam("now"))
_NAMED = _RECORDS.where(_c.name == bindparam("name"))
_TOOL_RESULTS = _RECORDS.where(_c.origin.is_not(None))
_SURPLUS = (
    _RECORDS.where(_c.origin.is_(None), _c.key_digest != bindparam("newest"))
    .order_by(_c.read_at.desc())
    .offset(MOST_STAMPED - 1)
)
_REMOVE = delete(sources).where(_OWNED, _c.key_digest == bindparam("digest"))
_INSERT = insert(sources)


def stale(tx: Transaction, state: SessionState, now: int) -> list[SourceRecord]:
    """Least recently read first."""
    return sorted(_records(tx, state, _STALE, now=now), key=lambda record: (record.read_at, record.name))


def named(tx: Transaction, state: SessionState, name: str) -> list[SourceRecord]:
    return _records(tx, state, _NAMED, name=name)


def tool_results(tx: Transaction, state: SessionState) -> list[SourceRecord]:
    return _records(tx, state, _TOOL_RESULTS)


def put(tx: Transaction, state: SessionState, records: Collection[SourceRecord]) -> None:
    """Add or replace. Every writer must come through here, since readers trust `stamped_at`."""
    if records:
        remove(tx, state, records)
        tx.run(_INSERT, [{"session": state.key, **record._asdict()} for record in records])
        newest = max(record.read_at for record in records)
        state.stamped_at = newest if state.stamped_at is None else max(newest, state.stamped_at)


def remove(tx: Transaction, state: SessionState, records: Collection[SourceRecord]) -> None:
    if records:
        tx.run(_REMOVE, [{"owner": state.key, "digest": record.key_digest} for record in records])


def trim(tx: Transaction, state: SessionState, newest: SourceRecord) -> None:
    """Of those stamped by hand, keep only the most recent."""
    remove(tx, state, _records(tx, state, _SURPLUS, newest=newest.key_digest))


def _records(
    tx: Transaction, state: SessionState, query: Select[*tuple[Any, ...]], **parameters: object
) -> list[SourceRecord]:
    if state.stamped_at is None:  # A session that never stamped anything pays for no query.
        return []
    return [SourceRecord(*row) for row in tx.run_fixed(query, {"owner": state.key, **parameters})]
