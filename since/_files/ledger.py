"""A session's file records, cached for as long as no process has changed them."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from since import _block
from since._backend import Backend, CachedFiles, Handle
from since._db import files
from since._db.files import Key
from since._db.sessions import SessionState
from since._db.transaction import Transaction
from since._errors import FileError, StoreError, UsageError
from since._files import fingerprints
from since._staleness import (
    ABSENT,
    BY_STAT,
    RELINKED,
    UNREADABLE,
    Drift,
    FileRecord,
    Fingerprint,
    NotebookRecord,
    verdict,
)
from since._text import decode, plain_lines, text_digest, to_bytes
from since._time import to_datetime


def load(backend: Backend, tx: Transaction, state: SessionState) -> dict[Key, FileRecord]:
    """Every reader's records, least recently stamped first. The caller must not change the result."""
    if state.files_version == 0 or state.max_files == 0:
        return {}
    cached = backend.files.get(state.name)
    if cached is not None and (cached.session_key, cached.version) == (state.key, state.files_version):
        return cached.records
    records = files.load(tx, state.key)
    _cache_on_commit(backend, tx, state, records)
    return records


def change(
    backend: Backend,
    tx: Transaction,
    state: SessionState,
    put: Iterable[FileRecord] = (),
    drop: Collection[Key] = (),
) -> None:
    """Store changes, and drop the oldest records beyond `max_files`. Once per write transaction."""
    before = load(backend, tx, state)
    after = dict(before)
    changed = {record.key: record for record in put if record != before.get(record.key)}
    gone = {key for key in drop if after.pop(key, None) is not None}
    for key, record in changed.items():
        if key in after and after[key].serial != record.serial:
            del after[key]  # A new stamp moves it to the end.
        after[key] = record
    if any(key not in before and record.serial <= state.files_version for key, record in changed.items()):
        after = dict(sorted(after.items(), key=lambda item: item[1].serial))  # One was split off an old one.
    while len(after) > state.max_files:
        gone.add(oldest := next(iter(after)))
        del after[oldest]
    if changed or gone:
        files.remove(tx, state.key, [key for key in (*gone, *changed) if key in before])
        files.add(tx, state.key, [record for key, record in changed.items() if key in after])
        # Never below a serial, so that a forgotten record's is not given out again.
        state.files_version = max([state.files_version + 1, *(record.serial for record in changed.values())])
        _cache_on_commit(backend, tx, state, after)


def next_serial(records: dict[Key, FileRecord], state: SessionState) -> int:
    """Above every serial in use, and above that of any record which was just forgotten."""
    newest = next(reversed(records.values()), None)
    return max(state.files_version, newest.serial if newest else 0) + 1


def _cache_on_commit(
    backend: Backend, tx: Transaction, state: SessionState, records: dict[Key, FileRecord]
) -> None:
    cached = CachedFiles(state.key, state.files_version, records)
    tx.on_commit(lambda: backend.files.put(state.name, cached, len(records) + 5))


_MOST_PATHS = 8


class Observation(NamedTuple):
    """A reader's look at a file."""

    path: str
    real_path: str
    seen: str
    disk: Fingerprint
    complete: bool = True


def observe(
    path: fingerprints.AnyPath, content: str | bytes | None = None, partial: bool = False
) -> Observation:
    """The look of a reader that saw `content`, or else whatever is on disk now."""
    if not isinstance(content, str | bytes | bytearray | memoryview | None):
        raise UsageError(
            f"content must be the text or the bytes that were read, not {type(content).__name__}."
        )
    absolute, real = fingerprints.locate(path)
    disk = fingerprints.take(real)
    seen = disk.version
    if content is not None and not seen.startswith((BY_STAT, "dir:", "special:")):
        given = fingerprints.content_version(
            to_bytes(content) if isinstance(content, str) else bytes(content)
        )
        if given != seen:
            seen = _same_but_for_form(real, content, partial) or given
    return Observation(absolute, real, seen, disk, not partial and seen != UNREADABLE)


def stamp(handle: Handle, reader: str, observations: Iterable[Observation]) -> None:
    """Store any number of looks in one transaction."""
    backend = handle.backend
    with handle.write() as (tx, state):
        if state.max_files == 0:
            return
        put, drop = changes(load(backend, tx, state), state, reader, observations, backend.now())
        change(backend, tx, state, put.values(), drop)


