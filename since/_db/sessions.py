"""A session's row: its settings and running totals. Locking it orders the session's writers."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Insert, bindparam, case, delete, func, insert, select, update

from since._db.schema import Bytes, owned_tables, sessions
from since._db.transaction import Transaction
from since._text import text_digest, to_bytes
from since._time import MINUTE, Totals, machine_zone

_c = sessions.c
_NAMED = _c.name_digest == bindparam("wanted")
_LOAD = select(*list(_c)[2:]).where(_NAMED)
_LOCK = _LOAD.with_for_update()
_LOAD_ALL = select(*list(_c)[1:]).where(_c.name_digest.in_(bindparam("wanted", expanding=True)))
_LOCK_ALL = _LOAD_ALL.order_by(_c.name_digest).with_for_update()  # One order, so that none deadlock.
_SAVE = update(sessions).where(_NAMED)
USED_AT = case(
    (_c.stamped_at > _c.last_at, _c.stamped_at), else_=func.coalesce(_c.last_at, _c.stamped_at, _c.created_at)
)


@dataclass(slots=True)
class SessionState:
    """The row as loaded. Change it, then `save` it in the same transaction."""

    name: str
    key: int  # 0 where the session is not stored.
    zone: str
    sitting_gap: int = 30 * MINUTE
    max_files: int = 1000
    created_at: int = 0
    stamped_at: int | None = None
    totals: Totals = Totals()  # noqa: RUF009 - a tuple, so sharing it is safe
    sitting_start: int | None = None
    last_message: int = 0
    last_turn: int = 0
    files_version: int = 0
    regrouped: bool = False  # Read under another `sitting_gap` than the stored sittings have.


def unstored(name: str) -> SessionState:
    return SessionState(name, 0, machine_zone())


def load(tx: Transaction, name: str, *, lock: bool = False) -> SessionState | None:
    rows = tx.run_fixed(_LOCK if lock else _LOAD, {"wanted": text_digest(name)})
    return _state(name, rows[0]) if rows else None


def load_all(tx: Transaction, names: Sequence[str], *, lock: bool = False) -> dict[str, SessionState]:
    rows = tx.run(_LOCK_ALL if lock else _LOAD_ALL, {"wanted": [text_digest(name) for name in names]})
    return {row[0]: _state(row[0], row[1:]) for row in rows}


def lock_or_create(tx: Transaction, name: str, now: Callable[[], int]) -> SessionState:
    while (state := load(tx, name, lock=True)) is None:
        tx.run_fixed(_create(tx.sqlite), _new_row(name, now()))
    return state


def lock_or_create_all(
    tx: Transaction, names: Sequence[str], now: int
) -> tuple[list[SessionState], set[str]]:
    """The states in the order of their names, and the names of those that this call created."""
    keys: set[int] = set()
    while len(found := load_all(tx, names, lock=True)) < len(names):
        rows = [_new_row(name, now) for name in names if name not in found]
        keys.update(row["key"] for row in rows)
        tx.run(_create(tx.sqlite), rows)
    return [found[name] for name in names], {name for name in names if found[name].key in keys}


def save(tx: Transaction, state: SessionState) -> None:
    tx.run_fixed(_SAVE, {"wanted": text_digest(state.name), **_changing(state)})


def save_all(tx: Transaction, states: Sequence[SessionState]) -> None:
    rows = [{"wanted": text_digest(s.name), "created_at": s.created_at, **_changing(s)} for s in states]
    tx.run(_SAVE, rows)


def names(tx: Transaction, prefix: str, limit: int | None) -> list[str]:
    """Most recently used first."""
    tx.take_time()
    query = select(_c.name).where(starts_with(prefix)).order_by(USED_AT.desc(), _c.name).limit(limit)
    return list(tx.run(query).scalars())


def named(name: str) -> ColumnElement[bool]:
    return _c.name_digest == text_digest(name)


def starts_with(prefix: str) -> ColumnElement[bool]:
    # No UTF-8 sequence holds 0xFF, so this range is exactly the ids with the prefix.
    low = to_bytes(prefix)
    return _c.name.between(bindparam(None, low, Bytes), bindparam(None, low + b"\xff", Bytes))


def idle_before(at: int) -> ColumnElement[bool]:
    return at > USED_AT


def remove(tx: Transaction, which: ColumnElement[bool], limit: int) -> Sequence[str]:
    """Delete up to `limit` whole sessions, and name them."""
    tx.take_time()
    rows = tx.run(select(_c.name, _c.key, _c.name_digest).where(which).limit(limit).with_for_update()).all()
    if rows:
        found, keys, digests = zip(*rows, strict=True)
        for table in owned_tables():
            tx.run(delete(table).where(table.c.session.in_(keys)))
        tx.run(delete(sessions).where(_c.name_digest.in_(digests)))
        return found
    return ()


@cache
def _create(sqlite: bool) -> Insert:
    if sqlite:
        return insert(sessions)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(sessions).on_conflict_do_nothing()


def _state(name: str, row: Sequence[Any]) -> SessionState:
    values: list[Any] = [*row[:6], Totals(*row[6:11]), *row[11:]]
    return SessionState(name, *values)


def _new_row(name: str, now: int) -> dict[str, Any]:
    key = 1 + (int.from_bytes(os.urandom(8)) >> 2)
    identity = {"name_digest": text_digest(name), "name": name, "key": key, "created_at": now}
    return {**identity, **_changing(unstored(name))}


def _changing(state: SessionState) -> dict[str, Any]:
    totals = state.totals
    return {
        "zone": state.zone,
        "sitting_gap": state.sitting_gap,
        "max_files": state.max_files,
        "stamped_at": state.stamped_at,
        "first_at": totals.first_at,
        "last_at": totals.last_at,
        "active": totals.active,
        "sitting_count": totals.sittings,
        "message_count": totals.messages,
        "sitting_start": state.sitting_start,
        "last_message": state.last_message,
        "last_turn": state.last_turn,
        "files_version": state.files_version,
    }
