"""What one hook process leaves for the next: one JSON object for each session."""

import json
from typing import Any

from since._db.sessions import SessionState
from since._db.transaction import Transaction

_SAVE = """INSERT INTO since_hook_notes (session, notes) VALUES (:session, :notes)
    ON CONFLICT (session) DO UPDATE SET notes = excluded.notes"""


def load(tx: Transaction, state: SessionState) -> dict[str, Any]:
    text = tx.value("SELECT notes FROM since_hook_notes WHERE session = :session", session=state.key)
    return json.loads(text) if text else {}


def save(tx: Transaction, state: SessionState, notes: dict[str, Any]) -> None:
    tx.run(_SAVE, session=state.key, notes=json.dumps(notes))
