"""Bare numbers that borrow their meaning from a neighbour: "June 3-9", "sessions 2, 4 and 5"."""

from collections.abc import Iterator
from dataclasses import replace

from since._recall.meanings import Ago, Date, Meaning, NthSitting, Piece
from since._recall.vocabulary import ENDS, TH, THROUGH, UNCOUNTED, YEAR, compiled, year_of

_LINK = rf"(?:{THROUGH}|,? (?:and|or|&) |, ?)"
_NUMBER = rf"(?:(?:the|our) )?(?P<number>\d{{1,4}})(?P<th>{TH})?"
_BEFORE = rf"(?<![\w:/.-])(?P<own>{_NUMBER})(?P<link>{_LINK})$"
_AFTER = rf"{_LINK}(?P<own>{_NUMBER}(?: 1\b)?(?:,? (?P<year>{YEAR}))?)\b{UNCOUNTED}{ENDS}"
_MOST = 8


def completed(text: str, pieces: list[Piece]) -> list[Piece]:
    """The pieces, with one more for each such number."""
    # "The 9th" or "2025" can stand alone, but beside a fuller phrase it belongs to that.
    full = [piece for piece in pieces if not _is_bare_number(piece)]
    done = _extended(text, full)
    taken = {piece.end for piece in done} | {piece.start for piece in done}
    bare = [
        piece for piece in pieces if _is_bare_number(piece) and taken.isdisjoint((piece.start, piece.end))
    ]
    return sorted(done + bare, key=lambda piece: piece.start)


def _is_bare_number(piece: Piece) -> bool:
    return piece.weak and (
        isinstance(piece.meaning, NthSitting)
        or (isinstance(piece.meaning, Date) and piece.meaning.month is None)
    )


def _extended(text: str, pieces: list[Piece]) -> list[Piece]:
    done: list[Piece] = []
    for index, piece in enumerate(pieces):
        done += reversed(list(_leading(text, piece, done[-1].end if done else 0)))
        limit = pieces[index + 1].start if index + 1 < len(pieces) else len(text)
        done += [piece, *_trailing(text, piece, limit)]
    return done


def _leading(text: str, piece: Piece, limit: int) -> Iterator[Piece]:
    for _ in range(_MOST):
        own = compiled(_NUMBER).match(text, piece.start)
        found = own and compiled(_BEFORE).search(text, max(limit, piece.start - 30), piece.start)
        if not own or not found or bool(own["th"]) != bool(found["th"]):
            return
        meaning = _like(piece.meaning, int(found["number"]), -1)
        if meaning is None or (found["link"].strip() == "," and not found["th"]):
            return
        yield (piece := Piece(*found.span("own"), meaning, piece.weak))


def _trailing(text: str, piece: Piece, limit: int) -> Iterator[Piece]:
    for _ in range(_MOST):
        found = compiled(_AFTER).match(text, piece.end)
        if not found or found.end() > limit or isinstance(piece.meaning, Ago):
            return
        meaning = _like(piece.meaning, int(found["number"]), 1)
        if meaning is None:
            return
        if isinstance(meaning, Date) and found["year"]:
            meaning = replace(meaning, year=year_of(found["year"]))
        yield (piece := Piece(*found.span("own"), meaning, piece.weak))


def _like(model: Meaning, number: int, side: int) -> Meaning | None:
    match model:
        case NthSitting():
            return NthSitting(number)
        case Ago(unit):
            return Ago(unit, number)
        case Date(year, month, int(day)) if number < 100:
            if month is None or (number - day) * side >= 0:
                return replace(model, day=number)
            years, month = divmod(month - 1 + side, 12)  # "June 28th to the 3rd" ends in July.
            return Date(year and year + years, month + 1, number)
    return None
