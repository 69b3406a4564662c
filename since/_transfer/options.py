"""What the caller of an import chooses, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from since._backend import session_name
from since._errors import UsageError
from since._time import zone_name

Progress = Callable[[str, int, int | None], None]
"""Given the step's name, how far it is, and where it ends if that is known."""


class Options(NamedTuple):
    session: str | None = None
    zone: str | None = None
    date_order: str | None = None
    encoding: str | None = None

    @classmethod
    def checked(
        cls, session: str | None, timezone: str | None, date_order: str | None, encoding: str | None
    ) -> "Options":
        if encoding is not None:
            try:
                "a".encode(encoding)
            except (LookupError, ValueError):
                raise UsageError(f"Unknown encoding {encoding!r}. Name one such as cp1251.") from None
        return cls(
            None if session is None else session_name(session),
            None if timezone is None else zone_name(timezone),
            date_order,
            encoding,
        )


@dataclass
class Imported:
    sessions: int = 0
    added: int = 0
    known: int = 0  # Messages that the store held, or that the file repeats.
    skipped: int = 0  # Rows that are no part of the conversation.
