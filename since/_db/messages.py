"""Messages, and the activity between them that keeps a sitting going."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Row, Table, and_, bindparam, delete, func, insert, or_, select, update

from since._db import sittings
from since._db.schema import AnyText, messages, turns
from since._db.sessions import SessionState
from since._db.transaction import Transaction
from since._text import reply_digest, text_digest, to_bytes
from since._time import Message, Span, to_datetime

USER = "user"
ASSISTANT = "assistant"

_c = messages.c
_OWNED = _c.session == bindparam("owner")
_INSERT = insert(messages)
_SHOWN = select(_c.id, _c.role, _c.text, _c.at).where(_OWNED)
_SAME = _SHOWN.where(_c.digest == bindparam("digest"), _c.at == bindparam("at"), _c.role == bindparam("role"))
_TAKE = delete(messages).where(_OWNED, _c.id == bindparam("slot")).returning(_c.at)
_SAID_BEFORE = (
    select(_c.id)
    .where(_OWNED, _c.digest == bindparam("digest"), _c.at <= bindparam("at"), _c.role == bindparam("role"))
    .where(or_(_c.turn.is_(None), _c.turn < bindparam("turn")))
    .limit(1)
)
_MOVE = update(messages).where(_OWNED, _c.id == bindparam("message"), _c.role == USER)
_TIME = select(_c.at).where(_OWNED, _c.id == bindparam("message"))
_COUNT_FROM = select(func.count()).where(
    _OWNED,
    _c.role.is_not(None),
    _c.at >= bindparam("at"),
    or_(_c.at > bindparam("at"), _c.id >= bindparam("message")),
)
_ITS_TURN = and_(turns.c.session == _c.session, turns.c.id == _c.turn, _c.role == USER)
_NEWEST = (
    select(_c.id, _c.role, _c.text, _c.turn, turns.c.block, turns.c.form)
    .outerjoin_from(messages, turns, _ITS_TURN)
    .where(_OWNED, _c.role.is_not(None))
    .order_by(_c.at.desc(), _c.id.desc())
    .limit(bindparam("most"))
)
_EARLIER = _NEWEST.where(_c.at <= bindparam("at"), or_(_c.at < bindparam("at"), _c.id < bindparam("message")))


class Earlier(NamedTuple):
    """A stored message and, for a human turn, how it was sent."""

    id: int
    role: str
    text: str | None
    turn: int | None
    block: str | None
    form: str | None


class Said(NamedTuple):
    """A message as it is stored."""

    role: str
    digest: bytes | None
    text: str | None

    @classmethod
    def of(cls, role: str, text: str | None, keep_text: bool) -> "Said":
        if text is None:
            return cls(role, None, None)
        return cls(
            role, text_digest(text) if role == USER else reply_digest(text), text if keep_text else None
        )


def reserve_id(state: SessionState) -> int:
    state.last_message += 1
    return state.last_message


def add(
    tx: Transaction,
    state: SessionState,
    said: Said,
    at: int,
    *,
    turn: int | None = None,
    slot: int | None = None,
) -> int:
    """Store a message and give its id. One that fills a reserved `slot` replaces what is there."""
    if slot is not None:
        for (replaced_at,) in tx.run_fixed(_TAKE, {"owner": state.key, "slot": slot}):
            _insert(tx, state, reserve_id(state), None, replaced_at, None)
            sittings.note_activity(tx, state, replaced_at, -1)
    number = reserve_id(state) if slot is None else slot
    _insert(tx, state, number, said, at, turn)
    sittings.note_activity(tx, state, at, 1)
    return number


def add_activity(tx: Transaction, state: SessionState, at: int) -> None:
    """Store the time of something that is not counted as a message."""
    if at != state.totals.last_at:
        _insert(tx, state, reserve_id(state), None, at, None)
        sittings.note_activity(tx, state, at, 0)


def find(tx: Transaction, state: SessionState, said: Said, at: int) -> Message | None:
    row = tx.run(_SAME, {"owner": state.key, "digest": said.digest, "at": at, "role": said.role}).first()
    return None if row is None else _message(row)


def said_before(tx: Transaction, state: SessionState, role: str, digest: bytes, at: int, turn: int) -> bool:
    """Whether such a message was sent before a turn, or backfilled to a time before it."""
    wanted = {"owner": state.key, "role": role, "digest": digest, "at": at, "turn": turn}
    return tx.run(_SAID_BEFORE, wanted).first() is not None


def between(
    tx: Transaction, state: SessionState, start: int | None, end: int | None, limit: int | None
) -> list[Message]:
    """Oldest first; `limit` keeps the newest."""
    query = _SHOWN.where(_c.role.is_not(None)).order_by(_c.at.desc(), _c.id.desc()).limit(limit)
    if start is not None:
        query = query.where(_c.at >= start)
    if end is not None:
        query = query.where(_c.at < end)
    return [_message(row) for row in reversed(tx.run(query, {"owner": state.key}).all())]


def move_to_turn(tx: Transaction, state: SessionState, message: int, turn: int) -> None:
    """A message that is tried again belongs to the newest attempt, whose block the reply follows."""
    tx.run(_MOVE, {"owner": state.key, "message": message, "turn": turn})


def count_before(tx: Transaction, state: SessionState, message: int | None) -> tuple[int, int | None]:
    """How many messages precede one, and its time. With no such message, how many there are."""
    wanted = {"owner": state.key, "message": message}
    if message is None or (at := tx.run(_TIME, wanted).scalar()) is None:
        return state.totals.messages, None
    return state.totals.messages - tx.run(_COUNT_FROM, {**wanted, "at": at}).scalar_one(), at


def earlier(tx: Transaction, state: SessionState, before: tuple[int, int] | None, most: int) -> list[Earlier]:
    """The last messages before a time and id, oldest first."""
    at, message = before or (None, None)
    wanted = {"owner": state.key, "most": most, "at": at, "message": message}
    return [Earlier(*row) for row in reversed(tx.run_fixed(_EARLIER if before else _NEWEST, wanted))]


def _message(row: Row[*tuple[Any, ...]]) -> Message:
    return Message(row.id, row.role, row.text, to_datetime(row.at))


def _insert(
    tx: Transaction, state: SessionState, number: int, said: Said | None, at: int, turn: int | None
) -> None:
    role, digest, text = said or (None, None, None)
    row = {"session": state.key, "id": number, "at": at, "role": role, "digest": digest, "text": text}
    tx.run_fixed(_INSERT, {**row, "turn": turn})


T = TypeVar("T")
Timed = tuple[int, Said]

# Small enough that a live chat waits only a moment for the write lock.
MOST_ROWS = 2000
_MOST_BYTES = 4_000_000

_c_bulk = messages.c
_AT_TIMES = select(_c_bulk.at, _c_bulk.role, _c_bulk.digest).where(
    _c_bulk.session == bindparam("owner"), _c_bulk.at.in_(bindparam("times", expanding=True))
)


def batches(rows: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    batch: list[T] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += size_of(row)
        if len(batch) >= MOST_ROWS or size >= _MOST_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def insert_rows(tx: Transaction, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    """Insert rows that have the same columns. Converting by column is quicker than `run_fixed`'s by row."""
    if not tx.sqlite:
        tx.run(insert(table), rows)
        return
    names = list(rows[0])
    columns = [[row[name] for row in rows] for name in names]
    for place, name in enumerate(names):
        if isinstance(table.c[name].type, AnyText):
            columns[place] = [None if text is None else to_bytes(text) for text in columns[place]]
    listed = ", ".join(f'"{name}"' for name in names)
    statement = f"INSERT INTO {table.name} ({listed}) VALUES ({', '.join('?' * len(names))})"
    tx.connection.exec_driver_sql(statement, list(zip(*columns, strict=True)))


def unknown(tx: Transaction, state: SessionState, offered: Sequence[Timed]) -> list[Timed]:
    """Each message once, unless the session has it: the same role and words at the same time."""
    new = {(at, said.role, said.digest): (at, said) for at, said in offered}
    last = state.totals.last_at
    if last is not None and (times := {at for at, _ in offered if at <= last}):
        for at, role, digest in tx.run(_AT_TIMES, {"owner": state.key, "times": list(times)}):
            new.pop((at, role, digest), None)
    return list(new.values())


def add_messages(tx: Transaction, new: Sequence[tuple[SessionState, Sequence[Timed]]]) -> None:
    """Store messages of any times in locked sessions, whose states the caller then saves."""
    rows = [
        {
            "session": state.key,
            "id": reserve_id(state),
            "at": at,
            "role": role,
            "digest": digest,
            "text": text,
        }
        for state, timed in new
        for at, (role, digest, text) in timed
    ]
    if rows:
        insert_rows(tx, messages, rows)
        sittings.note_all(tx, [(state, [Span(at, at, 1) for at, _ in timed]) for state, timed in new])
