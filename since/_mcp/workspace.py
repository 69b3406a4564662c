"""The session that a server keeps, and the folder in which it reads paths."""

import os
from contextlib import suppress
from pathlib import Path

from since import _block
from since._backend import Handle, Settings, session_name
from since._db import messages
from since._errors import StoreError, UsageError
from since._files import fingerprints
from since._mcp.leases import Lease, refuse_own_name
from since._session import Session
from since._store import Store


def checked_root(root: Path | None, file_tools: bool) -> str:
    found = fingerprints.locate(root or ".")[1]
    if not os.path.isdir(found):
        raise UsageError(f"--root {found!r} is not a folder. Name the project's folder.")
    # Some clients start their servers there, whatever project is open.
    too_wide = (os.path.dirname(found), os.path.realpath(os.path.expanduser("~")))
    if file_tools and root is None and found in too_wide:
        raise UsageError(f"--file-tools would reach all of {found!r}. Name the project's folder with --root.")
    return found


class Workspace:
    """Touches no database until the first call.

    Attributes:
        gap: Microseconds from the previous activity to the running call; None for the first.
    """

    def __init__(self, store: Store, session_id: str | None, timezone: str | None, root: str) -> None:
        self._lease: Lease | None = None
        if session_id is None:
            self._lease = Lease(store)
            session_id = self._lease.session_id
        else:
            refuse_own_name(session_id)
        self.store = store
        # `store.session` would store the zone at once, and so leave a session that has no lease.
        settings = Settings.checked(timezone, None, None)
        self.handle = Handle(lambda: store._backend, session_name(session_id), settings)
        self.session = Session(self.handle)
        self.root = root
        self.gap: int | None = None

    def now(self) -> int:
        return self.handle.backend.now()

    def note_call(self) -> None:
        """The server sees no messages, so its calls are what sittings are made of."""
        self.gap = None
        # A tool that needs the store will meet the same failure, and report it.
        with suppress(StoreError):
            with self.handle.write() as (tx, state):
                now = self.now()
                self.gap = state.totals.gap(now)
                messages.add_activity(tx, state, state.totals.not_before_last(now))
            if self._lease is not None:
                self._lease.take()

    def path(self, given: str) -> str:
        """The absolute path that a model means."""
        at_home = given.startswith(("~/", "~" + os.sep))
        path = fingerprints.locate(given if at_home else os.path.join(self.root, given))[0]
        if "\\" in given and not os.path.lexists(path):
            # Lists escape odd characters, and a model passes a name back as it saw it.
            listed = (drift.path for drift in self.session.files.stale())
            return os.fspath(next((each for each in listed if self.name(each) == given), path))
        return path

    def name(self, path: str | Path) -> str:
        return _block.path_text(path, self.root)

    def close(self) -> None:
        if self._lease is not None:
            self._lease.release()
