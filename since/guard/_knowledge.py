"""What the model knows of a file, as the ledger has it, and what views and writes add to that."""

from collections.abc import Sequence
from typing import NamedTuple

from since._backend import Handle
from since._db import guard
from since._db.files import Key
from since._db.guard import Span
from since._files import ledger
from since._files.reader import MODEL
from since._staleness import ABSENT, DriftKind, FileRecord, Fingerprint, verdict
from since.guard import _paging
from since.guard._disk import Snapshot
from since.guard._scope import Target


class Standing(NamedTuple):
    """The model's knowledge against one version on disk."""

    record: FileRecord | None
    drift: DriftKind | None
    relinked: bool = False  # The path led to another file when it was read.


class Known(NamedTuple):
    """The ledger at one moment."""

    records: dict[Key, FileRecord]
    tracking: bool

    def serial(self, target: Target) -> int | None:
        record = self.records.get((MODEL, target.real))
        return None if record is None else record.serial

    def standing(self, target: Target, disk: Fingerprint) -> Standing:
        record = self.records.get((MODEL, target.real))
        if record is None or target.path not in record.paths:
            for other in self.records.values():
                if other.reader == MODEL and target.path in other.paths:
                    return Standing(other, DriftKind.CHANGED, relinked=True)
        return Standing(record, None if record is None else verdict(record._replace(disk=disk)))


class View(NamedTuple):
    """Lines that were shown. `serial` is that of the file's record before it was read."""

    file: Snapshot
    spans: list[Span]
    line_count: int
    serial: int | None


class Written(NamedTuple):
    """The model's own change of a file from the version `before`."""

    target: Target
    before: str
    after: Fingerprint
    whole: bool  # The model supplied all of the content.


def load(handle: Handle) -> Known:
    with handle.read() as (tx, state):
        return Known(ledger.load(handle.backend, tx, state), state.max_files > 0)


def note_view(handle: Handle, view: View) -> bool:
    """Stamp a view, and say whether the model now knows the file in full."""
    backend, (target, _, disk) = handle.backend, view.file
    key = MODEL, target.real
    with handle.write() as (tx, state):
        if state.max_files == 0:
            return False
        known = ledger.load(backend, tx, state)
        before = known.get(key)
        if before is not None and before.serial != view.serial and before.seen != disk.version:
            return False  # The model's own write, or a later view, has overtaken this one.
        spans = view.spans
        partial = not _paging.covers(spans, view.line_count)
        if partial and before is not None and before.seen == disk.version and not before.invalidated:
            spans = _paging.joined([*spans, *guard.load_pages(tx, state.key, before)])
        observation = ledger.Observation(
            target.path, target.real, disk.version, disk, _paging.covers(spans, view.line_count)
        )
        put, drop = ledger.changes(known, state, MODEL, [observation], backend.now())
        if before is not None and before.told == before.disk.version != disk.version:
            # A change that came after the view has been told already.
            put[key] = put[key]._replace(disk=before.disk, told=before.told, cause=before.cause)
        ledger.change(backend, tx, state, put.values(), drop)
        if not put[key].complete:
            guard.save_pages(tx, state.key, put[key], spans)
        return put[key].complete


def note_writes(handle: Handle, writes: Sequence[Written]) -> set[str]:
    """Stamp the model's own changes, and give the real paths that it now knows in full."""
    backend = handle.backend
    with handle.write() as (tx, state):
        if state.max_files == 0:
            return set()
        known = Known(ledger.load(backend, tx, state), True)
        observations, behind = [], []
        for target, before, after, whole in writes:
            record, drift, _ = known.standing(target, Fingerprint(before))
            complete = whole or ABSENT in (before, after.version)
            if record is not None and not complete:
                complete = drift is None and record.complete
                if drift is not None and record.real_path == target.real:
                    behind.append(record)
            observations.append(ledger.Observation(target.path, target.real, after.version, after, complete))
        put, drop = ledger.changes(known.records, state, MODEL, observations, backend.now())
        for old in behind:
            # Someone else's change is still unread, so the file stays stale. Ours is no news.
            new = put[old.key]
            put[old.key] = old._replace(
                paths=new.paths, serial=new.serial, disk=new.disk, told=new.seen, complete=False
            )
        ledger.change(backend, tx, state, put.values(), drop)
        return {
            observation.real_path
            for observation in observations
            if put[MODEL, observation.real_path].complete
        }
