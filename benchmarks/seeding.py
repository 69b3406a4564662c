"""Large stores, written in bulk: a million real turns would take half an hour."""

import sqlite3
from contextlib import closing
from pathlib import Path

from since import Store
from since._text import NO_REPLY, reply_digest, text_digest

REPLY = "Here is a reply of about the usual length, as short replies go."


def words(number: int) -> str:
    """Every tenth message is the same, as "yes" is, so that look-alikes pile up."""
    return "yes" if number % 10 == 0 else f"Message {number}, which asks about something or other."


def seed(path: Path, *, messages: int, other_sessions: int = 0) -> None:
    """Give the session "bench" so many past messages with their turns, and add sessions of one exchange."""
    with Store(path) as store:
        session = store.session("bench", timezone="UTC")
        session.prepare(words(0)).finish(REPLY)
        block = session.block()
    with closing(sqlite3.connect(path)) as db, db:
        key, at = db.execute("SELECT key, last_at FROM since_sessions").fetchone()
        pairs = messages // 2
        _add_exchanges(db, [(key, number) for number in range(1, pairs)], at, block)
        db.execute(
            "UPDATE since_sessions SET message_count = ?1, last_message = ?1, last_turn = ?2",
            (messages, pairs),
        )
        db.execute("UPDATE since_sittings SET message_count = ?", (messages,))
        template = db.execute("SELECT * FROM since_sessions").fetchone()
        names = [f"other/{number}" for number in range(other_sessions)]
        keys = [int.from_bytes(text_digest(name)[:7]) for name in names]
        db.executemany(
            f"INSERT INTO since_sessions VALUES ({', '.join('?' * len(template))})",
            ((text_digest(n), n.encode(), k, *template[3:]) for n, k in zip(names, keys, strict=True)),
        )
        db.executemany("INSERT INTO since_sittings VALUES (?, ?, ?, 2)", ((each, at, at) for each in keys))
        _add_exchanges(db, [(each, 0) for each in sorted(keys)], at, block)


def _add_exchanges(db: sqlite3.Connection, exchanges: list[tuple[int, int]], at: int, block: str) -> None:
    reply = reply_digest(REPLY)
    db.executemany(
        "INSERT INTO since_messages (session, id, at, role, digest, text, turn) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (
            (key, 2 * number + offset, at, role, text_digest(text), text.encode(), number + 1)
            for key, number in exchanges
            for offset, role, text in ((1, "user", words(number)), (2, "assistant", REPLY))
        ),
    )
    db.executemany(
        "INSERT INTO since_turns (session, id, parent, digest, request, preceding, reply, block, form, at, "
        "prefilled) VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'string', ?, 0)",
        (
            (
                *(key, number + 1, number or None, text_digest(words(number)), text_digest(str(number))),
                *(reply if number else NO_REPLY, reply, block.encode(), at),
            )
            for key, number in exchanges
        ),
    )
