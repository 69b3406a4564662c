"""Keeping a write-ahead log from being applied to any file but its own.

SQLite pairs a database with its `-wal` and `-shm` files by name alone. When a backup is moved or
copied over the database, it lays the old log's pages over the backup, and so corrupts it.

The database file changes only in a checkpoint, and the `-shm` file counts those. So after each one
we note the count and the file's content. If the count still stands and the content does not,
someone replaced the file, and the log is discarded. The note is kept in eight bytes of the `-shm`
file that SQLite locks but never reads or writes, so all processes share it and it ends with the
log. The offsets are those of https://sqlite.org/walformat.html.
"""

import os
import sqlite3
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from weakref import WeakSet

from blake3 import blake3

_FRAMES = slice(16, 20)
_SALT = slice(32, 40)  # Changes whenever the log starts again.
_COPIED = slice(96, 100)  # How much of the log checkpoints have copied,
_BEGUN = slice(128, 132)  # and how much they have begun to.
_NOTE = slice(120, 128)  # Four bytes for the three above, two for the inode and two for the content.
_HEADER = 136
_SAMPLED = 128 * 1024  # At each end of the file: the roots of the tables, and the newest pages.

Stat = tuple[int, int, int]

# Closing any descriptor drops all the process's locks on its file. So those on a database and on its
# `-shm` file are shared, and stay open for as long as a connection could have such locks.
# By device and inode, since a folder can be renamed: the descriptor, and the database's latest path.
_descriptors: dict[tuple[int, int], tuple[int, str]] = {}
_logs: "WeakSet[Log]" = WeakSet()
_lock = threading.RLock()


def after_fork() -> None:
    """A finalizer in another thread may have held the lock."""
    global _lock
    _lock = threading.RLock()


class Log:
    """The log beside a database file, for the life of one connection.

    It does nothing on Windows, which does not let an open file be moved, nor the note's bytes be read.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._real = os.path.realpath(path)
        self._index = 0, 0  # The key of the `-shm` file's descriptor.
        self._noted: bytes | None = None
        self._file: Stat | None = None  # As we last found it.
        self._log: int | None = None  # No file object, which would warn of a store that is open at exit.
        with _lock:
            _logs.add(self)

    def attach(self, connection: sqlite3.Connection) -> None:
        """Begin to watch, once the connection has read in WAL mode."""
        self._file = _stat(self._path)
        if sys.platform != "win32":
            if self._log is None:
                with suppress(OSError):
                    self._log = os.open(f"{self._real}-wal", os.O_RDWR)
            self.after_write(connection)

    def disturbed(self) -> bool:
        """Whether anything but this connection has changed the file, or removed the log."""
        return self._file != _stat(self._path) or self._log_is_gone()

    def after_write(self, connection: sqlite3.Connection) -> None:
        """Bring the note up to date."""
        with _lock:
            if self._index in _descriptors and _count(self._header()) == self._noted:
                return
            found = _stat(self._path)
            if self._log is None or not self._same_file(found) or self._replaced():
                return
        if self._noted is None:  # After a crash, the counts agree again only with a checkpoint.
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            with _lock:
                self._replaced()
        elif any(self._noted[8:]):
            self._file = found  # It was a checkpoint that changed it.

    def detach(self, connection: sqlite3.Connection) -> None:
        """Before the connection closes, since SQLite then copies the log into the file."""
        found = _stat(self._path)
        if self._log is None or (found is not None and not self._log_is_gone()):
            return
        renewed = os.path.exists(f"{self._real}-wal")
        if self._same_file(found) and (renewed or found != self._file):
            os.ftruncate(self._log, 0)
        else:  # The file that it belongs to, wherever that is now, gets its last turns.
            with suppress(sqlite3.Error):
                connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        with _lock, suppress(FileNotFoundError), _folder_locked(self._real):
            if not os.path.exists(f"{self._real}-wal"):
                os.remove(f"{self._real}-shm")

    def close(self) -> None:
        log, self._log = self._log, None
        if log is not None:
            os.close(log)
        with _lock:
            _logs.discard(self)
            _let_go()

    def _same_file(self, found: Stat | None) -> bool:
        return found is not None and self._file is not None and found[0] == self._file[0]

    def _log_is_gone(self) -> bool:
        return self._log is not None and not os.fstat(self._log).st_nlink

    def discard_if_foreign(self) -> bool:
        """Discard the log if it belongs to a file that has been replaced, and say whether it did."""
        with _lock:
            if sys.platform == "win32" or not os.path.exists(f"{self._real}-wal") or not self._replaced():
                return False
            if self._log is None and not (self._log_is_the_noted_one() and self._sound_without_log()):
                return False
            with _folder_locked(self._real):
                how = self._replaced()  # Another process may have been first.
                if how == "moved":
                    _remove_side_files(self._real)
                elif how == "copied":
                    # Connections to this very file remain. With its index spoilt, they read the log anew.
                    # One byte is no log, but keeps a backup in WAL mode, which they would not let it enter.
                    os.truncate(f"{self._real}-wal", 1)
                    os.pwrite(_descriptors[self._index][0], bytes(_HEADER), 0)
                return how is not None

    def _replaced(self) -> str | None:
        """How the file was replaced, if the note shows that it was. A note that is out of date is renewed."""
        self._noted = None
        try:
            self._index = _open(self._real, "-shm", os.O_RDWR)
            database, index = (
                _descriptors[_open(self._real, "", os.O_RDONLY)][0],
                _descriptors[self._index][0],
            )
        except OSError:
            return None
        header = self._header()
        if len(header) < _HEADER or header[_COPIED] != header[_BEGUN]:
            return None
        if not any(header[_SALT]):  # No log has begun, and one such moment looks like another.
            self._noted = _count(header)
            return None
        # A copy of the whole folder has other inodes, and a log that fits.
        count = blake3(_count(header) + str(self._index[1]).encode()).digest(4)
        note, old = count + _identity(database), header[_NOTE]
        if _count(self._header()) != _count(header) or not os.fstat(index).st_nlink:
            return None
        if old[:4] == count and old[6:] != note[6:]:  # The log fits the same bytes under any inode.
            return "copied" if old[4:6] == note[4:6] else "moved"
        if old != note:
            os.pwrite(index, note, _NOTE.start)
        self._noted = _count(header)
        return None

    def _header(self) -> bytes:
        return os.pread(_descriptors[self._index][0], _HEADER, 0)

    def _log_is_the_noted_one(self) -> bool:
        """A crash's `-shm` file may be behind the log, or ahead of one restored with its database."""
        header = self._header()
        with suppress(FileNotFoundError), open(f"{self._real}-wal", "rb") as log:
            start = log.read(32)
            frames, frame_size = (
                int.from_bytes(header[_FRAMES], sys.byteorder),
                24 + int.from_bytes(start[8:12]),
            )
            log.seek(40 + (frames - 1) * frame_size if frames else 16)
            return start[16:24] == log.read(8) == header[_SALT]  # Its first salt, and its last frame's.
        return False

    def _sound_without_log(self) -> bool:
        """After a power cut the note may be behind, and then the log is all that can mend the file."""
        from urllib.parse import quote

        uri = f"file:{quote(os.fsencode(self._real))}?immutable=1"
        with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as alone:
            return alone.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
        return False


