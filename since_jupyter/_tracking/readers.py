"""The cells' records in the core's ledger.

Each run of a cell and each load of a module is a reader. Its records last while a cell or a variable
still rests on them. They describe one kernel's memory, so their store is in memory and ends with it.
"""

from collections import deque
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

from since import Store
from since._db.files import Key
from since._files import fingerprints, ledger
from since._files.ledger import Observation
from since._staleness import ABSENT, UNREADABLE, FileRecord, Fingerprint, Signature, verdict
from since._time import to_datetime
from since_jupyter._report import FileMark
from since_jupyter._tracking import databases

READ, WRITTEN, IMPORTED = "read", "written", "imported"
GONE_VERSION = "gone"
"""What a reader saw of a file that changed before it could be hashed."""

MOST_FILES = 5000
TOO_MANY = f"files beyond the first {MOST_FILES:,}"
_MOST_RECORDS = 2**31 - 1  # The ledger must evict none that is in use. Pruning bounds them.
_PRUNED_AT_ONCE = 64
_MOST_MARKS = 500
_MARKS_AT_ONCE = 20


@dataclass(frozen=True)
class Access:
    """What the ledger does not keep of a record."""

    how: str
    by: str


class Readers:
    def __init__(self) -> None:
        self._store = Store(":memory:")
        self._handle = self._store.session("notebook", max_files=_MOST_RECORDS)._handle
        self._taken: dict[str, tuple[Signature | None, Fingerprint]] = {}
        self._key = 0
        self._kept = 0
        self._marked: dict[str, str] = {}
        self.last_access: dict[Key, Access] = {}
        self.marks: deque[FileMark] = deque(maxlen=_MOST_MARKS)

    def close(self) -> None:
        self._store.close()

    def now(self) -> int:
        return self._handle.backend.now()

    def knows(self, real: str) -> bool:
        return real in self._taken

    def has_room_for(self, real: str) -> bool:
        return len(self._taken) < MOST_FILES or real in self._taken

    def look(self, absolute: str, real: str) -> Observation:
        """The file as it is now, hashed only if this version is new to us."""
        signature = fingerprints.signature(real)
        disk = self._taken[real][1] if real in self._taken else None
        if disk is None or disk.signature is None or disk.signature != signature:
            disk = fingerprints.take(real)
            self._taken[real] = signature, disk
        return Observation(absolute, real, disk.version, disk)

    def take_as_database(self, real: str) -> None:
        """From now on it is judged by stat, which must not look like a change to those who hashed it."""
        if databases.recognise(real) or not self.knows(real):
            databases.note(real)
            return
        version = self.look(real, real).seen
        databases.note(real)
        del self._taken[real]
        disk = self.look(real, real).disk
        fresh = [r for r in self.all().values() if r.real_path == real and r.seen == version]
        self._change([record._replace(seen=disk.version, disk=disk) for record in fresh], ())

    def stamp(self, reader: str, observations: Collection[Observation], access: Access) -> None:
        if not observations:
            return
        self.last_access.update({(reader, observation.real_path): access for observation in observations})
        ledger.stamp(self._handle, reader, observations)
        now = to_datetime(self.now())
        files = (
            observation
            for observation in observations
            if databases.file_of(observation.real_path) == observation.real_path
        )
        self.marks.extend(
            FileMark(now, observation.path, access.how) for observation in islice(files, _MARKS_AT_ONCE)
        )

    def blame(self, written: Mapping[str, Observation], cause: str) -> None:
        """Put other readers' drift down to a cell."""
        with self._handle.write() as (tx, state):
            known = ledger.load(self._handle.backend, tx, state).values()
            touched = [record for record in known if record.real_path in written]
            put = [
                record._replace(disk=disk, cause=None if disk.version == record.seen else cause)
                for record in touched
                for disk in [written[record.real_path].disk]
            ]
            ledger.change(self._handle.backend, tx, state, put)

    def all(self) -> dict[Key, FileRecord]:
        with self._handle.read() as (tx, state):
            self._key = state.key
            return ledger.load(self._handle.backend, tx, state)

    def stale(self, keys: Collection[Key], *, glance: bool = False) -> list[FileRecord]:
        """The stale ones among these records, oldest first.

        A `glance` trusts an unmoved stat even of a file written a moment ago, so that it hashes none twice.
        """
        known: Iterable[FileRecord] = (record for key, record in self.all().items() if key in keys)
        if glance:
            known = (r for r in known if r.disk.signature or verdict(r) or self._moved(r))
        found = ledger.compare(self._handle, self._key, known)
        stale = [record for record in found if not databases.is_false_alarm(record)]
        self._mark_changes(stale)
        return stale

    def accept(self, stale: Collection[FileRecord]) -> None:
        self._change(
            [r._replace(seen=r.disk.version, cause=None) for r in stale if r.disk.version != UNREADABLE],
            [r.key for r in stale if r.disk.version == UNREADABLE],
        )

    def drop(self, keys: Collection[Key]) -> None:
        if keys:
            self._change([], keys)
            for key in keys:
                self.last_access.pop(key, None)

    def needs_pruning(self) -> bool:
        """Records that nothing rests on do no harm, so they are dropped in batches."""
        return len(self.last_access) > self._kept + _PRUNED_AT_ONCE or len(self._taken) >= MOST_FILES

    def keep_only(self, live: Collection[Key]) -> None:
        self.drop([key for key in self.all() if key not in live])
        self._kept = len(self.last_access)
        paths = {real for _, real in self.all()}
        self._taken = {real: taken for real, taken in self._taken.copy().items() if real in paths}

    def _change(self, put: Collection[FileRecord], drop: Collection[Key]) -> None:
        with self._handle.write() as (tx, state):
            known = ledger.load(self._handle.backend, tx, state)
            ledger.change(self._handle.backend, tx, state, [r for r in put if r.key in known], drop)

    def _moved(self, record: FileRecord) -> bool:
        taken = self._taken.get(record.real_path)
        return taken is None or fingerprints.signature(record.paths[0]) != taken[0]

    def _mark_changes(self, stale: Iterable[FileRecord]) -> None:
        for record in stale:
            if record.cause is None and self._marked.get(record.real_path) != record.disk.version:
                self._marked[record.real_path] = record.disk.version
                found = None if record.disk.version == ABSENT else fingerprints.signature(record.real_path)
                now = self.now()
                at = min(now, max(record.read_at, found[2] // 1000)) if found else now
                self.marks.append(FileMark(to_datetime(at), databases.file_of(record.paths[0]), "changed"))
