"""How a file is refused."""

import reprlib

from since._errors import SinceError

LONGEST_ROW = 32_000_000
"""In characters."""

DEEPEST = 64

_brief = reprlib.Repr()
_brief.maxstring = 70
_brief.maxlevel = 2


class BadValue(Exception):
    """A cause and a remedy, from code that does not know the line."""


class BadFile(SinceError):
    """Raised while a file is checked, so before anything is stored."""

    def __init__(self, line: int, problem: object, item: int = 0) -> None:
        place = f"Line {line}, item {item}" if item else f"Line {line}"
        super().__init__(f"{place}: {problem} Nothing was imported.")


def shown(value: object) -> str:
    return _brief.repr(value)


def too_long(line: int) -> BadFile:
    return BadFile(line, f"the row is longer than {LONGEST_ROW:,} characters. Shorten or remove it.")