def changes(
    known: dict[Key, FileRecord],
    state: SessionState,
    reader: str,
    observations: Iterable[Observation],
    now: int,
) -> tuple[dict[Key, FileRecord], list[Key]]:
    """The records that these looks put, in order, and those that they drop: for `records.change`."""
    state.stamped_at = now
    put: dict[Key, FileRecord] = {}
    latest = {observation.path: observation for observation in observations}
    drop = []
    for record in _outdated_paths(known.values(), reader, latest):
        if record.paths:
            put[record.key] = record
        else:
            drop.append(record.key)
    for serial, observation in enumerate(latest.values(), next_serial(known, state)):
        key = reader, observation.real_path
        before = put.pop(key, None) or (None if key in drop else known.get(key))
        if before is not None:
            before, strays = _without_strays(before, observation)
            put.update((stray.key, stray) for stray in strays if stray.key not in known | put)
        put[key] = _restamped(before, reader, observation, serial, now)
    return dict(sorted(put.items(), key=lambda item: item[1].serial)), drop


def _without_strays(record: FileRecord, observation: Observation) -> tuple[FileRecord, list[FileRecord]]:
    """Split off the links that lead elsewhere now: they stay stale, while the file itself is fresh."""
    others = [path for path in record.paths if path != observation.path]
    strays = [path for path in others if fingerprints.leads_to(path) != record.real_path]
    kept = tuple(path for path in record.paths if path not in strays)
    unchecked = Fingerprint(record.disk.version)
    return record._replace(paths=kept), [
        record._replace(real_path=path, paths=(path,), disk=unchecked) for path in strays
    ]


def _restamped(
    before: FileRecord | None, reader: str, observation: Observation, serial: int, now: int
) -> FileRecord:
    paths = [observation.path]
    complete = observation.complete
    if before is not None:
        paths += [path for path in before.paths if path != observation.path]
        # A glance at a version that is known in full takes nothing away.
        complete |= before.complete and before.seen == observation.seen and not before.invalidated
    kept = tuple(paths[:_MOST_PATHS])
    return FileRecord(
        reader, observation.real_path, kept, serial, now, observation.seen, complete, observation.disk
    )


def _outdated_paths(
    known: Iterable[FileRecord], reader: str, latest: dict[str, Observation]
) -> Iterator[FileRecord]:
    """Records without the paths that were just followed to another file."""
    for record in known:
        if record.reader == reader and not latest.keys().isdisjoint(record.paths):
            kept = [p for p in record.paths if p not in latest or latest[p].real_path == record.real_path]
            yield record._replace(paths=tuple(kept))


def _same_but_for_form(real: str, content: str | bytes, partial: bool) -> str | None:
    """The version on disk, if `content` is what reading it in text mode, or reading a part, gives."""
    try:
        data, disk = fingerprints.read(real)
    except FileError:
        return None
    if not isinstance(content, str):
        return disk.version if partial and bytes(content) in data else None
    wanted = plain_lines(content)
    for text in _readings(data):
        if wanted in plain_lines(text) if partial else wanted == plain_lines(text):
            return disk.version
    return None


def _readings(data: bytes) -> Iterator[str]:
    if decoded := decode(data):
        yield decoded.text
    yield data.decode("latin-1")
    for errors in ("replace", "ignore", "surrogateescape"):
        yield data.decode("utf-8", errors)


def absent(absolute: str, real: str) -> Observation:
    return Observation(absolute, real, ABSENT, Fingerprint(ABSENT))


NOTEBOOK = "notebook"
"""The reader of the records that a notebook lends to a block. They are never stored in its session."""


def scan(handle: Handle, reader: str | None = None, cause: str | None = None) -> list[FileRecord]:
    """The stale records of one reader, or of all, as they stand now.

    Changes that this scan is the first to see are put down to `cause`. No lock is held
    while files are looked at.
    """
    with handle.read() as (tx, state):
        known = load(handle.backend, tx, state).values()
    return compare(
        handle, state.key, known if reader is None else [r for r in known if r.reader == reader], cause
    )


