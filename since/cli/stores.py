"""Opening what the options name. A mistyped name is an error, never an empty result."""

from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import TYPE_CHECKING

import since
from since import SinceError, StoreError
from since._db import overview
from since._db.targets import parse_target

if TYPE_CHECKING:
    from since import Session, Store

_MOST_COMPARED = 1000
_MOST_SUGGESTED = 3


def existing(db: str | None) -> "Store":
    """The store, which this does not create."""
    target = parse_target(db)
    if overview.format_of(target) is None:
        raise StoreError(
            f"There is no store at {target.label}. Check --db and $SINCE_DB; "
            "`since stamp` or `since chat` starts a new one."
        )
    return since.Store(db)


def existing_or_unused(db: str | None) -> "Store":
    """Like `existing`, but a default store that nothing has used yet reads as an empty one."""
    if db is None and overview.format_of(parse_target(None)) is None:
        return since.Store(":memory:")
    return existing(db)


@contextmanager
def session(db: str | None, session_id: str) -> Iterator["Session"]:
    with existing(db) as store:
        yield known(store, session_id)


def known(store: "Store", session_id: str) -> "Session":
    found = store.session(session_id)
    with found._handle.read() as (_, state):
        if state.key:
            return found
    recent = [each.id for each in store.sessions(limit=_MOST_COMPARED)]
    if close := get_close_matches(session_id, recent, n=1):
        hint = f"Did you mean {close[0]!r}?"
    elif recent:
        hint = f"Name one with --session, such as {', '.join(map(repr, recent[:_MOST_SUGGESTED]))}."
    else:
        hint = "It has none yet; check --db."
    raise SinceError(f"There is no session {session_id!r} in {label(store)}. {hint}")


def label(store: "Store") -> str:
    """Its path, or its URL without the password."""
    return store._backend.database.target.label
