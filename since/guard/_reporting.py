"""Sending a call's events to `logging` and to the store."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from since._backend import Handle
from since._db import guard, sessions
from since._db.guard import EventRow
from since._errors import StoreError
from since._time import to_datetime
from since.guard._results import Action
from since.guard.telemetry import Event

log = logging.getLogger("since.guard")
# A refusal is routine, and must not reach the terminal of a program that set up no logging.
log.addHandler(logging.NullHandler())


class Report:
    """The events of one call. They are logged at once, and stored together."""

    def __init__(self, handle: Handle, tool: str, capacity: int) -> None:
        self.tool = tool
        self._handle, self._capacity = handle, capacity
        self._rows: list[EventRow] = []

    def emit(self, action: Action | None, label: str | None = None) -> None:
        """An `action` of None marks the start of the call."""
        row = EventRow(self._handle.backend.now(), self.tool, action.value if action else None, label)
        self._rows.append(row)
        event = Event(to_datetime(row.at), row.tool, row.action, row.path)
        level = logging.INFO if event.level == "info" else logging.WARNING
        if log.isEnabledFor(level):
            words = " ".join(filter(None, (event.tool, event.action, event.path)))
            extra = {"file_tool": event.as_dict(), "session_id": self._handle.name}
            log.log(level, "%s %s", event.name, words, extra=extra)

    @contextmanager
    def surviving(self, action: Action = Action.PHASE_ERROR, label: str | None = None) -> Iterator[None]:
        """Turn a failure of the store into an event."""
        try:
            yield
        except StoreError:
            log.debug("The store failed", exc_info=True)
            self.emit(action, label)

    def save(self) -> None:
        rows, self._rows = self._rows, []
        if rows and self._capacity:
            try:
                backend = self._handle.backend
                with backend.database.write() as tx:  # The session's own row does not change.
                    state = sessions.lock_or_create(tx, self._handle.name, backend.now)
                    guard.append_events(tx, state.key, rows, self._capacity)
            except StoreError as error:
                log.warning("The file tools' events were not stored: %s", error)
