"""The sections of the view as HTML. The live widget and the snapshot are made of the same ones."""

from since._block import clock_text
from since_jupyter._view import timeline, words
from since_jupyter._view.scene import MOST_MESSAGES, Scene
from since_jupyter._view.words import (
    GREEN,
    LINE,
    MONO,
    ORANGE,
    ORANGE_WASH,
    QUIET,
    WASH,
    Html,
    Moment,
    Row,
    div,
    join,
    scene_text,
    span,
    tag,
)

MOST_ROWS = 20
FRAME = f"max-width:960px;padding:12px 16px;border:1px solid {LINE};border-radius:8px"
ROW_FRAME = (
    f"margin:0 0 6px 0;padding:7px 10px;border-left:3px solid {ORANGE};border-radius:4px;"
    f"background-color:{ORANGE_WASH}"
)
_BODY = "font-size:13px;line-height:19px;word-wrap:break-word"
_ONE_LINE = "white-space:nowrap;overflow:hidden;text-overflow:ellipsis"

# JupyterLab puts an error where a saved widget was. The snapshot after it says all there is to say.
_HIDE_DEAD_WIDGET = Html(
    "<style>.jp-OutputArea-child:has(+ .jp-OutputArea-child .since-after-widget):not(:has(.since-live))"
    "{display:none}</style>"
)


def snapshot(scene: Scene, widget_key: str | None = None) -> dict[str, str]:
    """A display bundle. The live widget that has `widget_key` hides it, for as long as it is shown."""
    taken = f"Snapshot of {clock_text(scene.now, scene.conversation.zone)}. Run %since for the live view."
    rows = (div(ROW_FRAME, row) for row in file_rows(scene).values())
    html = div(
        FRAME,
        title(scene, named=True),
        above_files(scene),
        *rows,
        below_files(scene),
        div(f"margin-top:8px;font-size:11px;{QUIET}", taken),
        _HIDE_DEAD_WIDGET if widget_key else "",
        # Else MathJax would typeset whatever lies between two dollar signs.
        css_class="since-snapshot mathjax_ignore tex2jax_ignore"
        + (f" since-after-widget {widget_key}" if widget_key else ""),
    )
    return {"text/html": str(html), "text/plain": scene_text(scene)}


def title(scene: Scene, *, named: bool = False) -> Html:
    conversation = scene.conversation
    name = f"Session {conversation.id}" if named and conversation.id is not None else "Conversation"
    unread = conversation.id is None and scene.problems
    summary = "" if unread else words.summary(conversation, scene.now)
    return div(_BODY, div("font-size:15px;font-weight:bold", name), div(QUIET, summary))


def notice(text: str) -> Html:
    return div(f"{_BODY};{ROW_FRAME};margin-top:6px", text, css_class="since-problem")


def above_files(scene: Scene) -> Html:
    moment = _moment(scene)
    parts = [*map(notice, scene.problems), timeline.draw(scene, moment), _latest(scene, moment)]
    if (report := scene.report) is not None:
        tick = "" if report.stale else span(f"color:{GREEN};font-weight:bold", "✓ ")
        parts.append(_heading("Files", tick, words.verdict(report)))
    return div(_BODY, *parts)


def file_rows(scene: Scene) -> dict[str, Html]:
    """By path, since Accept takes a file for every cell that saw it."""
    rows: dict[str, Html] = {}
    if scene.report is not None:
        for file in scene.report.stale:
            if file.path in rows or len(rows) < MOST_ROWS:
                row = _row(words.file_row(file, scene.report.folder, _moment(scene)))
                rows[file.path] = join(rows.get(file.path, ""), row)
    return rows


def below_files(scene: Scene) -> Html:
    conversation = scene.conversation
    parts: list[Html] = []
    if (report := scene.report) is not None:
        if (rest := len({file.path for file in report.stale}) - MOST_ROWS) > 0:
            parts.append(div("", f"and {rest:,} more; %since stale lists them all."))
        parts += [div(QUIET, line) for line in words.caveats(report)]
    if sources := conversation.sources:
        parts.append(_heading("Sources", f"{len(sources):,} stale."))
        parts += [div(ROW_FRAME, _row(words.source_row(s, _moment(scene)))) for s in sources[:MOST_ROWS]]
        if len(sources) > MOST_ROWS:
            parts.append(div("", f"and {len(sources) - MOST_ROWS:,} more."))
    if conversation.tools:
        parts.append(_heading("File tools", conversation.tools))
    if scene.block:
        lines = (div("white-space:pre-wrap", line) for line in scene.block.splitlines())
        style = f"{MONO};line-height:18px;padding:8px 12px;border-radius:4px;background-color:{WASH}"
        parts.append(_heading("Next block", "What the model would get with your next message."))
        parts.append(div(style, *lines, css_class="since-block"))
    return div(_BODY, *parts)


def _moment(scene: Scene) -> Moment:
    return Moment(scene.now, scene.conversation.zone)


def _heading(name: str, *remark: str) -> Html:
    return div(
        f"margin:10px 0 6px 0;padding-top:9px;border-top:1px solid {LINE}",
        span("font-weight:bold;margin-right:6px", name),
        " ",
        span("", *remark),
    )


def _latest(scene: Scene, moment: Moment) -> Html:
    conversation = scene.conversation
    latest = conversation.messages[-words.LATEST_MESSAGES :]
    times = [moment.when(words.micros(message.at)) for message in latest]
    width = max([84, *(7 * len(time) + 12 for time in times)])
    lines = [
        div(
            f"{_ONE_LINE};font-size:12px",
            span(f"display:inline-block;width:{width}px;{QUIET}", f"{time} "),
            span(f"display:inline-block;width:68px;{QUIET}", f"{message.role} "),
            words.preview(message),
            title=words.preview(message),
        )
        for time, message in zip(times, latest, strict=True)
    ]
    if conversation.totals.messages > MOST_MESSAGES:
        lines.insert(0, div(f"font-size:11px;{QUIET}", f"The newest {MOST_MESSAGES} messages have marks."))
    return join(*lines)


def _row(row: Row) -> Html:
    badge = f"margin:0 8px;padding:0 7px;border:1px solid {ORANGE};border-radius:9px;font-size:11px"
    name = span(f"{MONO};font-size:13px;font-weight:bold", row.name)
    lines = [div("", name, " ", span(badge, row.kind), " ", span(QUIET, row.story))]
    if row.cells or row.variables:
        chip = f"{MONO};padding:1px 5px;border-radius:3px;background-color:rgba(128,128,128,0.18)"
        names = (join(" ", tag("span", chip, variable)) for variable in words.some(row.variables))
        cells = span("margin-right:6px", row.cells)
        lines.append(div("margin-top:3px", span(QUIET, "May be stale: "), cells, *names))
    if row.advice:
        lines.append(div("margin-top:3px", row.advice))
    return div(_BODY, *lines, css_class="since-row")
