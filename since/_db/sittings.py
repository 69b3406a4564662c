"""Sittings, kept up to date one event at a time so that no turn reads the past."""

from collections.abc import Sequence
from functools import cached_property

from since._db.sessions import SessionState
from since._db.transaction import Transaction
from since._time import Span, Totals, merge_spans

_OWNED = "FROM since_sittings WHERE session = :session"
_SPANS = f"SELECT start_at, end_at, message_count {_OWNED}"
_EXTEND = """UPDATE since_sittings SET end_at = :at, message_count = message_count + :added
    WHERE session = :session AND start_at = :start"""
_AROUND = f"""SELECT * FROM ({_SPANS} AND start_at <= :first ORDER BY start_at DESC LIMIT 1) AS earlier
    UNION ALL {_SPANS} AND start_at > :first AND start_at <= :last
    UNION ALL SELECT * FROM ({_SPANS} AND start_at > :last ORDER BY start_at LIMIT 1) AS later
    ORDER BY 1"""
_EVENTS = """SELECT at, CASE WHEN role IS NULL THEN 0 ELSE 1 END FROM since_messages
    WHERE session = :session ORDER BY at"""


def spans(tx: Transaction, state: SessionState) -> list[Span]:
    if state.regrouped:
        return recount(tx, state)[0]
    return [Span(*row) for row in tx.rows(f"{_SPANS} ORDER BY start_at", session=state.key)]


def note_activity(tx: Transaction, state: SessionState, at: int, added: int) -> None:
    """Count an event at any time, past or present, that adds so many messages."""
    before = state.totals
    if before.last_at is not None and at < before.last_at:
        _insert(tx, state, _splice(tx, state, [Span(at, at, added)]))
        return
    state.totals = before.extended(at, state.sitting_gap, added)
    if state.totals.sittings == before.sittings:
        tx.run(_EXTEND, session=state.key, start=state.sitting_start, at=at, added=added)
    else:
        _insert(tx, state, [Span(at, at, added)])
        state.sitting_start = at


def note_all(tx: Transaction, events: Sequence[tuple[SessionState, Sequence[Span]]]) -> None:
    """Count many events, in any order, in many sessions."""
    rows = []
    for state, found in events:
        if found:
            rows += _rows(state, _splice(tx, state, sorted(found)))
    tx.insert("since_sittings", rows)


def recount(tx: Transaction, state: SessionState) -> tuple[list[Span], Totals]:
    """Sittings and totals worked out from every event, under the state's `sitting_gap`."""
    tx.take_time()
    events = (Span(at, at, added) for at, added in tx.stream(_EVENTS, session=state.key))
    found = list(merge_spans(events, state.sitting_gap))
    if not found:
        return [], Totals()
    count = sum(span.messages for span in found)
    return found, Totals(found[0].start, found[-1].end, _active(found), len(found), count)


def rebuild(tx: Transaction, state: SessionState) -> None:
    """Store a recount, as after `sitting_gap` changed."""
    found, state.totals = recount(tx, state)
    tx.run(f"DELETE {_OWNED}", session=state.key)
    if found:
        _insert(tx, state, found)
        state.sitting_start = found[-1].start


def _splice(tx: Transaction, state: SessionState, events: Sequence[Span]) -> list[Span]:
    """Remove the sittings around sorted events, update the totals, and give the sittings to store."""
    totals, first, last = state.totals, events[0].start, events[-1].start
    old: list[Span] = []
    if totals.sittings:
        old = [Span(*row) for row in tx.rows(_AROUND, session=state.key, first=first, last=last)]
        starts = [{"session": state.key, "start": span.start} for span in old]
        tx.run_many(f"DELETE {_OWNED} AND start_at = :start", starts)
    new = list(merge_spans(sorted([*old, *events]), state.sitting_gap))
    if not old or old[-1].start == state.sitting_start:
        state.sitting_start = new[-1].start
    state.totals = Totals(
        first if totals.first_at is None else min(first, totals.first_at),
        totals.not_before_last(last),
        totals.active + _active(new) - _active(old),
        totals.sittings + len(new) - len(old),
        totals.messages + sum(event.messages for event in events),
    )
    return new


def _active(found: Sequence[Span]) -> int:
    return sum(span.end - span.start for span in found)


def _insert(tx: Transaction, state: SessionState, found: Sequence[Span]) -> None:
    tx.insert("since_sittings", _rows(state, found))


def _rows(state: SessionState, found: Sequence[Span]) -> list[dict[str, int]]:
    return [{"session": state.key, "start_at": s, "end_at": e, "message_count": n} for s, e, n in found]


def latest_spans(tx: Transaction, state: SessionState, limit: int) -> list[Span]:
    """The newest sittings, oldest first."""
    if state.regrouped:
        return spans(tx, state)[-limit:]
    rows = tx.rows(f"{_SPANS} ORDER BY start_at DESC LIMIT :most", session=state.key, most=limit)
    return [Span(*row) for row in reversed(rows)]


class NumberedSittings:
    """A session's sittings as of `now`. After a long pause the current one is new, and still empty."""

    def __init__(self, tx: Transaction, state: SessionState, now: int) -> None:
        self._tx, self._state = tx, state
        self.current = state.totals.extended(now, state.sitting_gap, 0).sittings

    def nth(self, number: int) -> tuple[int, int] | None:
        """The start and the exclusive end, sought from whichever end of the session is nearer."""
        earlier, later = number - 1, self._state.totals.sittings - number
        if earlier < 0 or later < 0:
            return None
        if self._state.regrouped:
            span = self._regrouped[earlier]
            return span.start, span.end + 1
        query = f"{_SPANS} ORDER BY start_at {'ASC' if earlier < later else 'DESC'} LIMIT 1 OFFSET :skip"
        rows = self._tx.rows(query, session=self._state.key, skip=min(earlier, later))
        return (rows[0][0], rows[0][1] + 1) if rows else None

    @cached_property
    def _regrouped(self) -> list[Span]:
        return spans(self._tx, self._state)
