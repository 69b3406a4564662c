"""The lines of an export: a header, each session followed by its rows, and an end."""

import json
import re
from base64 import b64decode, b64encode
from datetime import UTC, datetime
from typing import Any

from since._db.schema import FORMAT
from since._db.transfer import KINDS, Field
from since._text import to_bytes
from since._time import DAY, EARLIEST, instant, known_here
from since._transfer.problems import BadValue, shown

HEADER = "since_export"
KIND = "table"
END = "end"
REMEDY = "Export the store again."

_SURROGATE = re.compile("[\ud800-\udfff]")
_OFFSET = re.compile(r"[+-]([01]\d|2[0-3]):[0-5]\d", re.ASCII)
_INSTANTS = range(EARLIEST, instant(datetime.max.replace(tzinfo=UTC), "") - DAY)
_NUMBERS = range(-(2**63), 2**63)
_COUNTS = range(2**62 + 1)
_RANGES = {
    **dict.fromkeys(("at", "read_at", "created_at", "stamped_at", "idle_since"), _INSTANTS),
    **dict.fromkeys(("id", "serial", "last_message", "last_turn", "files_version", "max_files"), _COUNTS),
    "sitting_gap": _COUNTS[1:],
}
_SPAN = r"\[(0|[1-9][0-9]{0,17}), ?(0|[1-9][0-9]{0,17})\]"
# Text that the store parses when it loads a row.
_PATTERNS = {
    ("messages", "role"): re.compile("user|assistant"),
    ("turns", "lineage"): re.compile(r"(\d{1,18}( \d{1,18})*)?", re.ASCII),
    ("files", "signature"): re.compile(r"(-?\d{1,40}( -?\d{1,40}){3})?", re.ASCII),
    ("guard_pages", "spans"): re.compile(rf"\[({_SPAN}(, ?{_SPAN})*)?\]"),
    ("files", "real_path"): re.compile(r"[^\0]+"),
}
_encode = json.JSONEncoder(separators=(",", ":")).encode


def header() -> str:
    return _encode({HEADER: FORMAT}) + "\n"


def end(rows: int) -> str:
    return _encode({KIND: END, "rows": rows}) + "\n"


def line(kind: str, row: dict[str, Any]) -> str:
    written: dict[str, Any] = {KIND: kind}
    for name, value in row.items():
        if isinstance(value, bytes):
            written[name] = b64encode(value).decode()
        elif isinstance(value, str) and not value.isascii() and _SURROGATE.search(value):
            # JSON would join two lone surrogates into one character.
            written[name] = {"base64": b64encode(to_bytes(value)).decode()}
        elif value is not None:
            written[name] = value
    return _encode(written) + "\n"


def check_header(written: dict[str, Any]) -> None:
    if written[HEADER] != FORMAT:
        raise BadValue(
            f"the export has format {shown(written[HEADER])}, and this release reads format {FORMAT}. "
            "Upgrade since-sdk."
        )


def row_of(kind: object, written: dict[str, Any]) -> dict[str, Any]:
    """The row that `line` wrote, with every value checked."""
    if not isinstance(kind, str) or kind not in KINDS:
        raise BadValue(f"an export has no table {shown(kind)}. {REMEDY}")
    fields = KINDS[kind].fields
    if unknown := written.keys() - fields.keys():
        raise BadValue(f"{kind} have no field {shown(min(unknown))}. {REMEDY}")
    row = {}
    for name, field in fields.items():
        value = written.get(name)
        try:
            row[name] = None if value is None and field.optional else _value(kind, name, field, value)
        except (ValueError, TypeError, KeyError):
            raise BadValue(f"{name} cannot be {shown(value)}. {REMEDY}") from None
    return row


def _value(kind: str, name: str, field: Field, value: Any) -> Any:
    if field.type is bytes:
        return b64decode(value, validate=True)
    if field.any_text and isinstance(value, dict):
        value = b64decode(value["base64"], validate=True).decode("utf-8", "surrogatepass")
    if field.type is float and type(value) is int and value in _NUMBERS:
        value = float(value)
    if type(value) is not field.type or not _allowed(kind, name, field, value):
        raise ValueError(name)
    return value


def _allowed(kind: str, name: str, field: Field, value: Any) -> bool:
    if field.type is int:
        return value in _RANGES.get(name, _NUMBERS)
    if field.type is not str:
        return bool(value == value)  # Not NaN.
    if not field.any_text and ("\0" in value or _SURROGATE.search(value)):
        return False
    if kind == "sessions" and name == "zone":
        return bool(_OFFSET.fullmatch(value) or (value[:1].isalpha() and known_here(value)))
    if kind == "sessions" and name == "name":
        return bool(value)
    pattern = _PATTERNS.get((kind, name))
    return pattern is None or pattern.fullmatch(value) is not None
