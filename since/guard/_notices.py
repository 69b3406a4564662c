"""Looking at the tracked files before and after a tool runs, and telling what is new."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from since import _block
from since._backend import Handle
from since._files import ledger
from since._files.reader import MODEL
from since._staleness import ABSENT, UNREADABLE, Drift, FileRecord
from since.guard._reporting import Report
from since.guard._scope import Target

# The session and real path of each write of this process that is yet to be stamped. A parallel
# call that looks just then must not take it for someone else's.
_under_way: set[tuple[str, str]] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_under_way.clear)


@dataclass
class Run:
    """What happened around a watched call. It is filled in when the `with` block ends.

    Attributes:
        notice: For the model, or `""`. It counts as told, so add it to the tool's result.
        changed: The tracked files that changed while the call ran.
    """

    notice: str = ""
    changed: list[Drift] = field(default_factory=list)


@contextmanager
def own_writes(handle: Handle, targets: Iterable[Target]) -> Iterator[None]:
    """Needs the files' locks."""
    keys = {(handle.name, target.real) for target in targets}
    _under_way.update(keys)
    try:
        yield
    finally:
        _under_way.difference_update(keys)


class FileWatcher:
    """Creating one takes the look before the call."""

    def __init__(self, handle: Handle, root: str, report: Report) -> None:
        self._handle, self._root, self._report = handle, root, report
        self._before: dict[str, str] | None = None
        with report.surviving():
            self._before = {record.real_path: record.disk.version for record in self._stale(None)}

    def finish(self, run: Run, *, tell: bool = True, reobserve: bool = False) -> None:
        """Without `tell` the model will not get `run.notice`, so the news is left for a later call."""
        with self._report.surviving():
            before, tool = self._before, self._report.tool
            stale = self._stale(None if before is None else tool)
            moved = [
                record._replace(cause=tool)
                for record in stale
                if before is not None and before.get(record.real_path) != record.disk.version
            ]
            run.changed = [ledger.drift_of(record) for record in self._not_overtaken(moved)]
            if not tell:
                return
            if reobserve and before is not None:
                own = [r for r in moved if r.real_path not in before and r.disk.version != UNREADABLE]
                run.notice = self._reobserve([record for record in own if not record.invalidated])
            run.notice = "\n".join(filter(None, (self._tell(stale), run.notice)))

    def all_fresh(self) -> bool:
        """A cheaper look for the end of a short call, at the records that this process last held."""
        cached = self._handle.backend.files.get(self._handle.name)
        if cached is None or self._before is None or self._before:
            return False
        own = [record for record in cached.records.values() if record.reader == MODEL]
        return not ledger.compare(self._handle, cached.session_key, own, self._report.tool)

    def _stale(self, cause: str | None) -> list[FileRecord]:
        found = ledger.scan(self._handle, MODEL, cause)
        return [record for record in found if (self._handle.name, record.real_path) not in _under_way]

    def _not_overtaken(self, moved: list[FileRecord]) -> list[FileRecord]:
        if not moved:
            return []
        with self._handle.read() as (tx, state):
            stored = ledger.load(self._handle.backend, tx, state)
        return [was for was in moved if was.key not in stored or stored[was.key].serial == was.serial]

    def _tell(self, stale: list[FileRecord]) -> str:
        news = [record for record in stale if record.untold]
        if not news:
            return ""
        backend = self._handle.backend
        with self._handle.write() as (tx, state):
            lines, named = ledger.describe(ledger.untold(backend, tx, state, news), backend.now(), self._root)
            ledger.mark_told(backend, tx, state, named)
        return "\n".join(lines)

    def _reobserve(self, moved: list[FileRecord]) -> str:
        """The model has not seen what its command wrote, so this gives no full knowledge."""
        drifts = [ledger.drift_of(record) for record in self._not_overtaken(moved)]
        if not drifts:
            return ""
        observations = [ledger.observe(drift.path, partial=True) for drift in drifts]
        ledger.stamp(
            self._handle, MODEL, [each._replace(complete=each.seen == ABSENT) for each in observations]
        )
        items = [f"{_block.path_text(drift.path, self._root)} ({drift.kind})" for drift in drifts]
        label = f"Files changed while {_block.escape(self._report.tool)} ran, taken as your own changes:"
        return "\n".join(_block.listing(label, items, len(items)))
