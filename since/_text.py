"""Bytes as text, and digests of text. Those are stored, so changing one changes the store's format."""

import re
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
_SAMPLE = 1 << 18
_WITHOUT_CONTROLS = bytes.maketrans(bytes([*range(1, 9), *range(14, 32), 127]), b" " * 27)
_MARKED = {"utf-8-sig": ["utf-8"], "utf-16": ["utf-16-le", "utf-16-be"], "utf-32": ["utf-32-le", "utf-32-be"]}


def encoding_of(data: bytes, legacy: str | None = None) -> str | None:
    """The codec for bytes that may end inside a character; None for binary data.

    `legacy` is the encoding of text that is not Unicode. Without it, that is a guess.
    """
    import chardet

    # chardet copies its input, so it gets only the part where ASCII ends.
    start = found.start() // _SAMPLE * _SAMPLE if (found := re.search(rb"[\x80-\xff]", data)) else 0
    # Blank what says nothing of the encoding, yet makes it answer "binary": colour codes, the B of "BMI".
    sample = re.sub(
        rb"\A(?:\w|%(?=PDF))", b"x", data[start : start + 2 * _SAMPLE].translate(_WITHOUT_CONTROLS)
    )
    others = (legacy,) if legacy else _GUESSED
    name = chardet.detect(
        sample,
        max_bytes=2 * _SAMPLE,
        include_encodings=("ascii", *_UNICODE, *others),
        no_match_encoding=others[0],
        empty_input_encoding="ascii",
        compat_names=False,
    )["encoding"]
    return name if name is None or name in _UNICODE else legacy or name


class Decoded(NamedTuple):
    """A file's text, without the byte order mark that it may begin with."""

    text: str
    encoding: str
    mark: bytes = b""


def decode(data: bytes, legacy: str | None = None) -> Decoded | None:
    """None for binary data. Bytes that mean nothing in the encoding become U+FFFD."""
    name = encoding_of(data, legacy)
    if name is None or "\0" in (text := data.decode(name, "replace")):
        return None
    for encoding in _MARKED.get(name, ()):
        if data.startswith(mark := "\ufeff".encode(encoding)):
            return Decoded(text, encoding, mark)
    return Decoded(text, "utf-8" if name == "ascii" else name)


def plain_lines(text: str) -> str:
    """Text without what differs between ways of reading one file: its mark and its line ends."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
