"""Reading the table that pysince wrote. Nothing here changes it."""

from collections.abc import Iterator
from typing import NamedTuple

from since._db.transaction import Transaction

_FIRST_COLUMNS = [
    ("session_id", "TEXT", 1),
    ("turn_id", "INTEGER", 2),
    ("role", "TEXT", 0),
    ("content", "TEXT", 0),
    ("created_at", "TEXT", 0),
    ("timezone", "TEXT", 0),
]
_LATER_COLUMNS = [("ttl_class", "TEXT", 0), ("source_id", "TEXT", 0), ("invalidated_at", "TEXT", 0)]
_INDEXES = {"idx_messages_created_at", "idx_messages_session_id"}


class OldRow(NamedTuple):
    """A row as text, with NULL and missing columns empty."""

    session: str
    turn: str
    role: str
    content: str
    created_at: str
    timezone: str
    ttl_class: str = ""
    source: str = ""
    invalidated_at: str = ""


def rows(tx: Transaction) -> Iterator[OldRow]:
    """By session and turn. None at all unless the table's columns, key and indexes are exactly pysince's."""
    if not tx.sqlite:
        return
    if not tx.rows("SELECT 1 FROM sqlite_master WHERE name = 'messages' AND rootpage > 0"):
        return  # Asking for the columns of a view or a virtual table can fail.
    columns = [tuple(row) for row in tx.rows("SELECT name, type, pk FROM pragma_table_info('messages')")]
    indexes = {name for (name,) in tx.rows("SELECT name FROM pragma_index_list('messages')")}
    if columns in (_FIRST_COLUMNS, _FIRST_COLUMNS + _LATER_COLUMNS) and indexes >= _INDEXES:
        # As bytes, so that one value that is not UTF-8 cannot keep the store from opening.
        chosen = ", ".join(f"CAST({name} AS BLOB)" for name, _, _ in columns)
        encoding = tx.value("PRAGMA encoding")
        for row in tx.stream(f"SELECT {chosen} FROM messages ORDER BY session_id, turn_id"):
            yield OldRow(*[(value or b"").decode(encoding, "replace") for value in row])
