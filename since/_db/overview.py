"""Looking at a store from outside: whether it is one, and which sessions it holds."""

import shlex
import sys
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import ColumnElement, distinct, func, select

from since._db import failures, migrations, pysince
from since._db.schema import files, sessions
from since._db.sessions import USED_AT
from since._db.targets import WAIT_SECONDS, Target, missing, ready_file
from since._db.transaction import Transaction
from since._errors import StoreError
from since._text import text_digest

_c = sessions.c


class Summary(NamedTuple):
    """A session at a glance. `used_at` is the time that pruning goes by."""

    name: str
    zone: str
    used_at: int
    messages: int
    sittings: int
    files: int


def format_of(target: Target) -> int | None:
    """The store's format, or None where there is no store.

    `Database` adds our tables to any database that it opens. This leaves a stranger's as it is,
    and refuses pysince's: a takeover happens only once, so a look must not start it.
    """
    try:
        if target.path is not None:
            if missing(target.path):
                return None
            ready_file(target.path)
        engine = _never_creating(target).engine()
        try:
            with engine.connect() as connection:
                tx = Transaction(connection, time.monotonic() + WAIT_SECONDS)
                found = migrations.stored_format(tx, target.label)
                if found is None:
                    _refuse_pysince(tx, target)
                return found
        finally:
            engine.dispose()
    except failures.DATABASE_ERRORS as error:
        raise failures.explain(error, target.label) from error


def _never_creating(target: Target) -> Target:
    """SQLite creates the file that a `file:` URI names, unless its mode forbids that."""
    url = target.url
    if target.sqlite and target.label.startswith("file:") and url.query.get("mode", "rwc") == "rwc":
        return replace(target, url=url.update_query_dict({"mode": "rw"}))
    return target


def _refuse_pysince(tx: Transaction, target: Target) -> None:
    if next(pysince.rows(tx), None) is not None:
        program = "import since, sys; since.Store(sys.argv[1]).sessions()"
        command = shlex.join([sys.executable, "-c", program, target.path or str(target.url)])
        raise StoreError(
            f"{target.label} is pysince's, and has not been taken over yet. That keeps its old table. "
            f"Stop the programs that use pysince, then run once: {command}"
        )


def summaries(tx: Transaction, which: ColumnElement[bool], limit: int | None = None) -> list[Summary]:
    """Most recently used first."""
    tx.take_time()
    tracked = select(func.count(distinct(files.c.real_path))).where(files.c.session == _c.key)
    query = (
        select(_c.name, _c.zone, USED_AT, _c.message_count, _c.sitting_count, tracked.scalar_subquery())
        .where(which)
        .order_by(USED_AT.desc(), _c.name)
        .limit(limit)
    )
    return [Summary(*row) for row in tx.run(query)]


def session_count(tx: Transaction) -> int:
    return tx.run(select(func.count()).select_from(sessions)).scalar() or 0


def among(names: Iterable[str]) -> ColumnElement[bool]:
    return _c.name_digest.in_([text_digest(name) for name in names])
