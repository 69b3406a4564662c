"""From a file's bytes to rows, however it was saved, and how a file is refused."""

import codecs
import csv
import json
import re
import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from io import IncrementalNewlineDecoder
from itertools import chain, islice
from typing import Any, NamedTuple

from since._db.messages import ASSISTANT, USER
from since._errors import SinceError, warn
from since._text import decode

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


# Where a log has several of these, the earliest wins.
_NAMES = {
    "session": "sessionid session conversationid conversation threadid thread chatid chat",
    "role": "role speaker sender author from type",
    "text": "text content message body msg parts value",
    "time": "timestamp createdat datetime sentat createtime created at ts time date",
    "zone": "timezone tz",
}
_ROLES: dict[str, str | None] = {
    **dict.fromkeys(("user", "human", "customer"), USER),
    **dict.fromkeys(("assistant", "ai", "bot", "chatbot", "model", "gpt", "agent"), ASSISTANT),
    **dict.fromkeys(("system", "developer", "tool", "function")),
}
_NOISE = re.compile(r"[\W_]+")


class Places(NamedTuple):
    """Where in a row each field is."""

    session: int | None
    role: int | None
    text: int | None
    time: int | None
    other_half: int | None  # Of the time, where the day and the hour are kept apart.
    zone: int | None

    def lacking(self) -> list[str]:
        return [field for field in ("role", "text", "time") if getattr(self, field) is None]


@lru_cache(maxsize=16)
def places_of(names: tuple[str, ...]) -> Places:
    plain = [_NOISE.sub("", name).lower() for name in names]
    found: list[int | None] = []
    for usual in _NAMES.values():
        name = next((name for name in usual.split() if name in plain), None)
        if name is not None and plain.count(name) > 1:
            raise BadValue(f"two fields are named {name!r}, and either could be meant. Rename one.")
        found.append(None if name is None else plain.index(name))
    session, role, text, time, zone = found
    halves = (place for place, name in enumerate(plain) if name in ("date", "time") and place != time)
    return Places(session, role, text, time, next(halves, None), zone)


def other_text(names: Sequence[str], values: Sequence[object]) -> object:
    """The text of a row whose first such field is empty, as when two logs were merged."""
    named = {_NOISE.sub("", name).lower(): value for name, value in zip(names, values, strict=False)}
    return next(filter(None, map(named.get, ("text", "content", "message", "body"))), None)


def lacks(field: str, names: Sequence[str]) -> BadValue:
    return BadValue(f"there is no {field} among {shown(list(names))}. Name that field {field!r}.")


def role_of(value: object) -> str | None:
    """None for a row that is no part of the conversation."""
    if isinstance(value, dict):
        value = value.get("role")
    if isinstance(value, str) and (name := value.strip().lower()) in _ROLES:
        return _ROLES[name]
    raise BadValue(f"the role {shown(value)} is unknown. Use user, assistant, system or tool.")


_MOST_TITLE_LINES = 50
_LONGEST_HEADER = 20_000
_JSON = re.compile(r"\s*(\{|\[\s*([\[\]{\"]|$))")
_PIECE_OF_JSON = re.compile(r'\}|"\s*:')


class Row(NamedTuple):
    line: int
    item: int  # Its place among several on that line, else 0.
    names: tuple[str, ...]
    values: Sequence[Any]


def rows(chunks: Iterator[str]) -> Iterator[Row]:
    head = next((chunk for chunk in chunks if chunk), "")
    start, nearest = 0, None
    damaged = None  # A first row that lost its start must not pass for a title.
    filled = ((number, line) for number, line in _numbered(head) if line.strip())
    for number, line in islice(filled, _MOST_TITLE_LINES):
        start = head.index(line, start)
        if _JSON.match(line):
            if damaged:
                raise BadFile(damaged, "this is not valid JSON. Mend or remove it.")
            return _from_json(chain([head[start:]], chunks), number)
        start += len(line) + 1
        try:
            header = _as_header(line[:_LONGEST_HEADER])
        except BadValue as problem:
            raise BadFile(number, problem) from None
        if not header.lacking():
            found = _csv_rows(_lines(chain([head[start:]], chunks)), header, number + 1)
            return (Row(at, 0, header.names, cells) for at, cells in found)
        if nearest is None and len(header.lacking()) == 1:
            nearest = BadFile(number, lacks(header.lacking()[0], header.names))
        if damaged is None and _PIECE_OF_JSON.search(line):
            damaged = number
    raise nearest or BadFile(
        1,
        f"{'this is neither JSON nor CSV with a header' if head.strip() else 'the file is empty'}. "
        "Give an export, or a log with the fields session, role, text and time.",
    )


