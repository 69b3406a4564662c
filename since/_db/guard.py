"""Bounded copies of files' content: merge bases and backups."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, delete, func, insert, select

from since._db.schema import copies, events, files, pages
from since._db.transaction import Transaction
from since._staleness import FileRecord
from since._text import text_digest

MOST_COPIES = 500
MOST_BYTES = 64 * 1024 * 1024

_c = copies.c
_OWNED = _c.session == bindparam("owner")
_SHELF = _OWNED & (_c.purpose == bindparam("kind"))
_OF_FILE = _SHELF & (_c.path_digest == bindparam("digest"))
_LAST = select(func.max(_c.id)).where(_OWNED)
_SIZES = select(_c.id, _c.path_digest, _c.size).where(_SHELF).order_by(_c.id.desc())
_LIST = select(_c.id, _c.at, _c.size).where(_OF_FILE).order_by(_c.id.desc())
_NEWEST = select(_c.content).where(_OF_FILE).order_by(_c.id.desc()).limit(1)
_NUMBERED = select(_c.content).where(_OF_FILE, _c.id == bindparam("wanted"))
_REMOVE = delete(copies).where(_OWNED, _c.id == bindparam("wanted"))
_INSERT = insert(copies)


class CopyKind(NamedTuple):
    """The copies kept for one purpose. Each kind has its own bounds."""

    purpose: str
    per_file: int


def add_copy(tx: Transaction, session_key: int, kind: CopyKind, path: str, content: bytes, at: int) -> None:
    """Keep a copy, and drop the oldest that no longer fit."""
    digest = text_digest(path)
    number = (tx.run(_LAST, {"owner": session_key}).scalar() or 0) + 1
    row = {"session": session_key, "id": number, "purpose": kind.purpose, "path_digest": digest}
    tx.run(_INSERT, {**row, "at": at, "size": len(content), "content": content})
    kept = total = of_file = 0
    dropped = []
    for each, owner, size in tx.run(_SIZES, {"owner": session_key, "kind": kind.purpose}).all():
        of_file += owner == digest
        if (owner == digest and of_file > kind.per_file) or kept == MOST_COPIES or total + size > MOST_BYTES:
            dropped.append({"owner": session_key, "wanted": each})
        else:
            kept, total = kept + 1, total + size
    if dropped:
        tx.run(_REMOVE, dropped)


def list_copies(tx: Transaction, session_key: int, kind: CopyKind, path: str) -> list[tuple[int, int, int]]:
    """The id, time and size of a file's copies, newest first."""
    return [(row.id, row.at, row.size) for row in tx.run(_LIST, _of_file(session_key, kind, path))]


def copy_content(
    tx: Transaction, session_key: int, kind: CopyKind, path: str, number: int | None
) -> bytes | None:
    """The copy with this id, or else the newest."""
    which = _of_file(session_key, kind, path)
    found = tx.run(_NEWEST, which) if number is None else tx.run(_NUMBERED, {**which, "wanted": number})
    data = found.scalar()
    return None if data is None else bytes(data)


def _of_file(session_key: int, kind: CopyKind, path: str) -> dict[str, object]:
    return {"owner": session_key, "kind": kind.purpose, "digest": text_digest(path)}


_c_guard_events = events.c
_OWNED_GUARD_EVENTS = _c_guard_events.session == bindparam("owner")
_LOAD = (
    select(_c_guard_events.at, _c_guard_events.tool, _c_guard_events.action, _c_guard_events.path)
    .where(_OWNED_GUARD_EVENTS)
    .order_by(_c_guard_events.id)
)
_ring = events.alias().c
_LAST_GUARD_EVENTS = (
    select(func.coalesce(func.max(_ring.id), 0)).where(_ring.session == bindparam("owner")).scalar_subquery()
)
_INSERT_GUARD_EVENTS = insert(events).values(session=bindparam("owner"), id=_LAST_GUARD_EVENTS + 1).inline()
_TRIM = delete(events).where(
    _OWNED_GUARD_EVENTS, _c_guard_events.id <= _LAST_GUARD_EVENTS - bindparam("capacity")
)


class EventRow(NamedTuple):
    at: int
    tool: str
    action: str | None
    path: str | None


def load_events(tx: Transaction, session_key: int) -> list[EventRow]:
    return [EventRow(*row) for row in tx.run(_LOAD, {"owner": session_key})]


def append_events(tx: Transaction, session_key: int, rows: Sequence[EventRow], capacity: int) -> None:
    """Needs the session's lock."""
    tx.run_fixed(_INSERT_GUARD_EVENTS, *({"owner": session_key, **row._asdict()} for row in rows))
    tx.run_fixed(_TRIM, {"owner": session_key, "capacity": capacity})


Span = tuple[int, int]
"""Lines counted from zero, the end exclusive."""

_c_guard_pages = pages.c
_OWNED_GUARD_PAGES = _c_guard_pages.session == bindparam("owner")
_LOAD_GUARD_PAGES = select(_c_guard_pages.spans).where(
    _OWNED_GUARD_PAGES,
    _c_guard_pages.serial == bindparam("wanted"),
    _c_guard_pages.version == bindparam("seen"),
)
_LIVE = select(files.c.serial).where(files.c.session == bindparam("owner"))
_SWEEP = delete(pages).where(
    _OWNED_GUARD_PAGES, _c_guard_pages.serial.not_in(_LIVE) | (_c_guard_pages.serial == bindparam("wanted"))
)
_INSERT_GUARD_PAGES = insert(pages)


def load_pages(tx: Transaction, session_key: int, record: FileRecord) -> list[Span]:
    text = tx.run(
        _LOAD_GUARD_PAGES, {"owner": session_key, "wanted": record.serial, "seen": record.seen}
    ).scalar()
    return [(start, end) for start, end in json.loads(text or "[]")]


def save_pages(tx: Transaction, session_key: int, record: FileRecord, spans: Sequence[Span]) -> None:
    """Also removes the rows whose records are gone."""
    tx.run(_SWEEP, {"owner": session_key, "wanted": record.serial})
    row = {"session": session_key, "serial": record.serial, "version": record.seen}
    tx.run(_INSERT_GUARD_PAGES, {**row, "spans": json.dumps(spans)})
