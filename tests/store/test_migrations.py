"""A store of an older format is brought to the current one: once, wholly, and on both databases."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import MetaData, Table, insert, inspect, select

from since._db import schema
from since._db.migrations import FORMAT
from tests.store.helpers import engine_for

RELEASED = Path(__file__).parents[1] / "compat" / "format-1.db"


def make_old(target):
    """Put the first release's store there. A server gets its tables by way of their declared types."""
    if not isinstance(target, str):
        shutil.copy(RELEASED, target)
        return
    with closing(sqlite3.connect(f"file:{RELEASED}?immutable=1", uri=True)) as old:
        statements = [sql for (sql,) in old.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")]
    source = engine_for(f"sqlite:///file:{RELEASED}?immutable=1&uri=true")
    with source.connect() as old, engine_for(target).begin() as new:
        for sql in statements:
            new.exec_driver_sql(sql.replace("BLOB", "BYTEA").replace("WITHOUT ROWID", ""))
        for name in inspect(old).get_table_names():
            if rows := old.execute(select(Table(name, MetaData(), autoload_with=old))).mappings().all():
                new.execute(insert(Table(name, MetaData(), autoload_with=new)), rows)


@pytest.fixture
def old(target):
    make_old(target)
    return target


def layout(target):
    with engine_for(target).connect() as connection:
        found = inspect(connection)
        return {
            table: (
                {(c["name"], str(c["type"]), c["nullable"], c["default"]) for c in found.get_columns(table)},
                found.get_pk_constraint(table)["constrained_columns"],
                {(index["name"], *index["column_names"]) for index in found.get_indexes(table)},
            )
            for table in found.get_table_names()
        }


def formats(target):
    with engine_for(target).connect() as connection:
        return sorted(connection.scalars(select(schema.meta.c.format)))


def test_a_migrated_store_has_the_layout_of_a_new_one(old, open_store):
    """Fails where the schema changed outside `added`."""
    before = layout(old)
    assert open_store().sessions()
    migrated = layout(old)
    assert formats(old) == list(range(1, FORMAT + 1))
    with engine_for(old).begin() as connection:
        for table in migrated:
            connection.exec_driver_sql(f"DROP TABLE {table}")
    assert open_store().sessions() == []
    assert layout(old) == migrated != before
    assert formats(old) == [FORMAT]
