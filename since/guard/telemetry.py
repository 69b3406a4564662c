"""What the file tools did lately, for any process that can open the store."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from since._db import guard
from since._session import Session
from since._time import count, to_datetime
from since.guard._results import Action

__all__ = ["RING_CAPACITY", "Event", "histogram", "recent", "status"]

RING_CAPACITY = 16
"""How many events a session keeps, unless its tools were given another `ring_capacity`."""

_ROUTINE = (
    None,
    Action.APPLIED,
    Action.TRUNCATED,
    Action.REDACTED,
    Action.CANCELLED,
    Action.STALE_CLEAN_MERGE,
    Action.RESOLVER_INVOKED,
)


@dataclass(frozen=True, slots=True)
class Event:
    """The start of a call, or one of its outcomes. It holds no file content.

    Attributes:
        at: When, in UTC.
        tool: The tool's name.
        action: The outcome; None for the start of a call.
        path: Relative to the tools' root, `<redacted>` for a sensitive file, or None.
    """

    at: datetime
    tool: str
    action: str | None = None
    path: str | None = None

    @property
    def name(self) -> str:
        """`file_tool.fired` or `file_tool.action`."""
        return "file_tool.fired" if self.action is None else "file_tool.action"

    @property
    def level(self) -> str:
        """`info` or `warning`."""
        return "info" if self.action in _ROUTINE else "warning"

    def as_dict(self) -> dict[str, str | None]:
        """Ready for JSON."""
        return {
            "name": self.name,
            "at": self.at.isoformat(),
            "level": self.level,
            "tool": self.tool,
            "action": self.action,
            "path": self.path,
        }


def recent(session: Session, limit: int | None = None) -> list[Event]:
    """A session's stored events, oldest first. `limit` keeps the newest."""
    with session._handle.read() as (tx, state):
        rows = guard.load_events(tx, state.key)
    if limit is not None:
        rows = rows[max(0, len(rows) - count(limit, "limit")) :]
    return [Event(to_datetime(row.at), row.tool, row.action, row.path) for row in rows]


def histogram(events: Iterable[Event]) -> dict[str, int]:
    """How often each action occurs, the commonest first."""
    return dict(Counter(event.action for event in events if event.action).most_common())


def status(events: Sequence[Event]) -> str:
    """`idle`, `last: ACTION`, or `warn: ACTION` where the latest call had a warning."""
    last = None
    for event in reversed(events):
        if event.level == "warning":
            return f"warn: {event.action}"
        if event.action is None and last:
            break
        last = last or event.action
    return f"last: {last}" if last else "idle"
