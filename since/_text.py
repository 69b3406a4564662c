"""Bytes as text, and digests of text. Those are stored, so changing one changes the store's format."""

import io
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


_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# With more candidates, such as cp1251, short Western texts are misread.
_GUESSED = ("cp1252", "cp932", "gb18030", "cp949")
_WITHOUT_CONTROLS = bytes.maketrans(bytes([*range(1, 9), *range(14, 32), 127]), b" " * 27)
_MARKED = {"utf-8-sig": ["utf-8"], "utf-16": ["utf-16-le", "utf-16-be"], "utf-32": ["utf-32-le", "utf-32-be"]}


def encoding_of(data: bytes, legacy: str | None = None) -> str | None:
    """The codec for bytes that may end inside a character; None for binary data.

    `legacy` is the encoding of text that is not Unicode. Without it, that is a guess.
    """
    import chardet

    # Blank what says nothing of the encoding, yet makes chardet answer "binary": colour codes, "BMI".
    sample = io.BytesIO(data.translate(_WITHOUT_CONTROLS))
    if data[:1].isalnum() or data.startswith(b"%PDF"):
        sample.write(b"x")
    others = (legacy,) if legacy else _GUESSED
    return chardet.detect(
        sample.getvalue(),
        max_bytes=len(data) or 1,
        include_encodings=(*_UNICODE, *others),
        no_match_encoding=others[0],
        compat_names=False,
    )["encoding"]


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
    return Decoded(text, (legacy or "utf-8") if name == "ascii" or not data else name)


def plain_lines(text: str) -> str:
    """Text without what differs between ways of reading one file: its mark and its line ends."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
