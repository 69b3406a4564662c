"""`since stamp`."""

from collections.abc import Sequence

import since
from since import SinceError
from since._block import counted
from since._files import ledger
from since._files.reader import MODEL
from since._staleness import ABSENT, UNREADABLE
from since.cli import output, progress
from since.cli.actions import tracked
from since.cli.failures import report

_CAVEATS = {
    ABSENT: "does not exist. It is stamped as absent, and goes stale once it is created.",
    UNREADABLE: "cannot be read, so it counts as stale. Check its permissions, then stamp it again.",
}


def run(db: str | None, session_id: str, paths: Sequence[str], max_files: int | None, as_json: bool) -> None:
    with since.Store(db) as store:
        state, known = tracked.load(store.session(session_id))
        with progress.bar("Reading", len(paths)) as advance:
            observations = [ledger.observe(path) for path in progress.counting(paths, advance)]
        files = {observation.real_path: observation for observation in observations}
        # The ledger would drop the oldest files silently, and `since stale` would then pass over them.
        needed = len({record.key for record in known} | {(MODEL, path) for path in files})
        allowed = max_files or state.max_files
        if needed > allowed:
            raise SinceError(
                f"Session {session_id!r} may track {counted(allowed, 'file')}, and this would make {needed}, "
                "so nothing was stamped. Raise --max-files, or make room with `since forget`."
            )
        ledger.stamp(store.session(session_id, max_files=max_files)._handle, MODEL, observations)
    for observation in files.values():
        if observation.seen in _CAVEATS:
            report(f"{observation.path!r} {_CAVEATS[observation.seen]}", "Warning")
    if as_json:
        output.document(
            {"session": session_id, "stamped": [observation.path for observation in files.values()]}
        )
    else:
        which = "session" if state.key else "new session"
        output.remark(f"Stamped {counted(len(files), 'path')} in {which} {session_id!r}.")