def _numbered(head: str) -> Iterator[tuple[int, str]]:
    return enumerate(head.split("\n"), 1)


def _from_json(chunks: Iterator[str], first: int) -> Iterator[Row]:
    for line, item, value in _json_values(chunks, first):
        if not isinstance(value, dict):
            raise BadFile(line, f"{shown(value)} is not a JSON object. Mend or remove it.", item)
        if value:
            yield Row(line, item, tuple(value), tuple(value.values()))


CHUNK = 1 << 18

_PACKED = (b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"SQLite format 3")
# Western text has an accent here and there. Other scripts have whole words above ASCII.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}")
_UTF8_LETTER = re.compile(rb"[\xc2-\xc5][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}")


def text_chunks(read: Callable[[], bytes], encoding: str | None) -> Iterator[str]:
    """`read` gives up to CHUNK bytes, and fewer only at the end."""
    data = read()
    encoding = encoding or _evident_encoding(data)
    decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
    newlines = IncrementalNewlineDecoder(None, translate=True)
    line, first, guessed = 1, True, False
    while True:
        following = read() if data else b""
        if encoding is None and not data.isascii():
            guessed = not _is_utf8(data + following[:3], final=not following)
            encoding = "cp1252" if guessed else "utf-8"
            decoder = codecs.getincrementaldecoder(encoding)()
        if guessed and (odd := _NOT_WESTERN.search(data) or _UTF8_LETTER.search(data)):
            raise _undecodable(line + data.count(b"\n", 0, odd.start()), "UTF-8 or Windows-1252")
        try:
            text = newlines.decode(decoder.decode(data, not following), not following)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object.count(b"\n", 0, error.start)
            raise _undecodable(line, encoding or "UTF-8") from None
        yield text.lstrip("\ufeff") if first else text
        if not following:
            break
        line, first, data = line + text.count("\n"), False, following
    if guessed:
        warn("The file is not UTF-8, and is read as Windows-1252. For any other encoding, pass --encoding.")


def _lines(text: Iterable[str]) -> Iterator[str]:
    """Lines with their ends. Only a line feed ends one."""
    pieces: list[str] = []
    number, length = 1, 0
    for chunk in text:
        *whole, rest = chunk.split("\n")
        if length + len(whole[0] if whole else rest) > LONGEST_ROW:
            raise too_long(number)
        if whole:
            whole[0] = "".join([*pieces, whole[0]])
            pieces, length = [], 0
            number += len(whole)
            for line in whole:
                yield line + "\n"
        pieces.append(rest)
        length += len(rest)
    if length:
        yield "".join(pieces)


def _evident_encoding(head: bytes) -> str | None:
    if head.startswith(_PACKED):
        raise BadFile(1, "this is an archive, a workbook or a database. Unpack it, or save it as CSV.")
    found = decode(head[:48]) or decode(head[:46])  # One cut may fall inside a character.
    return found.encoding if found and found.encoding.startswith(("utf-16", "utf-32")) else None


def _is_utf8(data: bytes, final: bool) -> bool:
    """Judged by the first character above ASCII, so that a damaged file is not taken for another kind."""
    try:
        codecs.getincrementaldecoder("utf-8")().decode(data, final)
    except UnicodeDecodeError as error:
        return not data[: error.start].isascii()
    return True


def _undecodable(line: int, encoding: str) -> BadFile:
    return BadFile(line, f"the text is not {encoding} throughout. Save it as UTF-8, or pass --encoding.")


_SEPARATORS = ",;\t|"


class _Header(NamedTuple):
    names: tuple[str, ...]
    separator: str
    padded: bool  # Spaces follow its separators, so those in rows are no part of the text.

    def lacking(self) -> list[str]:
        return places_of(self.names).lacking()


def _as_header(line: str) -> _Header:
    """The reading of a line that names the most fields."""
    readings = []
    for separator in _SEPARATORS:
        try:
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        except csv.Error:
            names = []
        readings.append(_Header(tuple(names), separator, line.count(f"{separator} ") >= 2))
    return min(readings, key=lambda header: len(header.lacking()))


def _folded(cell: str) -> str:
    return cell.strip('\ufeff" ').lower()


def _is_header(cells: list[str], folded: list[str]) -> bool:
    """Files that were joined repeat it, each with its own byte order mark."""
    return _folded(cells[0]) == folded[0] and list(map(_folded, cells)) == folded


