"""What recall costs as the session and the message grow. Run: python -m benchmarks.recall_cost"""

import sqlite3
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks.harness import compare, machine, report, timed
from benchmarks.seeding import REPLY, words
from since import Store, since_time
from since._recall import mentions
from since._time import DAY, SECOND, instant

NOW = datetime(2026, 6, 30, 12, tzinfo=UTC)
PER_DAY = 100
TIMELESS = {
    "plain": "Could you help me rewrite this function so that it handles an empty list, and explain why?",
    "with look-alikes": "May I ask why the last item fails the first time? I have 2 days left to fix it.",
}
LONG = {
    "prose": TIMELESS["plain"] + " ",
    "look-alikes": TIMELESS["with look-alikes"].replace("?", ",").replace(".", ", "),
    "dates": "on June 3rd, ",
    "a log": "2026-06-29 10:15:02 INFO the backup from last night finished\n",
}


def seed(path: Path, messages: int) -> None:
    """One sitting a day, up to yesterday."""
    days, noon = messages // PER_DAY, instant(NOW, "now")
    with Store(path, clock=lambda: NOW) as store:
        store.session("bench", timezone="UTC").record("user", words(0), at=NOW - timedelta(days=days + 1))
    with closing(sqlite3.connect(path)) as db, db:
        (key,) = db.execute("SELECT key FROM since_sessions").fetchone()
        starts = range(noon - days * DAY, noon, DAY)
        times = (start + n * SECOND for start in starts for n in range(PER_DAY))
        db.executemany(
            "INSERT INTO since_messages (session, id, at, role, text) VALUES (?, ?, ?, 'user', ?)",
            ((key, number, at, words(number).encode()) for number, at in enumerate(times, 2)),
        )
        length = (PER_DAY - 1) * SECOND
        rows = ((key, start, start + length, PER_DAY) for start in starts)
        db.executemany("INSERT INTO since_sittings VALUES (?, ?, ?, ?)", rows)
        db.execute(
            "UPDATE since_sessions SET message_count = ?1, last_message = ?1, sitting_count = ?2, "
            "sitting_start = ?3, last_at = ?4",
            (messages + 1, days + 1, starts[-1], starts[-1] + length),
        )


def against_session_size(folder: Path) -> None:
    sessions = {}
    for size in (1000, 1_000_000):
        seed(path := folder / f"size{size}.db", size)
        sessions[str(size)] = Store(path, clock=lambda: NOW).session("bench")
    for text in ("What did we say three days ago?", "What did we say three sessions ago?"):
        assert all(len(session.recall(text)) == PER_DAY for session in sessions.values())
        times = compare({size: timed(partial(each.recall, text), 20) for size, each in sessions.items()})
        report(f"{text!r}, 1,000,000 stored", times["1000000"], "1,000 stored", times["1000"])


def naming_no_time(folder: Path) -> None:
    store, numbers = Store(folder / "turns.db"), count()
    for kind, text in TIMELESS.items():
        assert not mentions(text)
        arms = {"parse": timed(partial(mentions, text), 50)}
        for recall in (True, False):
            chat = since_time(store=store, session_id=f"{kind}/{recall}", recall=recall)(
                lambda messages: REPLY
            )
            arms[str(recall)] = timed(
                lambda chat=chat, text=text: chat([{"role": "user", "content": f"{text} #{next(numbers)}"}]),
                30,
            )
        times = compare(arms)
        report(f"turn naming no time, {kind}", times["True"], "recall=False", times["False"])
        print(f"  of which parsing: {times['parse'] * 1000:.3f} ms")


def long_messages(folder: Path) -> None:
    store, numbers = Store(folder / "long.db", clock=lambda: NOW), count()
    for kind, text in LONG.items():
        message = text * (10**6 // len(text))
        arms = {"parse": timed(partial(mentions, message, bounded=True), 3)}
        for recall in (True, False):
            chat = since_time(store=store, session_id=f"{kind}/{recall}", recall=recall)(
                lambda messages: REPLY
            )
            arms[str(recall)] = timed(lambda chat=chat, message=message: chat(f"{next(numbers)} {message}"))
        times = compare(arms, rounds=5)
        report(f"turn with 1 MB of {kind}", times["True"], "recall=False", times["False"])
        print(f"  of which parsing: {times['parse'] * 1000:.1f} ms")


def main() -> None:
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        naming_no_time(Path(folder))
        against_session_size(Path(folder))
        long_messages(Path(folder))


if __name__ == "__main__":
    main()
