"""`since delete` and `since prune`."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from since import SinceError, Store
from since._block import MOST_NAMED, counted, duration_text
from since._db import overview, sessions
from since._db.overview import Summary
from since._time import duration
from since.cli import output, progress, stores
from since.cli.actions.sessions import tabulate

if TYPE_CHECKING:
    from sqlalchemy import ColumnElement

_BATCH = 100


@dataclass(frozen=True)
class Removal:
    yes: bool
    dry_run: bool
    as_json: bool

    def delete(self, db: str | None, ids: Sequence[str], prefix: str | None) -> None:
        with stores.existing(db) as store:
            if prefix is None:
                self._remove(store, overview.among([stores.known(store, name).id for name in ids]))
            else:
                self._remove(store, sessions.starts_with(prefix))

    def prune(self, db: str | None, older_than: timedelta) -> None:
        with stores.existing_or_unused(db) as store:
            cutoff = store._backend.now() - duration(older_than, "--older-than", zero=True)
            self._remove(store, sessions.idle_before(cutoff))

    def _remove(self, store: Store, which: "ColumnElement[bool]") -> None:
        with store._backend.database.read() as tx:
            found = overview.summaries(tx, which)
        names = [each.name for each in found]
        removed = 0
        if found and not self.dry_run:
            if not self.yes:
                _confirm(store, found)
            removed = _in_batches(store, names, which)
        if self.as_json:
            output.document({"matched": names, "deleted": removed})
        elif self.dry_run:
            tabulate(found, store._backend.now())
            output.remark(f"Would delete {counted(len(found), 'session')}.")
        else:
            output.remark(f"Deleted {counted(removed, 'session')}.")


def _confirm(store: Store, found: Sequence[Summary]) -> None:
    what = f"{counted(len(found), 'session')} from {stores.label(store)}"
    if sys.stdin is None or not sys.stdin.isatty():
        raise SinceError(f"This would delete {what}, and there is no terminal to ask on. Pass --yes.")
    now = store._backend.now()
    for each in found[:MOST_NAMED]:
        output.remark(
            f"  {each.name} ({counted(each.messages, 'message')}, {counted(each.files, 'file')}, "
            f"idle for {duration_text(now - each.used_at)})"
        )
    if len(found) > MOST_NAMED:
        output.remark(f"  and {len(found) - MOST_NAMED} more, which --dry-run lists")
    output.remark(f"This deletes {what}, and cannot be undone.")
    if not click.confirm("Delete?", err=True):
        raise SinceError("Not confirmed, so nothing was deleted.")


def _in_batches(store: Store, names: Sequence[str], which: "ColumnElement[bool]") -> int:
    removed = 0
    with progress.bar("Deleting", len(names)) as advance:
        for start in range(0, len(names), _BATCH):
            batch = names[start : start + _BATCH]
            # Only what was confirmed, and of that nothing that came back to life meanwhile.
            removed += store._backend.remove(which & overview.among(batch))
            advance(len(batch))
    return removed
