"""The conversations held in this kernel, and what each has been told of the notebook's files."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from since import Session, Store
from since._backend import Backend, Handle, Settings
from since._db import sessions
from since._db.sessions import SessionState
from since._decorator import defaults
from since._files import ledger
from since._staleness import FileRecord, verdict

_MOST_KEPT = 200
_MOST_LISTED = 50


@dataclass(frozen=True)
class Files:
    """The notebook's files by real path, with one record for each."""

    stale: dict[str, FileRecord]
    loaded: dict[str, FileRecord]  # The newest read.


@dataclass
class _Listener:
    handle: Handle
    key: int  # Tells a session from a deleted one of the same name.
    knows: dict[str, FileRecord] = field(default_factory=dict)  # What was loaded at its last turn.
    told: dict[str, FileRecord] = field(default_factory=dict)
    told_at: int = 0  # Its count of messages then. While that stands, no reply shows that it heard.

    def catch_up(self, messages: int) -> None:
        if messages > self.told_at:
            for real, record in self.told.items():
                if real in self.knows:
                    self.knows[real] = self.knows[real]._replace(seen=record.disk.version)


class Conversations:
    """The notebook of every block made in this process (see `scan.NotebookReaders`)."""

    def __init__(self, files: Callable[[], Files]) -> None:
        self.store: Store | None = None
        self._files = files
        self._lock = threading.Lock()
        self._listeners: dict[tuple[Backend, str], _Listener] = {}  # Least recently used first.
        self._chosen: Session | None = None

    def stale_for(self, handle: Handle, state: SessionState, *, sending: bool) -> list[FileRecord]:
        files = self._files() if state.max_files else Files({}, {})
        name = handle.backend, handle.name
        with self._lock:
            listener = self._listeners.get(name)
            if listener is None or listener.key not in (0, state.key):
                listener = _Listener(handle, state.key)
            listener.catch_up(state.totals.messages)
            reloaded = {
                real: old._replace(disk=new.disk, cause=new.cause)
                for real, old in listener.knows.items()
                if (new := files.loaded.get(real)) and new.seen != old.seen
            }
            news = {real: r for real, r in reloaded.items() if verdict(r)} | files.stale
            if sending:
                listener.key = state.key
                listener.knows = files.loaded | {real: listener.knows[real] for real in reloaded}
                listener.told = {real: told for real, told in listener.told.items() if real in news}
                self._listeners.pop(name, None)
                self._listeners[name] = listener
                if len(self._listeners) > _MOST_KEPT:
                    del self._listeners[next(iter(self._listeners))]
            told = {real: record.disk.version for real, record in listener.told.items()}
        return [r._replace(reader=ledger.NOTEBOOK, told=told.get(real)) for real, r in news.items()]

    def mark_told(self, backend: Backend, state: SessionState, named: Sequence[FileRecord]) -> None:
        with self._lock:
            if listener := self._listeners.get((backend, state.name)):
                listener.told.update((record.real_path, record) for record in named)
                listener.told_at = state.totals.messages

    def current(self) -> Session | None:
        used = self._used()
        return self._chosen or (Session(used[0]) if used else None)

    def ids(self) -> list[str]:
        backends = dict.fromkeys([*(handle.backend for handle in self._used()), self._backend()])
        names = [handle.name for handle in self._used()]
        for backend in backends:
            with backend.database.read() as tx:
                names += sessions.names(tx, "", _MOST_LISTED)
        return list(dict.fromkeys([*([self._chosen.id] if self._chosen else []), *names]))

    def choose(self, session_id: str) -> bool:
        """False if no store that we know of has it."""
        used = self._used()
        backends = dict.fromkeys([*(handle.backend for handle in used), self._backend()])
        for handle in (*used, *(_handle(backend, session_id) for backend in backends)):
            if handle.name == session_id:
                with handle.read() as (_, state):
                    if state.key:
                        self._chosen = Session(handle)
                        return True
        return False

    def next_block(self) -> str:
        return (self.current() or Session(_handle(defaults.scratch_backend(), "notebook"))).block()

    def _used(self) -> list[Handle]:
        with self._lock:
            return [listener.handle for listener in reversed(self._listeners.values())]

    def _backend(self) -> Backend:
        return defaults.default_backend() if self.store is None else self.store._backend


def _handle(backend: Backend, name: str) -> Handle:
    return Handle(lambda: backend, name, Settings())
