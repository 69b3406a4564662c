"""The rows of the file ledger."""

import json
from collections.abc import Collection
from typing import Any

from since._db.transaction import Row, Transaction, decoded, encoded
from since._staleness import FileRecord, Fingerprint
from since._text import text_digest

Key = tuple[str, str]

_OWNED = "FROM since_files WHERE session = :session"
_LOAD = f"""SELECT reader, real_path, spellings, serial, read_at, seen, complete, disk, signature, told,
    cause, invalidated, pages, history {_OWNED} ORDER BY serial"""


def load(tx: Transaction, session_key: int) -> dict[Key, FileRecord]:
    """Every reader's records, least recently stamped first."""
    records = map(_record, tx.rows(_LOAD, session=session_key))
    return {record.key: record for record in records}


def remove(tx: Transaction, session_key: int, keys: Collection[Key]) -> None:
    gone = [{"session": session_key, "digest": _digest(key)} for key in keys]
    tx.run_many(f"DELETE {_OWNED} AND key_digest = :digest", gone)


def add(tx: Transaction, session_key: int, records: Collection[FileRecord]) -> None:
    tx.insert("since_files", [_row(session_key, record) for record in records])


def trim(tx: Transaction, session_key: int, most: int) -> None:
    """Keep only the most recently stamped."""
    kept = f"SELECT key_digest {_OWNED} ORDER BY serial DESC LIMIT :most"
    tx.run(f"DELETE {_OWNED} AND key_digest NOT IN ({kept})", session=session_key, most=most)


def _digest(key: Key) -> bytes:
    return text_digest("\0".join(key))


def _row(session_key: int, record: FileRecord) -> dict[str, Any]:
    signature = record.disk.signature
    return {
        "session": session_key,
        "key_digest": _digest(record.key),
        "reader": encoded(record.reader),
        "real_path": encoded(record.real_path),
        "spellings": encoded("\0".join(record.paths)),
        "serial": record.serial,
        "read_at": record.read_at,
        "seen": record.seen,
        "complete": record.complete,
        "disk": record.disk.version,
        "signature": signature and " ".join(map(str, signature)),
        "told": record.told,
        "cause": encoded(record.cause),
        "invalidated": record.invalidated,
        "pages": json.dumps(record.pages) if record.pages else None,
        "history": record.history or None,
    }


def _record(row: Row) -> FileRecord:
    reader, real_path, paths, serial, read_at, seen, complete, disk, stat, told, cause, invalidated = row[:-2]
    pages, history = row[-2:]
    signature = None
    if stat:
        size, mtime, ctime, inode = map(int, stat.split())
        signature = size, mtime, ctime, inode
    return FileRecord(
        decoded(reader),
        decoded(real_path),
        tuple(decoded(paths).split("\0")),
        serial,
        read_at,
        seen,
        bool(complete),
        Fingerprint(disk, signature),
        told,
        decoded(cause),
        bool(invalidated),
        tuple((start, end) for start, end in json.loads(pages)) if pages else (),
        history or "",
    )
