"""Giving up on a PostgreSQL server that holds a connection open and says nothing.

Its kernel still acknowledges every packet, so no TCP setting notices, and it enforces no
timeout of its own. Only the client can stop waiting.
"""

import time
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from sqlalchemy import Engine, event

T = TypeVar("T")


class _Connection(psycopg.Connection[Any]):
    longest_silence: float
    unhurried = False

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        return super().wait(gen if self.unhurried else self._bounded(gen), *arguments, **options)

    def _bounded(self, operation: PQGen[T]) -> PQGen[T]:
        """psycopg resumes an operation several times a second, with whether its socket is ready."""
        try:
            wanted, heard = next(operation), time.monotonic()
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif time.monotonic() - heard > self.longest_silence:
                    self.pgconn.finish()
                    raise psycopg.OperationalError(f"no answer for {self.longest_silence:g} seconds")
                wanted = operation.send(ready)
        except StopIteration as finished:
            result: T = finished.value
            return result


def limit(engine: Engine, seconds: float) -> None:
    @event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, arguments: Any, options: Any) -> _Connection:
        connection = _Connection.connect(*arguments, **options)
        connection.longest_silence = seconds
        return connection

    @event.listens_for(engine, "checkin")
    def hurry_again(connection: _Connection | None, _record: object) -> None:
        if connection is not None:
            connection.unhurried = False