def _stat(path: str) -> Stat | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns


def _count(header: bytes) -> bytes:
    return header[_SALT] + header[_COPIED] + header[_BEGUN]


def _identity(database: int) -> bytes:
    found = os.fstat(database)
    ends = os.pread(database, _SAMPLED, 0) + os.pread(database, _SAMPLED, max(0, found.st_size - _SAMPLED))
    return (found.st_ino & 0xFFFF).to_bytes(2) + blake3(ends + found.st_size.to_bytes(8)).digest(2)


def _open(real: str, suffix: str, mode: int) -> tuple[int, int]:
    """The key of a descriptor on the file that now has this path."""
    found = os.stat(real + suffix)
    if (held := _descriptors.get((found.st_dev, found.st_ino))) is None:
        held = os.open(real + suffix, mode), real
        found = os.fstat(held[0])
    _descriptors[found.st_dev, found.st_ino] = held[0], real
    return found.st_dev, found.st_ino


def _let_go() -> None:
    """Close deleted files, and those of databases that no connection has open in WAL mode, or is opening."""
    in_use = {log._real for log in _logs}
    for key, (descriptor, real) in list(_descriptors.items()):
        unused = real not in in_use and not os.path.exists(f"{real}-shm")
        # A finalizer may have run this meanwhile.
        if key in _descriptors and (unused or not os.fstat(descriptor).st_nlink):
            os.close(_descriptors.pop(key)[0])


def create(path: str) -> None:
    """Make a missing database file, private to its owner, and rid it of what a deleted one left."""
    with _lock:  # No thread may connect before the descriptor is closed.
        if os.path.exists(path):
            return
        real = os.path.realpath(path)
        _make_private_folder(os.path.dirname(real))
        with _folder_locked(real):
            if not os.path.exists(real):
                _remove_side_files(real)
                os.close(os.open(real, os.O_CREAT | os.O_WRONLY, 0o600))


def _make_private_folder(folder: str) -> None:
    if not os.path.exists(folder):
        if (parent := os.path.dirname(folder)) == folder:
            raise FileNotFoundError(f"there is no drive {folder}")
        _make_private_folder(parent)
        os.makedirs(folder, mode=0o700, exist_ok=True)


def _remove_side_files(real: str) -> None:
    for suffix in ("-wal", "-shm"):
        with suppress(FileNotFoundError):
            os.remove(real + suffix)


@contextmanager
def _folder_locked(real: str) -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    import fcntl

    folder = os.open(os.path.dirname(real), os.O_RDONLY)
    try:
        with suppress(OSError):  # Some file systems have no such lock.
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)
