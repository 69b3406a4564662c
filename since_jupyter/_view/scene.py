"""Everything that a view shows, read once and bounded in size."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from since import Message, Session
from since._session import status_of
from since._staleness import StaleSource
from since._time import MINUTE, Span, Totals, known_here, machine_zone
from since.guard import telemetry
from since_jupyter._report import Notebook, Report

MOST_MESSAGES = 200
MOST_SITTINGS = 40
MOST_CHOICES = 100

T = TypeVar("T")


@dataclass(frozen=True)
class Conversation:
    """The newest part of a session. The default stands for none."""

    id: str | None = None
    zone: str = field(default_factory=machine_zone)
    sitting_gap: int = 30 * MINUTE
    totals: Totals = field(default_factory=Totals)
    sittings: list[Span] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    sources: list[StaleSource] = field(default_factory=list)
    tools: str | None = None


@dataclass(frozen=True)
class Scene:
    """Two are equal where only time has passed between them."""

    report: Report | None  # None where the files could not be checked, which is no all-clear.
    conversation: Conversation
    choices: list[str]
    problems: list[str]
    block_outline: tuple[str, ...]
    block: str = field(compare=False)
    now: int = field(compare=False)


def look(notebook: Notebook) -> Scene:
    """A part that fails becomes a line in `problems`, and the others are still shown."""
    problems: dict[str, str] = {}

    def attempt(what: str, read: Callable[[], T], otherwise: T) -> T:
        try:
            return read()
        except Exception as error:
            problems.setdefault(str(error), failure(what, error))
            return otherwise

    report = attempt("check the files", notebook.report, None)
    conversation, now = attempt("read the conversation", lambda: _read(notebook.conversation()), _read(None))
    choices = attempt("list the sessions", notebook.conversation_ids, list[str]())[:MOST_CHOICES]
    if conversation.id is not None and conversation.id not in choices:
        choices = [conversation.id, *choices]
    block = attempt("build the block", notebook.next_block, "")
    outline = tuple(line.rpartition(" - ")[0] for line in block.splitlines() if line.startswith("- "))
    return Scene(report, conversation, choices, list(problems.values()), outline, block, now)


def failure(what: str, error: Exception) -> str:
    return f"Could not {what}: {str(error) or type(error).__name__}"


def _read(session: Session | None) -> tuple[Conversation, int]:
    """The conversation, and the time by its store's clock."""
    if session is None:
        return Conversation(), time.time_ns() // 1000
    state = status_of(session, MOST_SITTINGS)
    events = telemetry.recent(session)
    conversation = Conversation(
        id=session.id,
        zone=state.zone if known_here(state.zone) else "UTC",
        sitting_gap=state.sitting_gap,
        totals=state.totals,
        sittings=state.sittings,
        messages=session.messages(limit=MOST_MESSAGES),
        sources=session.sources.stale(),
        tools=telemetry.status(events) if events else None,
    )
    return conversation, state.now
