"""One transaction, as the query modules see it."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from sqlalchemy import Connection, CursorResult, Executable

from since._db import direct
from since._db.failures import DATABASE_ERRORS, is_busy

T = TypeVar("T")
Parameters = Mapping[str, Any] | Sequence[Mapping[str, Any]]


class Transaction:
    def __init__(self, connection: Connection, deadline: float, *, own_sqlite: bool = False) -> None:
        self.connection = connection
        self._own_sqlite = own_sqlite
        self.sqlite = connection.dialect.name == "sqlite"
        self._deadline = deadline
        self._on_commit: list[Callable[[], None]] = []

    def run(
        self, statement: Executable, parameters: Parameters | None = None
    ) -> CursorResult[*tuple[Any, ...]]:
        return self.patiently(self.connection.execute, statement, parameters)

    def run_fixed(self, statement: direct.Statement, *rows: Mapping[str, Any]) -> direct.Rows:
        """A quicker `run`, once for each row, for a statement that is a constant with no expanding list.

        On a borrowed engine it is plain `run`, so that its owner's logging and events see everything.
        """
        if not rows:
            return ()
        if self._own_sqlite:
            return self.patiently(direct.run, self.driver, statement, rows)
        result = self.run(statement, rows)
        return result.all() if result.returns_rows else ()

    def take_time(self) -> None:
        """Let a server be silent for as long as it needs, since this work grows with the store."""
        if hasattr(self.driver, "unhurried"):
            self.driver.unhurried = True

    def patiently(self, action: Callable[..., T], *arguments: Any) -> T:
        """Repeat an action while SQLite is busy, until the deadline."""
        while True:
            try:
                return action(*arguments)
            except DATABASE_ERRORS as error:
                if not is_busy(error) or time.monotonic() >= self._deadline:
                    raise
                time.sleep(0.001)

    def on_commit(self, action: Callable[[], None]) -> None:
        """Caches learn of a change only once it is stored."""
        self._on_commit.append(action)

    def commit(self) -> None:
        if self.sqlite:  # Outside WAL mode a commit can be busy, and only the driver can repeat it.
            self.patiently(self.driver.commit)
        self.connection.commit()
        for action in self._on_commit:
            action()

    @property
    def driver(self) -> Any:
        return self.connection.connection.dbapi_connection
