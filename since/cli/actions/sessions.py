"""`since sessions`."""

from collections.abc import Sequence

from since._block import duration_text
from since._db import overview, sessions
from since._db.overview import Summary
from since._time import to_datetime
from since.cli import output, stores


def show(db: str | None, prefix: str, limit: int | None, as_json: bool) -> None:
    with stores.existing_or_unused(db) as store, store._backend.database.read() as tx:
        found = overview.summaries(tx, sessions.starts_with(prefix), limit)
    if as_json:
        output.document([_described(each) for each in found])
    elif found:
        tabulate(found, store._backend.now())
    elif prefix:
        output.remark(f"No session's id starts with {prefix!r}.")
    else:
        output.remark("No sessions yet. `since stamp` or `since chat` starts one.")


def tabulate(found: Sequence[Summary], now: int) -> None:
    output.table(
        ("SESSION", "IDLE", "MESSAGES", "SITTINGS", "FILES", "ZONE"),
        [(s.name, duration_text(now - s.used_at), s.messages, s.sittings, s.files, s.zone) for s in found],
    )


def _described(summary: Summary) -> dict[str, object]:
    return {
        "id": summary.name,
        "used_at": to_datetime(summary.used_at),
        "message_count": summary.messages,
        "sitting_count": summary.sittings,
        "file_count": summary.files,
        "timezone": summary.zone,
    }
