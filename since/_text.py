"""Bytes as text, and digests of text. Those are stored, so changing one changes the store's format."""

import re
from codecs import BOM_UTF8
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


_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# With more candidates, such as cp1251, short Western texts are misread.
_GUESSED = ("cp1252", "cp932", "gb18030", "cp949")
# Words that begin a binary format too. chardet would look no further.
_SIGNATURE = re.compile(rb"\A(?:BM|MZ|BZh|ID3|GIF8|OTTO|PAR1|%PDF|dex\n)")
_MARKED = {"utf-8-sig": ["utf-8"], "utf-16": ["utf-16-le", "utf-16-be"], "utf-32": ["utf-32-le", "utf-32-be"]}


def encoding_of(data: bytes, legacy: str | None = None, least_confidence: float = 0) -> str:
    """The codec for bytes that may end inside a character.

    `legacy` is the encoding of text that is not Unicode. Without it, that is a guess.
    """
    import chardet

    legacy = "utf-8-sig" if data.startswith(BOM_UTF8) else legacy  # Even where a byte is damaged.
    others = (legacy,) if legacy else _GUESSED
    found = chardet.detect(
        _SIGNATURE.sub(b"", data),
        max_bytes=len(data) + 1,
        include_encodings=("ascii", *_UNICODE, *others),
        no_match_encoding=others[0],
        empty_input_encoding="ascii",
        compat_names=False,
    )
    name = found["encoding"] if found["confidence"] >= least_confidence else None
    if name is not None and name in _UNICODE:
        return name
    # It names no encoding for text with many colour codes, and a legacy one for ASCII with a few.
    return legacy or ("ascii" if data.isascii() else name or others[0])


class Decoded(NamedTuple):
    """A file's text, without the byte order mark that it may begin with."""

    text: str
    encoding: str
    mark: bytes = b""


def decode(data: bytes, legacy: str | None = None) -> Decoded | None:
    """None for binary data. Bytes that mean nothing in the encoding become U+FFFD."""
    name = encoding_of(data, legacy)
    if "\0" in (text := data.decode(name, "replace")):
        return None
    for encoding in _MARKED.get(name, ()):
        if data.startswith(mark := "\ufeff".encode(encoding)):
            return Decoded(text, encoding, mark)
    return Decoded(text, "utf-8" if name == "ascii" else name)


def plain_lines(text: str) -> str:
    """Text without what differs between ways of reading one file: its mark and its line ends."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