def compare(
    handle: Handle, key: int, known: Iterable[FileRecord], cause: str | None = None
) -> list[FileRecord]:
    """`scan` for records that are already loaded from the session with this key."""
    stale, moved = [], []
    taken: dict[str, Fingerprint] = {}
    signature = fingerprints.signature
    for record in known:
        trusted = record.disk.signature
        for path in record.paths:
            if trusted is None or signature(path) != trusted:
                disk = _look(record, taken)
                if disk != record.disk:
                    record = _observed(record, disk, cause)
                    moved.append(record)
                break
        if verdict(record) is not None:
            stale.append(record)
    if moved:
        # Remembering the new stat only saves work, so a store that cannot be written is no failure.
        with suppress(StoreError), handle.amend(key) as (tx, state):
            if state is not None:
                pairs = _still_current(handle.backend, tx, state, moved)
                change(handle.backend, tx, state, [_observed(now, was.disk, cause) for now, was in pairs])
    return stale


def drift_of(record: FileRecord) -> Drift:
    kind = verdict(record)
    assert kind is not None
    path = record.paths[0]
    if len(record.paths) > 1:
        path = _relinked(record) or path
    by_stat = record.disk.version.startswith(BY_STAT)
    return Drift(Path(path), kind, to_datetime(record.read_at), record.cause, by_stat)


def describe(
    stale: Sequence[FileRecord], now: int, base: str | None = None
) -> tuple[list[str], list[FileRecord]]:
    """The lines that list stale files, each once however many read it, and the records that they name.

    Paths inside `base`, by default the working directory, are given relative to it.
    """
    if not stale:
        return [], []
    by_file: dict[str, list[FileRecord]] = {}
    for record in stale:
        by_file.setdefault(record.real_path, []).append(record)
    # Where not all fit, news comes before what was told, and recent reads before old ones.
    ranked = sorted(by_file.values(), key=lambda group: (any(r.untold for r in group), group[-1].serial))
    named = sorted(ranked[-_block.MOST_NAMED :], key=lambda group: group[0].serial)
    if base is None:
        with suppress(OSError):
            base = os.getcwd()
    items = [
        _block.drift_text(drift_of(record), now, base, record.how, record.reloaded)
        if isinstance(record, NotebookRecord)
        else _block.drift_text(drift_of(record), now, base)
        for record, *_ in named
    ]
    return _block.listing(_block.FILES_LABEL, items, len(by_file)), [r for group in named for r in group]


def untold(
    backend: Backend, tx: Transaction, state: SessionState, stale: Sequence[FileRecord]
) -> list[FileRecord]:
    """Those that no one has told since the scan. Needs the session's lock."""
    own = [was for now, was in _still_current(backend, tx, state, stale) if now.told != was.disk.version]
    return [*own, *(record for record in stale if record.reader == NOTEBOOK and record.untold)]


def mark_told(backend: Backend, tx: Transaction, state: SessionState, named: Sequence[FileRecord]) -> None:
    if named:
        pairs = _still_current(backend, tx, state, named)
        change(backend, tx, state, [now._replace(told=was.disk.version) for now, was in pairs])


def _still_current(
    backend: Backend, tx: Transaction, state: SessionState, scanned: Sequence[FileRecord]
) -> list[tuple[FileRecord, FileRecord]]:
    """Each stored record beside its scanned form, unless it was stamped again or forgotten meanwhile."""
    stored = load(backend, tx, state) if scanned else {}
    return [(now, was) for was in scanned if (now := stored.get(was.key)) and now.serial == was.serial]


def _look(record: FileRecord, taken: dict[str, Fingerprint]) -> Fingerprint:
    if (link := _relinked(record)) is not None:
        target = fingerprints.leads_to(link), fingerprints.signature(link)
        return Fingerprint(ABSENT if target[1] is None else RELINKED + text_digest(repr(target)).hex())
    if record.real_path not in taken:
        taken[record.real_path] = fingerprints.take(record.real_path)
    return taken[record.real_path]


def _relinked(record: FileRecord) -> str | None:
    return next((path for path in record.paths if fingerprints.leads_to(path) != record.real_path), None)


def _observed(record: FileRecord, disk: Fingerprint, cause: str | None) -> FileRecord:
    if disk.version == record.disk.version:
        return record._replace(disk=disk)
    if disk.version == record.seen:  # Undone: the same change made again will be news again.
        return record._replace(disk=disk, told=None, cause=None)
    return record._replace(disk=disk, cause=cause)
