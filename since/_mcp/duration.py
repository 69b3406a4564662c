"""`session_duration`."""

from functools import partial
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict

from since import _block
from since._db import sittings
from since._mcp.tool import Arguments, Reply, Result, Tool, input_schema, output_schema, parsed
from since._mcp.workspace import Workspace
from since._time import MACHINE, SECOND, Span, known_here, local_time


class Sitting(TypedDict):
    start: str
    end: str


class Duration(Result):
    session_id: str
    now: str
    timezone: str
    total_seconds: int
    active_seconds: int
    gap_seconds: Annotated[int | None, Field(description="Since the last activity; null at the first call.")]
    sitting_count: int
    sittings: Annotated[list[Sitting], Field(description="The latest ten, oldest first.")]


def tool(workspace: Workspace) -> Tool:
    return Tool(
        "session_duration",
        "Tell the time and the session's length",
        "Get the date and time now, the user's time zone, the gap since the last activity, and the "
        "session's sittings. Call it when a new request arrives, and whenever the time matters.",
        input_schema(Arguments),
        output_schema(Duration),
        partial(_run, workspace),
        read_only=True,
    )


def _run(workspace: Workspace, arguments: dict[str, Any]) -> Reply:
    parsed(Arguments, arguments)
    with workspace.handle.read() as (tx, state):
        spans = sittings.spans(tx, state)
    now, gap, totals = workspace.now(), workspace.gap, state.totals
    zone = state.zone if known_here(state.zone) else "UTC"
    local = local_time(now, zone)
    zone_name = local.tzname() or zone if zone == MACHINE else zone
    latest = spans[-_block.MOST_NAMED :]
    lines = [
        _block.now_line(now, state.zone),
        f"Zone: {zone_name}",
        "Gap: none, this is the first activity"
        if gap is None
        else f"Gap: {_block.duration_text(gap)} since the last activity",
        _block.sittings_line(totals, now),
    ]
    if len(spans) > 1:
        lines.append("Sittings:" if spans == latest else "Latest sittings:")
        before = [None, *spans][-len(latest) - 1 : -1]
        lines += [_sitting_line(span, earlier, zone) for span, earlier in zip(latest, before, strict=True)]
    data = Duration(
        session_id=workspace.session.id,
        now=_iso(now, zone),
        timezone=zone_name,
        total_seconds=totals.total(now) // SECOND,
        active_seconds=totals.active // SECOND,
        gap_seconds=None if gap is None else gap // SECOND,
        sitting_count=len(spans),
        sittings=[Sitting(start=_iso(span.start, zone), end=_iso(span.end, zone)) for span in latest],
    )
    return Reply("\n".join(lines), data)


def _sitting_line(span: Span, earlier: Span | None, zone: str) -> str:
    line = f"- {_block.clock_text(span.start, zone)}, for {_block.duration_text(span.end - span.start)}"
    return f"{line}, after a pause of {_block.duration_text(span.start - earlier.end)}" if earlier else line


def _iso(at: int, zone: str) -> str:
    return local_time(at, zone).isoformat(timespec="seconds")
