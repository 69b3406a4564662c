"""A file's bytes as a stream of text with plain line ends, however it was saved."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from io import IncrementalNewlineDecoder

from since._errors import warn
from since._text import decode
from since._transfer.problems import LONGEST_ROW, BadFile, too_long

CHUNK = 1 << 18

_PACKED = (b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"SQLite format 3")
# Western text has an accent here and there. Other scripts have whole words above ASCII.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}")
_UTF8_LETTER = re.compile(rb"[\xc2-\xc5][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}")


def chunks(read: Callable[[], bytes], encoding: str | None) -> Iterator[str]:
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


def lines(text: Iterable[str]) -> Iterator[str]:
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
