"""One look and one drawing of `%since`, for a long conversation and a short one.

Run with: python -m benchmarks.view_cost
"""

import sqlite3
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import compare, machine, report, timed
from benchmarks.seeding import seed
from since import Store
from since._time import HOUR
from since_jupyter._view import page
from tests.widget.fakes import FakeNotebook

PER_SITTING = 20


def spread(path: Path) -> None:
    """Move the seeded messages into sittings an hour apart."""
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(
            "UPDATE since_messages SET at = at - (SELECT (last_message - id) / ? * ? FROM since_sessions)",
            (PER_SITTING, HOUR),
        )
    with Store(path) as store:
        store.session("bench", sitting_gap=600)  # A new gap makes the store count the sittings again.


def draw(notebook: FakeNotebook) -> None:
    scene = notebook.look()
    assert not scene.problems, scene.problems
    page.snapshot(scene)


def main() -> None:
    print(machine())
    with TemporaryDirectory() as folder, ExitStack() as stores:
        arms = {}
        for messages in (200, 100_000):
            path = Path(folder) / f"{messages}.db"
            seed(path, messages=messages)
            spread(path)
            store = stores.enter_context(Store(path))
            session = store.session("bench")
            name = f"{messages:,} messages in {len(session.timeline().sittings):,} sittings"
            arms[name] = timed(partial(draw, FakeNotebook(store, session)), 5)
        (short, baseline), (long, ours) = compare(arms).items()
    report(f"%since at {long}", ours, short, baseline)


if __name__ == "__main__":
    main()
