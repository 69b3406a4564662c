"""The tracker's findings, as the views, the nudge and the model get them."""

import os
import sys
from collections.abc import Iterable
from typing import Any

from since import NotTracked, Session, UsageError
from since._block import escape, path_text
from since._files import fingerprints, ledger
from since._session import set_notebook
from since._staleness import ABSENT, FileRecord
from since_jupyter._conversations import Conversations, Files
from since_jupyter._hooks import Hooks
from since_jupyter._report import Report, StaleFile
from since_jupyter._tracking import databases
from since_jupyter._tracking.readers import IMPORTED, READ, WRITTEN, Access
from since_jupyter._tracking.tracker import Holdings, Tracker

_NUDGE_NAMES = 3


class LiveNotebook:
    """The `Notebook` of a running shell."""

    def __init__(self, shell: Any) -> None:
        self.tracker = Tracker(shell.user_ns, shell.transform_cell)
        self.hooks = Hooks(shell, self.tracker, self._nudge)
        self.conversations = Conversations(self._files_for_model)
        self._nudged: dict[str, tuple[str, int]] = {}  # The version, and when.

    def start(self) -> None:
        self.hooks.attach()
        set_notebook(self.conversations)

    def stop(self) -> None:
        set_notebook(None)
        self.hooks.detach()
        self.tracker.readers.close()

    def report(self) -> Report:
        holdings, stale = self.survey()
        readers = self.tracker.readers
        by_file: dict[str, list[FileRecord]] = {}
        for record in stale:
            by_file.setdefault(databases.file_of(record.real_path), []).append(record)
        with self.tracker.lock:
            rows = [self._row(records, holdings) for records in by_file.values()]
        present = (r for key, r in readers.all().items() if key in holdings.live)
        return Report(
            stale=rows,
            tracked=len({databases.file_of(record.real_path) for record in present}),
            untrackable=list(
                dict.fromkeys(name for run in holdings.cells for name in run.untrackable.copy())
            ),
            marks=sorted(readers.marks.copy(), key=lambda mark: mark.at),
            tracking=self.hooks.tracking,
            folder=self.tracker.places.folder,
        )

    def survey(self) -> tuple[Holdings, list[FileRecord]]:
        """What rests on which records, and those of them that are stale now."""
        holdings = self.tracker.holdings()
        stale = self.tracker.readers.stale(holdings.live)
        # A cell's writes are stamped when it ends. Until then they must not look like someone else's.
        for run in list(self.tracker.running):
            stale = [
                record._replace(cause=run.label) if record.real_path in run.written else record
                for record in stale
                if record.real_path not in run.written
                or (record.reader != run.reader and self._access(record).how != WRITTEN)
            ]
        return holdings, stale

    def accept(self, path: str) -> None:
        """Raises `NotTracked` for a file that no cell has used."""
        absolute, real = fingerprints.locate(path)
        readers = self.tracker.readers
        keys = {
            key
            for key, record in readers.all().items()
            if databases.file_of(record.real_path) == real or absolute in record.paths
        }
        if not keys:
            raise NotTracked(
                f"{self.name_of(absolute)} is not tracked. `%since stale` lists what has drifted."
            )
        readers.accept(readers.stale(keys))

    def conversation(self) -> Session | None:
        return self.conversations.current()

    def conversation_ids(self) -> list[str]:
        return self.conversations.ids()

    def choose(self, session_id: str) -> None:
        if not self.conversations.choose(session_id):
            raise UsageError(
                f"There is no session '{escape(session_id)}'. `%since session` lists them, "
                "and `%config Since.store` names another store."
            )

    def next_block(self) -> str:
        return self.conversations.next_block()

    def name_of(self, path: str) -> str:
        return path_text(path, self.tracker.places.folder)

    def _access(self, record: FileRecord) -> Access:
        # A cell that ends meanwhile may drop the record.
        return self.tracker.readers.last_access.get(record.key) or Access(READ, "an earlier cell")

    def _row(self, records: list[FileRecord], holdings: Holdings) -> StaleFile:
        keys = {record.key for record in records}
        newest = _as_file(records[-1])
        drift, access = ledger.drift_of(newest), self._access(records[-1])
        runs = [run for run, origins in holdings.cells.items() if not origins.isdisjoint(keys)]
        names = [name for name, origins in holdings.variables.items() if not origins.isdisjoint(keys)]
        writers = [run for run in runs if newest.real_path in run.overwrites]
        advice = None
        if modules := self.tracker.modules.to_reload(keys):
            advice = (
                f"Reload {', '.join(modules)} (importlib.reload, or %since rerun): "
                "running the import again does nothing."
            )
        elif writers and newest.disk.version != ABSENT and drift.cause is None:
            advice = f"Running {writers[0].label} again would overwrite this change."
        return StaleFile(
            path=os.fspath(drift.path),
            kind=drift.kind,
            cells=list(dict.fromkeys(run.count for run in sorted(runs, key=lambda run: run.serial))),
            variables=sorted(names),
            seen_at=drift.read_at,
            seen_by=access.by,
            how=access.how,
            cause=drift.cause,
            advice=advice,
            by_stat=drift.by_stat,
        )

    def _nudge(self, stale: Iterable[FileRecord]) -> None:
        changes = {record.real_path: record for record in map(_as_file, stale)}
        news = [record for record in changes.values() if not self._was_nudged(record)]
        if not news:
            return
        now = self.tracker.readers.now()
        self._nudged.update((record.real_path, (record.disk.version, now)) for record in news)
        drifts = map(ledger.drift_of, news[:_NUDGE_NAMES])
        named = ", ".join(f"{self.name_of(os.fspath(drift.path))} ({drift.kind})" for drift in drifts)
        more = f" and {len(news) - _NUDGE_NAMES} more" if len(news) > _NUDGE_NAMES else ""
        print(f"since: this cell used values from {named}{more}. See %since.", file=sys.stderr)

    def _was_nudged(self, record: FileRecord) -> bool:
        """A file that was read since then and has gone back to that version has changed anew."""
        version, at = self._nudged.get(record.real_path, (None, 0))
        return version == record.disk.version and record.read_at <= at

    def _files_for_model(self) -> Files:
        files = Files({}, {})
        if self.hooks.tracking:
            with self.hooks.contained():
                holdings, stale = self.survey()
                files.stale.update((record.real_path, record) for record in map(_as_file, stale))
                for key, record in self.tracker.readers.all().items():
                    real = record.real_path
                    loaded = key in holdings.live and self._access(record).how in (READ, IMPORTED)
                    if loaded and databases.file_of(real) == real:
                        product = self.tracker.products.get(real)
                        cause = product.run.label if product and product.version == record.seen else None
                        files.loaded[real] = record._replace(cause=cause)
        return files


def _as_file(record: FileRecord) -> FileRecord:
    """A change to a database's log is a change to the database."""
    real = databases.file_of(record.real_path)
    if real == record.real_path:
        return record
    return record._replace(real_path=real, paths=(real,), seen=f"log {record.seen}")
