"""The rows of the file tools: copies of files' content, events, and the lines viewed so far."""

from collections.abc import Sequence
from typing import NamedTuple

from since._db.transaction import Transaction, decoded, encoded
from since._text import text_digest

MOST_COPIES = 500
MOST_BYTES = 64 * 1024 * 1024

_COPIES = "FROM since_guard_copies WHERE session = :session"
_OF_KIND = f"{_COPIES} AND purpose = :purpose"
_OF_FILE = f"{_OF_KIND} AND path_digest = :path_digest"
_EVENTS = "FROM since_guard_events WHERE session = :session"
_LAST_EVENT = f"(SELECT coalesce(max(id), 0) {_EVENTS})"


class CopyKind(NamedTuple):
    """The copies kept for one purpose. Each kind has its own bounds."""

    purpose: str
    per_file: int


def add_copy(tx: Transaction, session_key: int, kind: CopyKind, path: str, content: bytes, at: int) -> None:
    """Keep a copy, and drop the oldest that no longer fit."""
    which, digest = _of_file(session_key, kind, path), text_digest(path)
    number = (tx.value(f"SELECT max(id) {_COPIES}", session=session_key) or 0) + 1
    tx.insert(
        "since_guard_copies", [{**which, "id": number, "at": at, "size": len(content), "content": content}]
    )
    kept = total = of_file = 0
    dropped = []
    for each, owner, size in tx.rows(f"SELECT id, path_digest, size {_OF_KIND} ORDER BY id DESC", **which):
        of_file += owner == digest
        if (owner == digest and of_file > kind.per_file) or kept == MOST_COPIES or total + size > MOST_BYTES:
            dropped.append({"session": session_key, "id": each})
        else:
            kept, total = kept + 1, total + size
    tx.run_many(f"DELETE {_COPIES} AND id = :id", dropped)


def list_copies(tx: Transaction, session_key: int, kind: CopyKind, path: str) -> list[tuple[int, int, int]]:
    """The id, time and size of a file's copies, newest first."""
    rows = tx.rows(f"SELECT id, at, size {_OF_FILE} ORDER BY id DESC", **_of_file(session_key, kind, path))
    return [(number, at, size) for number, at, size in rows]


def copy_content(
    tx: Transaction, session_key: int, kind: CopyKind, path: str, number: int | None
) -> bytes | None:
    """The copy with this id, or else the newest."""
    chosen = "ORDER BY id DESC LIMIT 1" if number is None else "AND id = :id"
    query = f"SELECT content {_OF_FILE} {chosen}"
    content: bytes | None = tx.value(query, **_of_file(session_key, kind, path), id=number)
    return content


def _of_file(session_key: int, kind: CopyKind, path: str) -> dict[str, object]:
    return {"session": session_key, "purpose": kind.purpose, "path_digest": text_digest(path)}


class EventRow(NamedTuple):
    at: int
    tool: str
    action: str | None
    path: str | None


def load_events(tx: Transaction, session_key: int) -> list[EventRow]:
    rows = tx.rows(f"SELECT at, tool, action, path {_EVENTS} ORDER BY id", session=session_key)
    return [EventRow(at, decoded(tool), action, decoded(path)) for at, tool, action, path in rows]


def append_events(tx: Transaction, session_key: int, rows: Sequence[EventRow], capacity: int) -> None:
    """Needs the session's lock."""
    append = f"""INSERT INTO since_guard_events (session, id, at, tool, action, path)
        VALUES (:session, {_LAST_EVENT} + 1, :at, :tool, :action, :path)"""
    for at, tool, action, path in rows:
        tx.run(append, session=session_key, at=at, tool=encoded(tool), action=action, path=encoded(path))
    tx.run(f"DELETE {_EVENTS} AND id <= {_LAST_EVENT} - :capacity", session=session_key, capacity=capacity)
