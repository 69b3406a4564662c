"""`since timeline`."""

from dataclasses import asdict
from datetime import datetime, timedelta
from typing import NamedTuple

from since import Timeline
from since._block import counted
from since.cli import output, stores
from since.cli.actions.clock import WallClock, length_text
from since.cli.screen import Screen
from since.cli.text import field

_WIDEST_BAR = 24


class _Glyphs(NamedTuple):
    active: str
    idle: str
    bar: str
    sitting: str
    gap: str
    now: str


_UNICODE = _Glyphs("█", "·", "■", "●", "│", "○")
_ASCII = _Glyphs("#", ".", "=", "*", "|", "o")


def show(db: str | None, session_id: str, as_json: bool) -> None:
    with stores.session(db, session_id) as session:
        timeline, clock = session.timeline(), WallClock(session)
    if as_json:
        output.document({"session": session.id, "timezone": clock.zone, **_described(timeline)})
    elif timeline.sittings:
        _Drawing(timeline, clock).draw(session.id)
    else:
        output.remark(f"Session {session.id!r} has no messages yet.")


def _described(timeline: Timeline) -> dict[str, object]:
    return {
        "total_seconds": timeline.total.total_seconds(),
        "active_seconds": timeline.active.total_seconds(),
        "gap_seconds": None if timeline.gap is None else timeline.gap.total_seconds(),
        "message_count": timeline.message_count,
        "sittings": [asdict(sitting) for sitting in timeline.sittings],
    }


class _Drawing:
    """The whole span to scale on one line, then a row for each sitting and each gap."""

    def __init__(self, timeline: Timeline, clock: WallClock) -> None:
        self._timeline = timeline
        self._clock = clock
        self._screen = Screen()
        self._glyphs = _ASCII if self._screen.ascii_only else _UNICODE
        self._start = timeline.sittings[0].start
        self._now = self._start + timeline.total

    def draw(self, name: str) -> None:
        timeline = self._timeline
        self._screen.line((field(name), "bold"), f" ({self._clock.zone_text})")
        self._screen.line(
            f"{length_text(timeline.total)} total, {length_text(timeline.active)} active across "
            f"{counted(len(timeline.sittings), 'sitting')}, {counted(timeline.message_count, 'message')}\n"
        )
        self._strip()
        self._rows()

    def _strip(self) -> None:
        width = self._screen.width
        total = self._timeline.total or timedelta.resolution

        def column(at: datetime) -> int:
            return min(int((at - self._start) / total * width), width - 1)

        active = {c for s in self._timeline.sittings for c in range(column(s.start), column(s.end) + 1)}
        busy, idle = (self._glyphs.active, "cyan"), (self._glyphs.idle, "dim")
        self._screen.line(*(busy if c in active else idle for c in range(width)))
        self._screen.note(f"{length_text(self._timeline.total)} ago".ljust(width - len("now")) + "now\n")

    def _rows(self) -> None:
        glyphs, sittings = self._glyphs, self._timeline.sittings
        lengths = [sitting.end - sitting.start for sitting in sittings]
        times = [length_text(length) for length in lengths]
        widest = max(map(len, times))
        labels = [
            f" {self._clock.text(each.start)}  {time:>{widest}}  {counted(each.message_count, 'message')}"
            for each, time in zip(sittings, times, strict=True)
        ]
        margin = max(map(len, labels)) + 2
        room = min(_WIDEST_BAR, self._screen.width - margin - 1)
        longest = max(lengths) or timedelta.resolution
        resumptions = [*(sitting.start for sitting in sittings[1:]), self._now]
        for sitting, label, length, resumed in zip(sittings, labels, lengths, resumptions, strict=True):
            bar = glyphs.bar * min(room, max(1, round(length / longest * room)))
            self._screen.line((glyphs.sitting, "cyan"), label.ljust(margin) if bar else label, (bar, "cyan"))
            self._screen.note(f"{glyphs.gap}   {length_text(resumed - sitting.end)} gap")
        self._screen.line(f"{glyphs.now} {self._clock.text(self._now)}  ", ("now", "bold"))
