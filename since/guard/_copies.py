"""The content that the tools keep when asked to: merge bases and backups."""

from dataclasses import dataclass
from datetime import datetime

from since._backend import Handle
from since._db import guard
from since._db.guard import CopyKind
from since._time import to_datetime
from since.guard._reporting import Report
from since.guard._results import Action
from since.guard._scope import Target

LARGEST = 4 * 1024 * 1024


@dataclass(frozen=True, slots=True)
class Backup:
    """An earlier version of a file.

    Attributes:
        id: What `FileTools.restore` takes.
        at: When it was replaced, in UTC.
        size: In bytes.
    """

    id: int
    at: datetime
    size: int


class Copies:
    """One kind of a session. `failure` is the event for a copy that could not be kept."""

    def __init__(self, handle: Handle, kind: CopyKind, failure: Action, enabled: bool) -> None:
        self._handle, self._kind, self.failure = handle, kind, failure
        self.enabled = enabled

    @classmethod
    def bases(cls, handle: Handle, enabled: bool) -> "Copies":
        return cls(handle, CopyKind("base", 1), Action.HISTORY_FAILED, enabled)

    @classmethod
    def backups(cls, handle: Handle, enabled: bool) -> "Copies":
        return cls(handle, CopyKind("backup", 10), Action.BACKUP_FAILED, enabled)

    def keep(self, report: Report, target: Target, data: bytes | None) -> bool:
        """Whether a copy was kept. Failing to keep one never stops the call."""
        if not self.enabled or data is None or target.sensitive:
            return False
        if len(data) > LARGEST:
            report.emit(self.failure, target.label)
            return False
        with report.surviving(self.failure, target.label):
            with self._handle.write() as (tx, state):
                guard.add_copy(tx, state.key, self._kind, target.real, data, self._handle.backend.now())
            return True
        return False

    def content(self, target: Target, number: int | None = None) -> bytes | None:
        with self._handle.read() as (tx, state):
            return guard.copy_content(tx, state.key, self._kind, target.real, number)

    def listing(self, target: Target) -> list[Backup]:
        with self._handle.read() as (tx, state):
            rows = guard.list_copies(tx, state.key, self._kind, target.real)
        return [Backup(number, to_datetime(at), size) for number, at, size in rows]