def _csv_rows(lines: Iterator[str], header: _Header, first: int) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, each after the line on which it starts."""
    line, length = first, 0

    def bounded() -> Iterator[str]:
        nonlocal length
        for text in lines:
            length += len(text)
            if length > LONGEST_ROW + 1:
                raise too_long(line)
            yield text

    width, folded = len(header.names), [_folded(name) for name in header.names]
    needed = 1 + max(place for place in places_of(header.names)[:-1] if place is not None)
    reader = csv.reader(bounded(), delimiter=header.separator, skipinitialspace=header.padded, strict=True)
    usual_limit = csv.field_size_limit(LONGEST_ROW)
    try:
        for cells in reader:
            if any(map(str.strip, cells)) and not _is_header(cells, folded):
                if len(cells) < needed or any(map(str.strip, cells[width:])):
                    raise BadFile(
                        line,
                        f"the header has {width} cells and this row {len(cells)}. Mend or remove it; "
                        f"text that holds {header.separator!r} or a line break needs double quotes.",
                    )
                yield line, [cell.strip() for cell in cells] if header.padded else cells
            line, length = first + reader.line_num, 0
    except csv.Error as error:
        raise BadFile(line, f"this is not valid CSV ({error}). Check the row's double quotes.") from None
    finally:
        csv.field_size_limit(usual_limit)


_BETWEEN = re.compile(r"[\s,\ufeff]*")
_LONGEST_TOKEN = 16  # A value that is merely cut short fails this near the end, unless it is a string.
_decode = json.JSONDecoder().raw_decode


def _json_values(text: Iterator[str], line: int) -> Iterator[tuple[int, int, Any]]:
    """Each value after its line and, where it shares that line, its place in the array."""
    buffer, start, ended = "", 0, False
    in_array, item, last_line = False, 0, 0
    while True:
        skipped = _BETWEEN.match(buffer, start)
        assert skipped is not None
        line += buffer.count("\n", start, skipped.end())
        start = skipped.end()
        if start == len(buffer):
            if ended:
                break
        elif buffer[start] == ("]" if in_array else "["):
            in_array, item, last_line = not in_array, 0, line
            start += 1
            continue
        elif found := _value(buffer, start, ended, line):
            value, end = found
            item += in_array
            yield line, item if line == last_line else 0, value
            last_line = line
            line += buffer.count("\n", start, end)
            start = end
            continue
        buffer, ended = _refilled(buffer[start:], text, line)
        start = 0
    if in_array:
        raise BadFile(line, "the array is never closed, so the file may be cut short. Get a whole copy.")


def _value(buffer: str, start: int, ended: bool, line: int) -> tuple[Any, int] | None:
    """A value and its end, or None where more text is needed."""
    try:
        value, end = _decode(buffer, start)
    except json.JSONDecodeError as error:
        if not ended and (error.pos > len(buffer) - _LONGEST_TOKEN or error.msg.startswith("Unterminated")):
            return None
        failed = line + buffer.count("\n", start, error.pos)
        where = f"column {error.colno}" if failed == line else f"line {failed}"
        cause = error.msg.removesuffix(" at")
        raise BadFile(line, f"this is not valid JSON ({cause} at {where}). Mend or remove it.") from None
    except RecursionError:
        raise _too_deep(line) from None
    except ValueError:
        raise BadFile(line, "a number has thousands of digits. Mend or remove it.") from None
    if end - start > LONGEST_ROW:
        raise too_long(line)
    if buffer.count("{", start, end) + buffer.count("[", start, end) > DEEPEST and _is_too_deep(value):
        raise _too_deep(line)
    return value, end


def _refilled(rest: str, text: Iterator[str], line: int) -> tuple[str, bool]:
    if len(rest) > LONGEST_ROW:
        raise too_long(line)
    pieces, length = [rest], len(rest)
    for chunk in text:
        pieces.append(chunk)
        length += len(chunk)
        if length > min(2 * len(rest), LONGEST_ROW):  # Doubling keeps the repeated parsing linear.
            return "".join(pieces), False
    return "".join(pieces), True


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(DEEPEST):
        inner = (each for outer in level for each in (outer.values() if isinstance(outer, dict) else outer))
        level = [each for each in inner if isinstance(each, dict | list)]
    return bool(level)


def _too_deep(line: int) -> BadFile:
    return BadFile(line, f"the JSON is nested more than {DEEPEST} levels deep. Flatten or remove it.")
