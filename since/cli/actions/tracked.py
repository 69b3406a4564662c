"""A session's file records, of every reader."""

from since import Session
from since._db.sessions import SessionState
from since._files import ledger
from since._staleness import FileRecord


def load(session: Session) -> tuple[SessionState, list[FileRecord]]:
    with session._handle.read() as (tx, state):
        return state, list(ledger.load(session._handle.backend, tx, state).values())
