"""The rows of the file ledger."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Row, bindparam, delete, insert, select

from since._db.schema import files
from since._db.transaction import Transaction
from since._staleness import FileRecord, Fingerprint
from since._text import text_digest

Key = tuple[str, str]

_c = files.c
_OWNED = _c.session == bindparam("owner")
_LOAD = select(*list(_c)[2:]).where(_OWNED).order_by(_c.serial)
_REMOVE = delete(files).where(_OWNED, _c.key_digest == bindparam("digest"))
_INSERT = insert(files)


def load(tx: Transaction, session_key: int) -> dict[Key, FileRecord]:
    """Every reader's records, least recently stamped first."""
    records = map(_record, tx.run(_LOAD, {"owner": session_key}))
    return {record.key: record for record in records}


def remove(tx: Transaction, session_key: int, keys: Collection[Key]) -> None:
    tx.run_fixed(_REMOVE, *({"owner": session_key, "digest": _digest(key)} for key in keys))


def add(tx: Transaction, session_key: int, records: Collection[FileRecord]) -> None:
    tx.run_fixed(_INSERT, *(_row(session_key, record) for record in records))


def trim(tx: Transaction, session_key: int, most: int) -> None:
    """Keep only the most recently stamped."""
    kept = select(_c.key_digest).where(_OWNED).order_by(_c.serial.desc()).limit(most)
    tx.run(delete(files).where(_OWNED, _c.key_digest.not_in(kept.correlate(None))), {"owner": session_key})


def _digest(key: Key) -> bytes:
    return text_digest("\0".join(key))


def _row(session_key: int, record: FileRecord) -> dict[str, Any]:
    signature = record.disk.signature
    return {
        **{name: value for name, value in record._asdict().items() if name != "paths"},
        "session": session_key,
        "key_digest": _digest(record.key),
        "spellings": "\0".join(record.paths),
        "disk": record.disk.version,
        "signature": signature and " ".join(map(str, signature)),
    }


def _record(row: Row[*tuple[Any, ...]]) -> FileRecord:
    fields = row._asdict()
    signature = None
    if text := fields.pop("signature"):
        size, mtime, ctime, inode = map(int, text.split())
        signature = size, mtime, ctime, inode
    fields["disk"] = Fingerprint(row.disk, signature)
    fields["paths"] = tuple(fields.pop("spellings").split("\0"))
    return FileRecord(**fields)
