"""`since stale`."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict

from since import Drift, _block
from since._files import ledger
from since._staleness import FileRecord
from since.cli import output, progress, stores
from since.cli.actions import tracked
from since.cli.screen import Screen


def show(db: str | None, session_id: str, as_json: bool) -> bool:
    """True where anything is stale."""
    with stores.session(db, session_id) as session:
        state, known = tracked.load(session)
        with progress.bar("Checking", len(known)) as advance:
            files = _once_each(ledger.compare(session._handle, state.key, progress.counting(known, advance)))
        sources = session.sources.stale()
        now = session._handle.backend.now()
    count = len({record.real_path for record in known})
    if as_json:
        output.document(
            {
                "session": session.id,
                "file_count": count,
                "files": [{**asdict(drift), "path": str(drift.path)} for drift in files],
                "sources": [asdict(source) for source in sources],
            }
        )
    elif files or sources:
        base = None
        with suppress(OSError):  # The working directory may have been deleted.
            base = os.getcwd()
        _list(_block.FILES_LABEL, [_block.drift_text(drift, now, base) for drift in files])
        _list(_block.SOURCES_LABEL, [_block.source_text(source, now) for source in sources])
    else:
        output.remark(f"Nothing is stale. Session {session.id!r} tracks {_block.counted(count, 'file')}.")
    return bool(files or sources)


def _once_each(stale: Sequence[FileRecord]) -> list[Drift]:
    """A file that several readers saw is listed by its oldest read, as in a block."""
    oldest: dict[str, FileRecord] = {}
    for record in stale:
        oldest.setdefault(record.real_path, record)
    return [ledger.drift_of(record) for record in oldest.values()]


def _list(label: str, items: Sequence[str]) -> None:
    if items:
        Screen().line((label, "bold yellow"), *(f"\n- {item}" for item in items))
