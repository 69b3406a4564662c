"""Sittings, kept up to date one event at a time so that no turn reads the past."""

from collections.abc import Sequence
from functools import cached_property

from sqlalchemy import bindparam, case, delete, insert, select, update

from since._db.schema import messages, sittings
from since._db.sessions import SessionState
from since._db.transaction import Transaction
from since._time import Span, Totals, merge_spans

_c = sittings.c
_OWNED = _c.session == bindparam("owner")
_SPANS = select(_c.start_at, _c.end_at, _c.message_count).where(_OWNED)
_ALL = _SPANS.order_by(_c.start_at)
_BEFORE = _SPANS.where(_c.start_at <= bindparam("at")).order_by(_c.start_at.desc()).limit(1)
_AFTER = _ALL.where(_c.start_at > bindparam("at")).limit(1)
_WITHIN = _ALL.where(_c.start_at > bindparam("at"), _c.start_at <= bindparam("last"))
_INSERT = insert(sittings)
_CLEAR = delete(sittings).where(_OWNED)
_REMOVE = _CLEAR.where(_c.start_at == bindparam("start"))
_EXTEND = (
    update(sittings)
    .where(_OWNED, _c.start_at == bindparam("start"))
    .values(end_at=bindparam("at"), message_count=_c.message_count + bindparam("added"))
)
_EVENTS = (
    select(messages.c.at, case((messages.c.role.is_(None), 0), else_=1))
    .where(messages.c.session == bindparam("owner"))
    .order_by(messages.c.at)
)


def spans(tx: Transaction, state: SessionState) -> list[Span]:
    if state.regrouped:
        return recount(tx, state)[0]
    return [Span(*row) for row in tx.run(_ALL, {"owner": state.key})]


def note_activity(tx: Transaction, state: SessionState, at: int, added: int) -> None:
    """Count an event at any time, past or present, that adds so many messages."""
    before = state.totals
    if before.last_at is not None and at < before.last_at:
        _insert(tx, state, _splice(tx, state, [Span(at, at, added)]))
        return
    state.totals = before.extended(at, state.sitting_gap, added)
    if state.totals.sittings == before.sittings:
        tx.run_fixed(_EXTEND, {"owner": state.key, "start": state.sitting_start, "at": at, "added": added})
    else:
        _insert(tx, state, [Span(at, at, added)])
        state.sitting_start = at


def note_all(tx: Transaction, events: Sequence[tuple[SessionState, Sequence[Span]]]) -> None:
    """Count many events, in any order, in many sessions."""
    rows = []
    for state, found in events:
        if found:
            rows += _rows(state, _splice(tx, state, sorted(found)))
    if rows:
        tx.run(_INSERT, rows)


def recount(tx: Transaction, state: SessionState) -> tuple[list[Span], Totals]:
    """Sittings and totals worked out from every event, under the state's `sitting_gap`."""
    tx.take_time()
    events = (Span(at, at, added) for at, added in tx.run(_EVENTS, {"owner": state.key}))
    found = list(merge_spans(events, state.sitting_gap))
    if not found:
        return [], Totals()
    count = sum(span.messages for span in found)
    return found, Totals(found[0].start, found[-1].end, _active(found), len(found), count)


def rebuild(tx: Transaction, state: SessionState) -> None:
    """Store a recount, as after `sitting_gap` changed."""
    found, state.totals = recount(tx, state)
    tx.run(_CLEAR, {"owner": state.key})
    if found:
        _insert(tx, state, found)
        state.sitting_start = found[-1].start


def _splice(tx: Transaction, state: SessionState, events: Sequence[Span]) -> list[Span]:
    """Remove the sittings around sorted events, update the totals, and give the sittings to store."""
    totals, first, last = state.totals, events[0].start, events[-1].start
    old: list[Span] = []
    if totals.sittings:
        old += (Span(*row) for row in tx.run(_BEFORE, {"owner": state.key, "at": first}))
        if first < last:
            old += (Span(*row) for row in tx.run(_WITHIN, {"owner": state.key, "at": first, "last": last}))
        old += (Span(*row) for row in tx.run(_AFTER, {"owner": state.key, "at": last}))
        tx.run(_REMOVE, [{"owner": state.key, "start": span.start} for span in old])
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
    tx.run_fixed(_INSERT, *_rows(state, found))


def _rows(state: SessionState, found: Sequence[Span]) -> list[dict[str, int]]:
    return [{"session": state.key, "start_at": s, "end_at": e, "message_count": n} for s, e, n in found]


_c = sittings.c
_NEWEST_FIRST = (
    select(_c.start_at, _c.end_at, _c.message_count)
    .where(_c.session == bindparam("owner"))
    .order_by(_c.start_at.desc())
)


def latest_spans(tx: Transaction, state: SessionState, limit: int) -> list[Span]:
    """The newest sittings, oldest first."""
    if state.regrouped:
        return spans(tx, state)[-limit:]
    rows = tx.run(_NEWEST_FIRST.limit(limit), {"owner": state.key}).all()
    return [Span(*row) for row in reversed(rows)]


_ONE = (
    select(_c.start_at, _c.end_at).where(_c.session == bindparam("owner")).limit(1).offset(bindparam("skip"))
)
_FROM_FIRST = _ONE.order_by(_c.start_at)
_FROM_LAST = _ONE.order_by(_c.start_at.desc())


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
        query = _FROM_FIRST if earlier < later else _FROM_LAST
        row = self._tx.run(query, {"owner": self._state.key, "skip": min(earlier, later)}).first()
        return None if row is None else (row.start_at, row.end_at + 1)

    @cached_property
    def _regrouped(self) -> list[Span]:
        return spans(self._tx, self._state)
