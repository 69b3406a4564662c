"""What is particular to psycopg, which only this module imports."""

import time
from typing import Any, Self, TypeVar

import psycopg
from psycopg.abc import PQGen
from sqlalchemy import Engine, event

T = TypeVar("T")


class BatchCursor(psycopg.ClientCursor[Any]):
    """Takes several statements at once, and has the last one's result. It prepares none, so poolers work."""

    def execute(self, *arguments: Any, **options: Any) -> Self:
        return super().execute(*arguments, **options).set_result(-1)


class _Connection(psycopg.Connection[Any]):
    """Gives up on a server that holds the connection open and says nothing.

    Its kernel still acknowledges every packet, so no TCP setting notices, and it enforces no
    timeout of its own. Only the client can stop waiting.
    """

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
