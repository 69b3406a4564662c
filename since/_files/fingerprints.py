"""The only code that stats and hashes users' files."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO

from blake3 import blake3

from since._db.targets import is_open_database
from since._errors import FileError, ForbiddenFile, MissingFile, UsageError
from since._staleness import ABSENT, BY_STAT, UNREADABLE, Fingerprint, Signature
from since._text import SIZE

AnyPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]

LARGEST_HASHED = 256 * 1024 * 1024
DOUBT_NS = 2_000_000_000
_CHUNK = 1024 * 1024
# Without O_NONBLOCK, a FIFO swapped in between the stat and the open would hang the open.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_MISSING = (FileNotFoundError, NotADirectoryError)
# A path stamped under one locale may have no name under another.
_UNREACHABLE = (OSError, UnicodeError)


def locate(path: AnyPath) -> tuple[str, str]:
    """A path made absolute with its symbolic links kept, and the real path behind it."""
    try:
        name = os.fsdecode(path)
    except TypeError:
        raise UsageError(f"A path must be a string or a Path, not {type(path).__name__}.") from None
    if not name:
        raise UsageError("The path is empty. Name a file, or '.' for the working directory.")
    try:
        name = os.path.expanduser(name)
        absolute = name if os.path.isabs(name) else os.path.join(os.getcwd(), name)
        real = os.path.realpath(absolute)
    except ValueError as error:
        raise UsageError(f"{name!r} cannot be a path ({error}). Check where it came from.") from error
    except OSError as error:
        raise FileError(f"Cannot locate {name!r}: {error.strerror}. Give an absolute path.") from error
    tidy = os.path.normpath(absolute)
    # Tidying `link/..` would lead somewhere else.
    return (tidy if tidy == absolute or os.path.realpath(tidy) == real else absolute), real


def leads_to(path: str) -> str:
    """The real path behind a located one, now."""
    try:
        return os.path.realpath(path)
    except _UNREACHABLE:  # A link may vanish while it is followed.
        return path


def signature(path: str) -> Signature | None:
    try:
        found = os.stat(path)
    except _UNREACHABLE:
        return None
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino


def content_version(data: bytes) -> str:
    return "file:" + blake3(data).hexdigest(SIZE)


def take(path: str) -> Fingerprint:
    """Fingerprint whatever is at a real path. Never raises, and opens only files and directories."""
    started = wall_clock_ns()
    try:
        found = os.stat(path)
        if stat.S_ISDIR(found.st_mode):
            names = b"\0".join(sorted(os.listdir(os.fsencode(path))))
            return _fingerprint("dir:" + blake3(names).hexdigest(SIZE), found, started)
        if not stat.S_ISREG(found.st_mode):
            return Fingerprint(f"special:{stat.S_IFMT(found.st_mode)}", _signature(found))
        if found.st_size > LARGEST_HASHED or is_open_database(path):
            return _by_stat(found)
        with _opened(path) as (file, found):
            hasher, size = blake3(), 0
            while chunk := file.read(_CHUNK):
                size += len(chunk)
                if size > LARGEST_HASHED:  # It grows as we read, or its size was not true.
                    return _by_stat(found)
                hasher.update(chunk)
            return _fingerprint("file:" + hasher.hexdigest(SIZE), found, started)
    except _MISSING:
        return Fingerprint(ABSENT)
    except _UNREACHABLE:
        return Fingerprint(UNREADABLE)


def read(path: str) -> tuple[bytes, Fingerprint]:
    """The bytes at a real path, and the fingerprint of exactly those bytes."""
    started = wall_clock_ns()
    if is_open_database(path):
        raise FileError(f"{path!r} is an open store, and reading it would drop its locks. Read a copy.")
    try:
        _require_regular(path, os.stat(path))
        with _opened(path) as (file, found):
            data = file.readall() or b""
    except FileError:
        raise
    except _MISSING as error:
        raise MissingFile(f"There is no file at {path!r}. Check the path.") from error
    except OSError as error:
        kind = ForbiddenFile if isinstance(error, PermissionError) else FileError
        raise kind(f"Cannot read {path!r}: {error.strerror}. Check the path and its permissions.") from error
    if len(data) > LARGEST_HASHED:
        return data, _by_stat(found)
    return data, _fingerprint(content_version(data), found, started)


def wall_clock_ns() -> int:
    """File times follow the real clock, whatever clock the store was given."""
    return time.time_ns()


@contextmanager
def _opened(path: str) -> Iterator[tuple[FileIO, os.stat_result]]:
    with FileIO(path, opener=lambda name, _: os.open(name, _READ_FLAGS)) as file:
        found = os.fstat(file.fileno())
        _require_regular(path, found)
        yield file, found


def _require_regular(path: str, found: os.stat_result) -> None:
    if not stat.S_ISREG(found.st_mode):
        what = "a directory" if stat.S_ISDIR(found.st_mode) else "a FIFO, a device or a socket"
        raise FileError(f"{path!r} is {what}, so it cannot be read. Name a regular file.")


def _signature(found: os.stat_result) -> Signature:
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino


def _by_stat(found: os.stat_result) -> Fingerprint:
    return Fingerprint(BY_STAT + ":".join(map(str, _signature(found))), _signature(found))


def _fingerprint(version: str, found: os.stat_result, started: int) -> Fingerprint:
    # A second write within one tick of the file system's clock would leave the stat as it is.
    # An mtime far ahead was set by hand, and must not make the file doubtful for ever.
    recent = started - found.st_ctime_ns < DOUBT_NS or abs(started - found.st_mtime_ns) < DOUBT_NS
    # Files such as those in /proc have content but no size, and their times mean nothing.
    sizeless = found.st_size == 0 and version.startswith("file:") and version != _EMPTY
    return Fingerprint(version, None if recent or sizeless else _signature(found))


_EMPTY = content_version(b"")
