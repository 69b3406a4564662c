"""`since forget`."""

from collections.abc import Sequence

from since import NotTracked
from since._block import counted
from since._files import fingerprints, ledger
from since._staleness import FileRecord
from since.cli import output, stores
from since.cli.actions import tracked


def run(db: str | None, session_id: str, paths: Sequence[str] | None, as_json: bool) -> None:
    """`paths` of None means every file."""
    with stores.session(db, session_id) as session:
        stored, known = tracked.load(session)
        chosen = known if paths is None else _named(known, paths, session.id)
        with session._handle.amend(stored.key) as (tx, state):
            if state is not None:
                ledger.change(session._handle.backend, tx, state, drop=[record.key for record in chosen])
    forgotten = list({record.real_path: record.paths[0] for record in chosen}.values())
    if as_json:
        output.document({"session": session.id, "forgotten": forgotten})
    else:
        output.remark(f"Forgot {counted(len(forgotten), 'path')} in session {session.id!r}.")


def _named(known: Sequence[FileRecord], paths: Sequence[str], session_id: str) -> list[FileRecord]:
    by_path: dict[str, list[FileRecord]] = {}
    for record in known:
        for path in {record.real_path, *record.paths}:
            by_path.setdefault(path, []).append(record)
    chosen = []
    for path in paths:
        found = [record for name in fingerprints.locate(path) for record in by_path.get(name, ())]
        if not found:
            raise NotTracked(
                f"{path!r} is not tracked in session {session_id!r}, so nothing was forgotten. "
                "Check the path and --session."
            )
        chosen += found
    return chosen
