"""The conversations held in this kernel, and what each has been told of the notebook's files."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from since import Session, Store
from since._files import ledger
from since._session import Status, identity_of, status_of
from since._staleness import FileRecord, verdict
from since._store import default_store, scratch_store, store_of

_MOST_KEPT = 200
_MOST_LISTED = 50


@dataclass(frozen=True)
class Files:
    """The notebook's files by real path, with one record for each."""

    stale: dict[str, FileRecord]
    loaded: dict[str, FileRecord]  # The newest read.


@dataclass
class _Listener:
    session: Session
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
    """Lends the notebook's stale files to every block made in this process (see `_session.Notebook`)."""

    def __init__(self, files: Callable[[], Files]) -> None:
        self.store: Store | None = None
        self._files = files
        self._lock = threading.Lock()
        self._listeners: dict[Hashable, _Listener] = {}  # Least recently used first.
        self._chosen: Session | None = None

    def stale_for(self, session: Session, state: Status, *, sending: bool) -> list[FileRecord]:
        files = self._files() if state.max_files else Files({}, {})
        name = identity_of(session)
        with self._lock:
            listener = self._listeners.get(name)
            if listener is None or listener.key not in (0, state.key):
                listener = _Listener(session, state.key)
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

    def mark_told(self, session: Session, message_count: int, named: Sequence[FileRecord]) -> None:
        with self._lock:
            if listener := self._listeners.get(identity_of(session)):
                listener.told.update((record.real_path, record) for record in named)
                listener.told_at = message_count

    def note_use(self, session: Session) -> None:
        name = identity_of(session)
        with self._lock:
            self._listeners[name] = self._listeners.pop(name, None) or _Listener(session, 0)
            if len(self._listeners) > _MOST_KEPT:
                del self._listeners[next(iter(self._listeners))]

    def current(self) -> Session | None:
        return self._chosen or next(iter(self._used()), None)

    def ids(self) -> list[str]:
        stored = (session for store in self._stores() for session in store.sessions(limit=_MOST_LISTED))
        return list(dict.fromkeys(each.id for each in (self._chosen, *self._used(), *stored) if each))

    def choose(self, session_id: str) -> bool:
        """False if no store that we know of has it."""
        for session in (*self._used(), *(store.session(session_id) for store in self._stores())):
            if session.id == session_id and status_of(session).key:
                self._chosen = session
                return True
        return False

    def next_block(self) -> str:
        return (self.current() or scratch_store().session("notebook")).block()

    def _used(self) -> list[Session]:
        with self._lock:
            return [listener.session for listener in reversed(self._listeners.values())]

    def _stores(self) -> list[Store]:
        stores = (*map(store_of, self._used()), self.store or default_store())
        return list({identity_of(store.session("any")): store for store in stores}.values())
