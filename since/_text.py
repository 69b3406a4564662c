"""Digests of text. They are stored, so changing one changes the store's format."""

import codecs
from typing import NamedTuple

from blake3 import blake3

SIZE = 16


def to_bytes(text: str) -> bytes:
    """Any string that Python can hold, lone surrogates included."""
    return text.encode("utf-8", "surrogatepass")


def text_digest(text: str) -> bytes:
    return blake3(text.encode("utf-8", "surrogatepass")).digest(SIZE)


def reply_digest(text: str) -> bytes:
    """Ignores white space at the ends, which many programs trim before they resend a reply."""
    return text_digest(text.strip())


NO_REPLY = reply_digest("")


# UTF-32 first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)


class Decoded(NamedTuple):
    """`mark + text.encode(encoding)` gives the original bytes back."""

    text: str
    encoding: str
    mark: bytes = b""


def decode(data: bytes) -> Decoded | None:
    """Decode by the byte order mark, else as UTF-8, else as Windows-1252. None for binary data."""
    mark, encodings = _candidates(data)
    for encoding in encodings:
        try:
            text = data[len(mark) :].decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return Decoded(text, encoding, mark)
    return None


def _candidates(data: bytes) -> tuple[bytes, tuple[str, ...]]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return mark, (encoding,)
    if b"\0" not in data:
        return b"", ("utf-8", "cp1252", "latin-1")
    # UTF-16 without a mark shows as zeros in every other byte of mostly Latin text.
    even, odd = data[0::2].count(0), data[1::2].count(0)
    if max(even, odd) > len(data) // 4 and min(even, odd) <= len(data) // 100:
        return b"", ("utf-16-be" if even > odd else "utf-16-le",)
    return b"", ()


def plain_lines(text: str) -> str:
    """Text without what differs between ways of reading one file: its mark and its line ends."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
