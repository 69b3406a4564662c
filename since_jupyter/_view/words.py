"""The sentences that the widget, the snapshot and the terminal share, as text and as safe markup."""

import os
import time
from collections.abc import Sequence
from datetime import datetime
from html import escape
from typing import NamedTuple

from since import DriftKind, Message
from since._block import clock_text, counted, duration_text
from since._staleness import StaleSource
from since._time import instant, local_time, machine_zone
from since_jupyter._report import Report, StaleFile
from since_jupyter._view.scene import Conversation, Scene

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


_MOST_SITTINGS = 5


def report_text(report: Report) -> str:
    """The drifted files, or the all-clear."""
    return _joined(_report_lines(report, Moment(time.time_ns() // 1000, machine_zone())))


def scene_text(scene: Scene) -> str:
    conversation = scene.conversation
    moment = Moment(scene.now, conversation.zone)
    sections = [scene.problems, _conversation_lines(scene, moment)]
    if scene.report is not None:
        sections.append(_report_lines(scene.report, moment))
    if conversation.sources:
        rows = [source_row(source, moment) for source in conversation.sources]
        sections.append(["Stale sources:", *(line for row in rows for line in _row_lines(row))])
    if conversation.tools:
        sections.append([f"File tools: {conversation.tools}"])
    if scene.block:
        sections.append(["The model would get next:", *(f"  {line}" for line in scene.block.splitlines())])
    return "\n\n".join(_joined(lines) for lines in sections if lines)


def _joined(lines: list[str]) -> str:
    return "\n".join(map(inert, lines))


def _conversation_lines(scene: Scene, moment: Moment) -> list[str]:
    conversation = scene.conversation
    said = summary(conversation, scene.now)
    if conversation.id is None:
        return [] if scene.problems else [said]
    lines = [f"Session {conversation.id}: {said}"]
    sittings = conversation.sittings[-_MOST_SITTINGS:]
    if earlier := conversation.totals.sittings - len(sittings):
        lines.append(f"  ... {many(earlier, 'earlier sitting')}")
    for index, span in enumerate(sittings):
        if index:
            lines.append(f"  ... {duration_text(span.start - sittings[index - 1].end)} later")
        length = duration_text(span.end - span.start)
        lines.append(f"  {moment.when(span.start)} for {length}, {many(span.messages, 'message')}")
    if latest := conversation.messages[-LATEST_MESSAGES:]:
        lines.append("Latest messages:")
        lines += [f"  {moment.when(micros(m.at))} {m.role}: {preview(m)}" for m in latest]
    return lines


def _report_lines(report: Report, moment: Moment) -> list[str]:
    rows = [file_row(file, report.folder, moment) for file in report.stale]
    return [
        verdict(report),
        *(line for row in rows for line in _row_lines(row)),
        *caveats(report),
    ]


def _row_lines(row: Row) -> list[str]:
    lines = [f"- {row.name} ({row.kind})", f"    {row.story}"]
    if affected := "; ".join(filter(None, [row.cells, ", ".join(some(row.variables))])):
        lines.append(f"    May be stale: {affected}")
    if row.advice:
        lines.append(f"    {row.advice}")
    return lines


# Inline styles only, and no SVG, so that the HTML survives an untrusted notebook. Text takes the page's
# colour, and these have 3:1 contrast on white and on near-black, so one rendering serves every theme.
BLUE = "#3b82d9"
GREEN = "#1f9470"
ORANGE = "#d9690f"
GREY = "#888888"
LINE = "rgba(128,128,128,0.35)"
WASH = "rgba(128,128,128,0.1)"
ORANGE_WASH = "rgba(217,105,15,0.1)"
BLUE_WASH = "rgba(59,130,217,0.14)"
MONO = "font-family:Menlo,Consolas,monospace;font-size:12px"
QUIET = "opacity:0.75"


class Html(str):
    """Markup. Any other string is escaped on its way into a tag."""

    __slots__ = ()


def join(*parts: str) -> Html:
    return Html("".join(part if isinstance(part, Html) else escape(inert(part)) for part in parts))


def tag(name: str, style: str, *children: str, title: str = "", css_class: str = "") -> Html:
    """`title` may have several lines."""
    attributes = f' class="{css_class}"' if css_class else ""
    if title:
        attributes += f' title="{"&#10;".join(map(join, title.split(chr(10))))}"'
    return Html(f'<{name}{attributes} style="{style}">{join(*children)}</{name}>')


def div(style: str, *children: str, title: str = "", css_class: str = "") -> Html:
    return tag("div", style, *children, title=title, css_class=css_class)


def span(style: str, *children: str) -> Html:
    return tag("span", style, *children)
