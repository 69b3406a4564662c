"""Bounded views of a text, and the lines that they add up to."""

from collections.abc import Iterable
from typing import NamedTuple

from since._db.guard import Span
from since.guard._text import lines_of

_SHOWN_OF_LONG_LINE = 2000


class Page(NamedTuple):
    text: str
    spans: list[Span]  # The lines shown whole.
    line_count: int  # Of the file.
    truncated: bool  # It shows less than was asked for.


def page_of(text: str, offset: int, limit: int | None, max_lines: int, max_bytes: int) -> Page:
    lines = lines_of(text)
    total = len(lines)
    if offset >= total:
        words = f"[The file ends at line {total}. Use a smaller offset.]" if total else "[The file is empty.]"
        return Page(words, [], total, False)
    wanted = total if limit is None else min(total, offset + limit)
    shown: list[str] = []
    whole: list[Span] = []
    room = max_bytes
    for index in range(offset, min(wanted, offset + max_lines)):
        row = f"{index + 1}\t{lines[index]}".removesuffix("\n").encode()
        cut = len(row) >= max_bytes
        if cut:
            kept = row[: min(_SHOWN_OF_LONG_LINE, max_bytes // 2)].decode(errors="ignore")
            row = f"{kept} [the rest of this line is too long to show]".encode()
        room -= len(row) + 1
        if room < 0 and shown:
            break
        shown.append(row.decode())
        if not cut:
            whole.append((index, index + 1))
    end = offset + len(shown)
    truncated = end < wanted or len(whole) < len(shown)
    if offset or end < total:
        more = f" Continue with offset={end}." if end < total else ""
        shown.append(f"[Lines {offset + 1}-{end} of {total}.{more}]")
    if end == total and not lines[-1].endswith("\n"):
        shown.append("[No newline at the end of the file.]")
    return Page("\n".join(shown), joined(whole), total, truncated)


def joined(spans: Iterable[Span]) -> list[Span]:
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1]:
            result[-1] = result[-1][0], max(end, result[-1][1])
        else:
            result.append((start, end))
    return result


def covers(spans: list[Span], line_count: int) -> bool:
    return line_count == 0 or spans == [(0, line_count)]
