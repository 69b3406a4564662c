"""The plain sentences that the widget, the snapshot and the terminal share."""

import os
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from since import DriftKind, Message
from since._block import clock_text, counted, duration_text
from since._staleness import StaleSource
from since._time import instant, local_time
from since_jupyter._report import Report, StaleFile
from since_jupyter._view.scene import Conversation

LATEST_MESSAGES = 4
NO_CONVERSATION = "No conversation yet. Call a @since_time function, and it appears here."

_MOST_NAMED = 12
_PREVIEW = 140
_JOINERS = "\u200c\u200d"  # Unprintable, but part of Persian words and of emoji.


class Moment(NamedTuple):
    """The time and the zone that other times are told from."""

    now: int
    zone: str

    def day(self, at: int) -> str:
        _, month, day, year = clock_text(at, self.zone).partition(",")[0].split()
        this_year = int(year) == local_time(self.now, self.zone).year
        return f"{month} {int(day)}" if this_year else f"{month} {int(day)} {year}"

    def clock(self, at: int) -> str:
        return f"{local_time(at, self.zone):%H:%M}"

    def when(self, at: int) -> str:
        return self.clock(at) if self.day(at) == self.day(self.now) else f"{self.day(at)}, {self.clock(at)}"

    def ago(self, at: datetime) -> str:
        then = micros(at)
        return f"{duration_text(self.now - then)} ago ({self.when(then)})"


class Row(NamedTuple):
    """Something stale, in words."""

    name: str
    kind: str
    story: str
    cells: str = ""
    variables: Sequence[str] = ()
    advice: str | None = None


def micros(at: datetime) -> int:
    return instant(at, "A time")


def inert(text: str) -> str:
    """One line that no terminal acts on and that JSON can carry."""
    return "".join(c if c.isprintable() or c in _JOINERS else ascii(c)[1:-1] for c in text)


def short_path(path: str, folder: str) -> str:
    return path.removeprefix(folder.rstrip(os.sep) + os.sep) if folder else path


def some(names: Sequence[str]) -> list[str]:
    rest = len(names) - _MOST_NAMED
    return [*names[:_MOST_NAMED], f"and {rest} more"] if rest > 1 else list(names)


def preview(message: Message) -> str:
    if message.text is None:
        return "(text not stored)"
    text = " ".join(message.text[: 8 * _PREVIEW].split()) or "(no text)"
    return text if len(text) <= _PREVIEW else text[: _PREVIEW - 1] + "…"


def file_row(file: StaleFile, folder: str, moment: Moment) -> Row:
    how = "Found missing" if file.kind is DriftKind.CREATED else file.how.capitalize()
    story = f"{how} by {file.seen_by}, {moment.ago(file.seen_at)}"
    if file.cause:
        story += f"; {file.kind} by {file.cause}"
    if file.by_stat:
        story += "; judged by size and time only"
    numbers = ", ".join(some([str(cell) for cell in file.cells]))
    cells = numbers and f"{'cell' if len(file.cells) == 1 else 'cells'} {numbers}"
    return Row(short_path(file.path, folder), str(file.kind), story, cells, file.variables, file.advice)


def source_row(source: StaleSource, moment: Moment) -> Row:
    return Row(source.source_id, str(source.kind), f"Read by the conversation {moment.ago(source.read_at)}")


def verdict(report: Report) -> str:
    tracked = counted(report.tracked, "tracked file")
    if report.stale:
        drifted = len({file.path for file in report.stale})
        return f"{drifted} of {tracked} {'has' if drifted == 1 else 'have'} drifted."
    return f"No drift: {counted(report.tracked, 'file')} tracked."


def caveats(report: Report) -> list[str]:
    lines = [] if report.tracking else ["Tracking is off. `%since on` starts it again."]
    if report.untrackable:
        lines.append(f"Seen but not tracked: {', '.join(some(report.untrackable))}")
    return lines


def summary(conversation: Conversation, now: int) -> str:
    totals = conversation.totals
    gap = totals.gap(now)
    if gap is None:
        return NO_CONVERSATION if conversation.id is None else "No messages yet."
    return (
        f"{many(totals.messages, 'message')} in {many(totals.sittings, 'sitting')}, "
        f"{duration_text(totals.active)} active of {duration_text(totals.total(now))}, "
        f"last {duration_text(gap)} ago"
    )


def many(number: int, noun: str) -> str:
    return counted(number, noun).replace(str(number), f"{number:,}", 1)
