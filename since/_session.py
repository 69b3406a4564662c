"""One person's conversation: its messages, its timeline, its files and its blocks."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar

from since import _block
from since._backend import Handle
from since._db import messages as stored_messages
from since._db import sittings, sources
from since._errors import UsageError
from since._files import ledger
from since._files.guard import GuardRecords
from since._files.reader import MODEL, Files, Reader
from since._recall import recall
from since._sources import Sources, describe
from since._threads import off_loop
from since._time import (
    DAY,
    EARLIEST,
    Message,
    Sitting,
    Span,
    Timeline,
    Totals,
    count,
    instant,
    to_datetime,
    to_timedelta,
)

__all__ = ["Session", "Turn"]

M = TypeVar("M")


class Turn(Generic[M]):
    """A prepared request: send `messages`, then call `finish`.

    Attributes:
        messages: A copy of the conversation, in its own form, with the blocks in it.
        block: The block for its newest message, or None if there is none.
    """

    def __init__(self, messages: M, block: str | None, finish: Callable[[Any], None]) -> None:
        self.messages = messages
        self.block = block
        self._finish = finish

    def finish(self, text: Any = None) -> None:
        """Record the reply: its text, or the provider's response, which also shows tool calls.

        Calling it again replaces the reply. A failure of the store is a warning.
        """
        self._finish(text)

    async def afinish(self, text: Any = None) -> None:
        """`finish` without blocking the event loop."""
        await off_loop(lambda: self._finish(text))


class Session:
    """A conversation in a store. Get one from `Store.session`; it is safe to share among threads.

    Attributes:
        id: The session's id, as a string.
        files: The files that the model has read.
        sources: Whatever else it has seen that can go out of date.
    """

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self.id = handle.name
        self.files = Files(Reader(handle))
        self.sources = Sources(handle)

    def __repr__(self) -> str:
        return f"Session({self.id!r})"

    def record(self, role: str, text: str, at: datetime | None = None) -> Message:
        """Store a message that did not pass through `prepare` or the decorator.

        Args:
            role: `"user"` or `"assistant"`.
            text: The message.
            at: When it was sent, by default now. Recording the same message with the same
                `at` again changes nothing.
        """
        if role not in (stored_messages.USER, stored_messages.ASSISTANT):
            raise UsageError(f"role must be 'user' or 'assistant', not {role!r}.")
        if not isinstance(text, str):
            raise UsageError(f"text must be a string, not {type(text).__name__}.")
        backend = self._handle.backend
        when = None if at is None else instant(at, "at")
        if when is not None and when > backend.now() + DAY:
            raise UsageError(
                f"at ({at}) is over a day ahead of the store's clock. Give the time it was sent."
            )
        if when is not None and when < EARLIEST:
            raise UsageError(f"at ({at}) is before the year 1 in UTC. Give the time it was sent.")
        said = stored_messages.Said.of(role, text, backend.keep_text)
        with self._handle.write() as (tx, state):
            if when is None:
                when = state.totals.not_before_last(backend.now())
            elif existing := stored_messages.find(tx, state, said, when):
                return existing
            return Message(stored_messages.add(tx, state, said, when), role, said.text, to_datetime(when))

    def messages(
        self, start: datetime | None = None, end: datetime | None = None, limit: int | None = None
    ) -> list[Message]:
        """Messages from `start` up to but not including `end`, oldest first. `limit` keeps the newest."""
        first = None if start is None else instant(start, "start")
        last = None if end is None else instant(end, "end")
        most = None if limit is None else count(limit, "limit")
        with self._handle.read() as (tx, state):
            return stored_messages.between(tx, state, first, last, most)

    def recall(self, text: str) -> list[Message]:
        """The messages of the time that a text names, oldest first; none where it names no time."""
        return recall(self._handle, text)

    def timeline(self) -> Timeline:
        """The totals and the sittings, as of now."""
        with self._handle.read() as (tx, state):
            spans = sittings.spans(tx, state)
        now = self._handle.backend.now()
        gap = state.totals.gap(now)
        return Timeline(
            total=to_timedelta(state.totals.total(now)),
            active=to_timedelta(state.totals.active),
            gap=None if gap is None else to_timedelta(gap),
            message_count=state.totals.messages,
            sittings=[
                Sitting(to_datetime(span.start), to_datetime(span.end), span.messages) for span in spans
            ],
        )

    def block(self, pending: bool = True) -> str:
        """The block that a message sent now would carry. Records nothing.

        Args:
            pending: Count a message as being sent. Pass False where the bot speaks first.
        """
        stale = ledger.for_block(self._handle, sending=False)
        with self._handle.read() as (tx, state):
            now = self._handle.backend.now()
            out_of_date = sources.stale(tx, state, now)
        totals = state.totals.extended(now, state.sitting_gap, 1) if pending else state.totals
        news = ledger.describe(stale, now)[0] + describe(out_of_date, now)[0]
        return _block.block(now, state.zone, _block.session_line(totals, now), state.totals.gap(now), news)

    def prepare(self, messages: M, *, compact: bool = False, strict: bool = False) -> Turn[M]:
        """Record a turn and put the blocks into a copy of the conversation, as the decorator does.

        Args:
            messages: The conversation, in any supported wire format.
            compact: Make the block one line where there is no new sitting and nothing stale.
            strict: Raise, instead of warning, where the request would go out without its block.
        """
        return self._handle.backend.turns.prepare(self._handle, messages, compact=compact, strict=strict)

    async def aprepare(self, messages: M, *, compact: bool = False, strict: bool = False) -> Turn[M]:
        """`prepare` without blocking the event loop."""
        return await off_loop(lambda: self.prepare(messages, compact=compact, strict=strict))

    def replay(self, messages: M) -> M:
        """A copy of the conversation with its earlier blocks put back. Records nothing."""
        replayed: M = self._handle.backend.turns.replay(self._handle, messages)
        return replayed


# What the faces need of a session beyond its public methods. None of it is exported.


class Status(NamedTuple):
    """A session's settings and totals at one moment, with times in microseconds."""

    key: int  # 0 where it is not stored. A session that is deleted and begun again has another.
    now: int
    zone: str
    sitting_gap: int
    max_files: int
    totals: Totals
    sittings: list[Span]  # The newest that were asked for, oldest first.
    used_at: int  # Its creation, or its last message, activity or stamp.


def status_of(session: Session, most_sittings: int = 0) -> Status:
    with session._handle.read() as (tx, state):
        spans = sittings.latest_spans(tx, state, most_sittings) if most_sittings else []
    now, totals = now_of(session), state.totals
    used_at = max(state.created_at, state.stamped_at or 0, totals.last_at or 0)
    return Status(state.key, now, state.zone, state.sitting_gap, state.max_files, totals, spans, used_at)


def note_activity(session: Session) -> int | None:
    """Count something that is no message towards the sittings, and give the gap before it."""
    with session._handle.write() as (tx, state):
        now = now_of(session)
        gap = state.totals.gap(now)
        stored_messages.add_activity(tx, state, state.totals.not_before_last(now))
    return gap


def now_of(session: Session) -> int:
    """The store's clock. It needs no database."""
    return session._handle.backend.now()


def reader_of(session: Session, name: str | None = MODEL) -> Reader:
    return Reader(session._handle, name)


def guard_records_of(session: Session) -> GuardRecords:
    return GuardRecords(session._handle)
