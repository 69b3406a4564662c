"""Sessions that belong to one server process, and their removal once it has ended.

A server leaves a marker for its session and holds a lock beside it, which the system frees
however the process ends. Only a session with a marker is ever removed, so a name that merely
looks like ours is safe. A heartbeat would not do: a server on a sleeping laptop sends none.
"""

import logging
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from since._errors import StoreError, UsageError
from since._store import Store
from since._text import text_digest
from since._time import DAY

if TYPE_CHECKING:
    from filelock import BaseFileLock

# Long enough to look into what an agent did, with `since events` or `since timeline`.
KEPT_FOR = 7 * DAY

_PREFIX = "mcp/"
_OWN_NAME = re.compile(_PREFIX + "[0-9a-f]{16}")
_log = logging.getLogger("since.mcp")


def refuse_own_name(session_id: str) -> None:
    if _OWN_NAME.fullmatch(session_id):
        raise UsageError(
            f"Ids like {session_id!r} belong to single server processes, and are removed after them. "
            "Give --session another name."
        )


class Lease:
    """A new session id, and this process's hold on it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._token = os.urandom(8).hex()
        self._lock: BaseFileLock | None = None
        self.session_id = _PREFIX + self._token

    def take(self) -> None:
        """Hold the session, and remove those that were abandoned. A failure only leaves litter."""
        if self._lock is not None or (folder := _folder(self._store)) is None:
            return
        marker = folder / f"{self._token}.session"
        self._lock = _lock_of(marker)
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire()
            marker.touch()
            for other in folder.glob("*.session"):
                if other != marker and _OWN_NAME.fullmatch(_PREFIX + other.stem):
                    self._remove_if_abandoned(other)
        except (OSError, StoreError, NotImplementedError) as error:
            _log.warning("Old sessions may be left behind (%s). `since prune` removes them.", error)

    def release(self) -> None:
        if self._lock is not None:
            self._lock.release()

    def _remove_if_abandoned(self, marker: Path) -> None:
        handle = self._store.session(_PREFIX + marker.stem)._handle
        with handle.read() as (_, state):
            used_at = max(state.created_at, state.stamped_at or 0, state.totals.last_at or 0)
        if handle.backend.now() - used_at <= KEPT_FOR:
            return
        # The lock of a live server times out, which is an OSError too.
        with suppress(OSError):
            with _lock_of(marker):
                # Messages mean that someone has carried it on as a conversation of their own.
                if state.key and not state.totals.messages:
                    self._store.delete(handle.name)
                marker.unlink(missing_ok=True)
            marker.with_suffix(".lock").unlink(missing_ok=True)


def _lock_of(marker: Path) -> "BaseFileLock":
    from filelock import FileLock

    return FileLock(marker.with_suffix(".lock"), timeout=0, thread_local=False)


def _folder(store: Store) -> Path | None:
    target = store._backend.database.target
    if target.path is not None:
        return Path(os.path.realpath(target.path) + "-mcp")
    if target.sqlite:
        return None  # In memory, so it ends with the process.
    address = text_digest(target.url.render_as_string(hide_password=True)).hex()
    return Path(os.path.expanduser("~/.since/mcp"), address)
