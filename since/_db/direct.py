"""Statements that SQLAlchemy compiles once, and the SQLite driver then runs by itself.

For the few rows of a turn, SQLAlchemy's work around a statement costs more than SQLite's in it.
"""

import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import Delete, Insert, Select, Update
from sqlalchemy.dialects import sqlite
from sqlalchemy.sql.compiler import SQLCompiler

Statement = Select[*tuple[Any, ...]] | Insert | Update | Delete
Rows = Sequence[Sequence[Any]]
_Conversions = list[tuple[int, Callable[[Any], Any]]]


def run(driver: sqlite3.Connection, statement: Statement, rows: Sequence[Mapping[str, Any]]) -> Rows:
    plan = _plan(statement, tuple(rows[0]))
    if len(rows) > 1:
        driver.executemany(plan.sql, map(plan.arguments, rows))
        return ()
    found = driver.execute(plan.sql, plan.arguments(rows[0])).fetchall()
    return [_converted(list(row), plan.outgoing) for row in found] if plan.outgoing else found


class _Plan:
    def __init__(self, statement: Statement, given: tuple[str, ...]) -> None:
        dialect = sqlite.dialect()
        compiled = statement.compile(dialect=dialect, column_keys=list(given))
        assert isinstance(compiled, SQLCompiler) and not compiled.post_compile_params
        self.sql = str(compiled)
        self._names = compiled.positiontup or []
        binds = {name: compiled.binds[name] for name in self._names}
        self._constants = {name: bind.value for name, bind in binds.items() if not bind.required}
        self._incoming = _wanted(
            binds[name].type.dialect_impl(dialect).bind_processor(dialect) for name in self._names
        )
        self.outgoing = _wanted(
            column.type.dialect_impl(dialect).result_processor(dialect, None)
            for column in statement.exported_columns
        )

    def arguments(self, row: Mapping[str, Any]) -> list[Any]:
        if self._constants:
            row = {**self._constants, **row}
        return _converted([row[name] for name in self._names], self._incoming)


_plan = lru_cache(maxsize=128)(_Plan)


def _wanted(conversions: Iterable[Callable[[Any], Any] | None]) -> _Conversions:
    return [(place, convert) for place, convert in enumerate(conversions) if convert is not None]


def _converted(values: list[Any], conversions: _Conversions) -> list[Any]:
    for place, convert in conversions:
        values[place] = convert(values[place])
    return values
