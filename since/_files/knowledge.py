"""What a reader knows of a file, as the sum of what happened: reads, its own edits, notices."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from since._staleness import UNKNOWN, UNSEEN, FileRecord, Span


class Event(NamedTuple):
    """One thing that a reader learned of a file. The fields after `kind` are as in `Observation`."""

    kind: Literal["read", "edit", "told", "invalidated"]
    version: str = ""
    serial: int = 0
    at: int = 0
    complete: bool = False
    before: str | None = None
    told: bool = False
    pages: tuple[Span, ...] = ()
    line_count: int = 0


def learned(record: FileRecord, event: Event) -> FileRecord:
    """The record after an event."""
    if event.kind == "told":
        return record._replace(told=event.version)
    if event.kind == "invalidated":
        return record._replace(invalidated=True, told=None)
    complete, pages = event.complete, event.pages
    if event.kind == "read":
        if record.seen == event.version and not record.invalidated:
            # A glance at a version that is known in full takes nothing away, and pages add up.
            complete, pages = complete or record.complete, (*pages, *record.pages)
        pages = _joined(pages)
        complete |= pages == ((0, event.line_count),)
    elif record.seen == event.before != UNKNOWN and not record.invalidated:
        complete |= record.complete
    elif record.seen != UNSEEN:
        # Someone else's change is still unread, so the file stays stale. The edit itself is no news.
        told = event.version if event.told or record.told == event.before else record.told
        return record._replace(serial=event.serial, complete=False, pages=(), told=told)
    return record._replace(
        serial=event.serial,
        read_at=event.at,
        seen=event.version,
        complete=complete,
        pages=() if complete else pages,
        told=None,
        cause=None,
        invalidated=False,
    )


def _joined(spans: Iterable[Span]) -> tuple[Span, ...]:
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1]:
            result[-1] = result[-1][0], max(end, result[-1][1])
        else:
            result.append((start, end))
    return tuple(result)
