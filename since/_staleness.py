"""Versions of a file, and the one rule that says when a reader's version is stale."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Literal, NamedTuple

from since._text import text_digest
from since._time import EARLIEST, to_datetime

if TYPE_CHECKING:
    from pathlib import Path

# A version is a short string. Two are equal exactly when a reader would find the same thing.
ABSENT = "absent"
UNREADABLE = "unreadable"
BY_STAT = "stat:"
RELINKED = "link:"
UNKNOWN = "unknown"  # What a reader saw of a file that changed around its read. No file is ever this.
UNSEEN = ""  # The reader has no version of the file in front of it.

Signature = tuple[int, int, int, int]
"""Size, mtime in nanoseconds, ctime in nanoseconds, and inode."""

Span = tuple[int, int]
"""Lines counted from zero, the end exclusive."""


class DriftKind(StrEnum):
    """What happened to a file since it was read."""

    CHANGED = "changed"
    DELETED = "deleted"
    CREATED = "created"
    UNREADABLE = "unreadable"
    INVALIDATED = "invalidated"


@dataclass(frozen=True, slots=True)
class Drift:
    """A file that is no longer as its reader saw it.

    Attributes:
        path: Absolute, through the symbolic links that the reader used.
        kind: What happened.
        read_at: When the reader last saw it, in UTC.
        cause: The tool or cell that ran while it changed, if one is known.
        by_stat: Judged by size and times, without comparing content.
    """

    path: "Path"
    kind: DriftKind
    read_at: datetime
    cause: str | None = None
    by_stat: bool = False


class Fingerprint(NamedTuple):
    """A version on disk, and the stat that stands for it: None where no stat can."""

    version: str
    signature: Signature | None = None


class FileRecord(NamedTuple):
    """What one reader knows of one real file."""

    reader: str
    real_path: str
    paths: tuple[str, ...]  # The absolute paths that it was read through, newest first.
    serial: int  # Rises with every stamp in the session.
    read_at: int
    seen: str
    complete: bool  # The reader knows the version that it saw in full.
    disk: Fingerprint
    told: str | None = None  # The version on disk that the reader was last told of.
    cause: str | None = None
    invalidated: bool = False
    pages: tuple[Span, ...] = ()  # The lines seen so far of a version that is not yet known in full.
    history: str = ""  # The events that led here, where a request can come to lack some of them.

    @property
    def key(self) -> tuple[str, str]:
        return self.reader, self.real_path

    @property
    def untold(self) -> bool:
        return self.told != self.disk.version


class NotebookRecord(FileRecord):
    """A notebook's record, lent to a block. It is never stored."""

    how: str | None = None  # "written" or "accepted", where no cell read the version that is gone.
    reloaded = False  # The notebook is up to date, and only what the model heard of the file is old.


def verdict(record: FileRecord) -> DriftKind | None:
    """How the disk differs from what the reader saw; None where it is fresh."""
    on_disk = record.disk.version
    if on_disk == UNREADABLE:
        return DriftKind.UNREADABLE
    if on_disk == record.seen:
        return DriftKind.INVALIDATED if record.invalidated else None
    if on_disk == ABSENT:
        return DriftKind.DELETED
    return DriftKind.CREATED if record.seen == ABSENT else DriftKind.CHANGED


@dataclass(frozen=True, slots=True)
class StaleSource:
    """A source that is out of date.

    Attributes:
        source_id: As it was stamped. For a tool result, the tool's name and the call's id.
        kind: `"expired"` or `"invalidated"`.
        read_at: When it was last stamped, in UTC.
    """

    source_id: str
    kind: Literal["expired", "invalidated"]
    read_at: datetime


class SourceRecord(NamedTuple):
    key_digest: bytes
    name: str
    read_at: int
    stale_at: int | None  # None: it does not expire.
    invalidated: bool = False
    told: bool = False
    origin: bytes | None = None  # Names the tool result that it stands for; None if stamped by hand.

    @classmethod
    def stamped(cls, name: str, at: int, ttl: int | None) -> "SourceRecord":
        return cls(text_digest(name), name, at, None if ttl is None else at + ttl)

    def as_invalidated(self) -> "SourceRecord":
        # Stale since for ever, so that a clock that steps back cannot revive it.
        return self._replace(stale_at=EARLIEST, invalidated=True)

    def public(self) -> StaleSource:
        return StaleSource(
            self.name, "invalidated" if self.invalidated else "expired", to_datetime(self.read_at)
        )
