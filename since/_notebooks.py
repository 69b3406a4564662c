"""What the notebook's tracker needs of the store. None of it is exported.

A notebook's records belong to a session of their own, so `prune`, `delete` and exports cover them.
"""

from since._db import notebooks
from since._db.notebooks import definitions_in
from since._db.targets import is_open_database, note_open_database
from since._store import Store

__all__ = ["PREFIX", "definitions_in", "is_open_database", "load", "note_open_database", "save"]

PREFIX = "notebook:"


def load(store: Store, path: str) -> str | None:
    with store.session(PREFIX + path)._handle.read() as (tx, state):
        return notebooks.load(tx, state)


def save(store: Store, path: str, records: str) -> None:
    handle = store.session(PREFIX + path)._handle
    with handle.write() as (tx, state):
        notebooks.save(tx, state, records, handle.backend.now())
