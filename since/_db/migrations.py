"""Checking a database's format, and bringing it to the current one."""

from collections.abc import Callable

from sqlalchemy import func, insert, inspect, select

from since._db import schema
from since._db.transaction import Transaction
from since._errors import StoreError

_CREATION_LOCK = int.from_bytes(b"since")


def stored_format(tx: Transaction, label: str) -> int | None:
    """The database's format, or None where it has none of our tables. Refuses a newer one."""
    if not tx.patiently(lambda: inspect(tx.connection).has_table(schema.meta.name)):
        return None
    found: int | None = tx.run(select(func.max(schema.meta.c.format))).scalar()
    if found is not None and (not isinstance(found, int) or found > schema.FORMAT):
        raise StoreError(
            f"The store {label} has format {found}, which is newer than this release's format "
            f"{schema.FORMAT}, and was left as it is. Upgrade since-sdk."
        )
    return found


def create_tables(tx: Transaction, label: str, fill: Callable[[Transaction], None] | None = None) -> None:
    """Runs in a write transaction, and looks again under the lock: another process may have won."""
    if not tx.sqlite:
        tx.run(select(func.pg_advisory_xact_lock(_CREATION_LOCK)))
    if stored_format(tx, label) is None:
        schema.metadata.create_all(tx.connection)
        tx.run(insert(schema.meta), {"format": schema.FORMAT})
        if fill is not None:
            fill(tx)
