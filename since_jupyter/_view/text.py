"""The view as text, for terminals and for exports that have no HTML."""

import time

from since._block import duration_text
from since._time import machine_zone
from since_jupyter._report import Report
from since_jupyter._view import words
from since_jupyter._view.scene import Scene
from since_jupyter._view.words import Moment, Row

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
        rows = [words.source_row(source, moment) for source in conversation.sources]
        sections.append(["Stale sources:", *(line for row in rows for line in _row_lines(row))])
    if conversation.tools:
        sections.append([f"File tools: {conversation.tools}"])
    if scene.block:
        sections.append(["The model would get next:", *(f"  {line}" for line in scene.block.splitlines())])
    return "\n\n".join(_joined(lines) for lines in sections if lines)


def _joined(lines: list[str]) -> str:
    return "\n".join(map(words.inert, lines))


def _conversation_lines(scene: Scene, moment: Moment) -> list[str]:
    conversation = scene.conversation
    summary = words.summary(conversation, scene.now)
    if conversation.id is None:
        return [] if scene.problems else [summary]
    lines = [f"Session {conversation.id}: {summary}"]
    sittings = conversation.sittings[-_MOST_SITTINGS:]
    if earlier := conversation.totals.sittings - len(sittings):
        lines.append(f"  ... {words.many(earlier, 'earlier sitting')}")
    for index, span in enumerate(sittings):
        if index:
            lines.append(f"  ... {duration_text(span.start - sittings[index - 1].end)} later")
        length = duration_text(span.end - span.start)
        lines.append(f"  {moment.when(span.start)} for {length}, {words.many(span.messages, 'message')}")
    if latest := conversation.messages[-words.LATEST_MESSAGES :]:
        lines.append("Latest messages:")
        lines += [f"  {moment.when(words.micros(m.at))} {m.role}: {words.preview(m)}" for m in latest]
    return lines


def _report_lines(report: Report, moment: Moment) -> list[str]:
    rows = [words.file_row(file, report.folder, moment) for file in report.stale]
    return [
        words.verdict(report),
        *(line for row in rows for line in _row_lines(row)),
        *words.caveats(report),
    ]


def _row_lines(row: Row) -> list[str]:
    lines = [f"- {row.name} ({row.kind})", f"    {row.story}"]
    if affected := "; ".join(filter(None, [row.cells, ", ".join(words.some(row.variables))])):
        lines.append(f"    May be stale: {affected}")
    if row.advice:
        lines.append(f"    {row.advice}")
    return lines
