"""Finding the times that a text names. Pure, and linear in the text's length."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

from since._recall import joining
from since._recall.joining import before
from since._recall.meanings import Ago, Between, Date, Hours, Meaning, Piece, Weekday, Within, recurs, unit_of
from since._recall.rules import CLOCK, NARROWING, RULES
from since._recall.vocabulary import (
    DIGITS,
    NUMBER,
    NUMBER_WORDS,
    ORDINAL,
    ORDINAL_WORDS,
    SITTING,
    TH,
    THROUGH,
    UNIT,
    Rule,
    any_of,
    compiled,
    in_digits,
)

MOST = 16
"""A text that names more times than this is a pasted log or a table, not a question about them."""

_KEYS = frozenset().union(*(rule.keys for rule in RULES))
_LETTERS = bytes(byte if chr(byte).islower() and byte < 128 else 32 for byte in range(256))
_SHAPES = {
    DIGITS: r"\d(?:\d\d\d|\d?/\d)",
    ORDINAL: r"\d(?:st|nd|rd|th)",
    CLOCK: r"\d(?::\d| ?[ap]\.m)",
}
_PLAIN = {
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{EN DASH}": "-",
    "\N{NON-BREAKING HYPHEN}": "-",
    "\N{EM DASH}": " \N{EM DASH} ",
    "*": "",
}
# Not inside a name, a path, an address or a call, such as `date.today()`.
_STARTS = r"(?<![\w/\\@$#=])(?<!\w\.)(?<!\d:)"
_STOPS = r"(?![\w(/@=]|\.\w)"


def mentions(text: str) -> tuple[Meaning, ...]:
    """The distinct times that a text names, in order. Fenced code is passed over."""
    text = " . ".join(text.split("```")[::2]).lower()
    found: dict[Meaning, None] = {}
    for line in dict.fromkeys(_sentences(text)):
        found.update(dict.fromkeys(_in_sentence(line)))
        if len(found) > MOST:
            return ()
    return tuple(found)


def _sentences(text: str) -> list[str]:
    """Only the sentences that hold a key word pay for the rules."""
    if _keys_in(text).isdisjoint(_KEYS):
        return []
    return compiled(r"[?!] |(?<=[a-z]{5})\. |\n\n").split(text)


def _keys_in(text: str) -> set[str]:
    words = set(text.encode("ascii", "replace").translate(_LETTERS).decode().split())
    if compiled(r"[0-9]").search(text):
        words.add(NUMBER)
        words.update(key for key, shape in _SHAPES.items() if compiled(shape).search(text))
    if not NUMBER_WORDS.isdisjoint(words):
        words.update((NUMBER,) if ORDINAL_WORDS.isdisjoint(words) else (NUMBER, ORDINAL))
    return words


def _in_sentence(text: str) -> Iterable[Meaning]:
    words = _keys_in(text)
    if _KEYS.isdisjoint(words) or not (rules := [rule for rule in RULES if rule.suits(words)]):
        return ()
    for fancy, plain in _PLAIN.items():
        text = text.replace(fancy, plain)
    text = " ".join(text.split())
    if not NUMBER_WORDS.isdisjoint(words):
        text = in_digits(text)
    if CLOCK in words:
        text = compiled(r"(-\d\d)t(\d\d:\d\d(?::\d\d)?)(?:\.\d+)?(?![:.\dz+-])").sub(r"\1 \2", text)
    matches = list(_matches(text, rules))
    if not matches:
        return ()
    matches += _matches(text, (rule for rule in NARROWING if rule.suits(words)))
    pieces = joining.completed(text, _longest(matches))
    return _meant(text, joining.spanned(text, joining.joined(text, pieces)))


_Match = tuple[int, int, bool, Meaning | None]


def _matches(text: str, rules: Iterable[Rule]) -> Iterator[_Match]:
    for rule in rules:
        for found in compiled(_bounded(rule.pattern)).finditer(text):
            yield found.start(), found.end(), rule.weak, rule.read(found)


@cache
def _bounded(pattern: str) -> str:
    return f"{_STARTS}(?:{pattern}){_STOPS}"


def _longest(matches: list[_Match]) -> list[Piece]:
    """Of matches that overlap, the one that starts first, then the longest, then the surest."""
    pieces, reached = [], 0
    for start, end, weak, meaning in sorted(matches, key=lambda match: (match[0], -match[1], match[2])):
        if start >= reached:
            reached = end
            if meaning is not None:
                pieces.append(Piece(start, end, meaning, weak))
    return pieces


# What the words around a piece make of it: a time, an open span, or nothing to look back on.

_CUE = r"\b(?:in|on|during|throughout|over|since|from|between|before|after|until|till|(?:all|rest) of) $"
_STRICT_CUE = r"\b(?:in|on|during|throughout|since) $"
_LISTED = r",? (?:and|or|&) (?:on |in )?|, "
_DENIED = (
    r"\b(?:next|coming|upcoming|following|every|each|tomorrow(?:'s)?|(?:not|except|than)(?: on| in)?"
    rf"|(?!{SITTING}){UNIT} (?:before|after|from)|{SITTING}(?<!s) (?:before|after)"
    r"|quarters? of|usa) (?:the |our )?$"
)
_UNKNOWN_PART = r"\b(?:christmas|easter|thanksgiving|halloween|q[1-4]|spring|summer|autumn|winter)(?: of)? $"
_MOVED = r"\b(?:set|push|move|turn|shift|roll|put)\b[^.?!,;]*$"
_NO_PARTICULAR_DAY = rf"\b(?:black|good|cyber|easter|an?|any|by|due(?: on| in)?|\d{TH}) $"
_AHEAD = r",? (?:(?:of |on )?next (?:week|month|year)|tomorrow)\b"
_FUTURE = (
    r"(?:\b(?:will|shall|won't|gonna|going to|see you|remind me to|let's meet|can we meet)|'ll"
    r"|(?:^|please |can you )(?:schedule|book))\b(?P<rest>[^.?!;]*)$"
)
_INTENDED = (
    r"(?:\b(?:let's|should|(?:want|need|plan|hope|like|have) to|usually|always"
    r"|(?:i'm|we're|am|is|are) \w+ing|(?:i|we) (?:have an?|fly|leave|go|start|move|work)|opens|closes)"
    r"|(?:^|please |can (?:you|we) )(?:move|set|reschedule|postpone))"
    # A further subject opens a clause with a tense of its own: "I want the poem you read on Friday".
    r"\b(?P<rest>(?: i| we)?(?:(?!\b(?:i|we|you)\b)[^.?!;])*)(?<!back)(?<!return) (?:on|in|at|to|for) $"
)
_PLANNED = r"\b(?:is|are|meet(?: me)?|starts?|leaves?) (?:on |in )?$"
_REPORTED = r"\b(?:did|was|were|said|told|mentioned)\b"
_PAST_WORDS = any_of(
    "did was were had said told spoke wrote sent gave made went came chose took got found saw thought "
    "left met what remember recall recap summarize "
    "summarise summary everything anything messages"
)
_PAST = rf"\b(?:{_PAST_WORDS}|{SITTING}|\w\w+[^e\W]ed|agreed)\b"
_OPEN = (
    r"\b(?<!look )(?<!looked )(?<!looking )(since|before|prior to|after|until|till|(?<=thing )up to) "
    r"(?:the |our )?$"
)
_UNTIL_NOW = rf"(?:{THROUGH}| and )now\b| onwards?\b"
_CITED = rf"\b(?:as (?:mentioned|discussed|said|stated)|(?:per|according to) \w+ {SITTING}) (?:on|in|from) $"
_ONE_BEFORE = rf"[^.?!]{{0,20}}?\bthe (?:1|time|{SITTING}|day|week|month|year) before(?: that| it| ?[?.!]|$)"


def _meant(text: str, pieces: list[Piece]) -> Iterator[Meaning]:
    # In "what did she do last Friday, as mentioned on May 8th", Friday is counted from May 8th.
    cited = [piece for piece in pieces if before(_CITED, text, piece, 50)]
    accepted: Piece | None = None
    for piece in cited or _sharing_periods(text, pieces):
        if earlier := _one_before(text, piece):
            yield earlier
        listed = accepted is not None and compiled(_LISTED).fullmatch(text, accepted.end, piece.start)
        if _denied(text, piece) or (piece.weak and not listed and not _cued(text, piece)):
            continue
        if meaning := _opened(text, piece):
            accepted = piece
            yield meaning


def _sharing_periods(text: str, pieces: list[Piece]) -> list[Piece]:
    """In "June 3 and July 5, 2024" both are in 2024, and so with "Monday and Tuesday last week"."""
    shared = list(pieces)
    for index in reversed(range(len(shared) - 1)):
        left, right = shared[index : index + 2]
        if not compiled(_LISTED).fullmatch(text, left.end, right.start):
            continue
        match left.meaning, right.meaning:
            case Date(None, int(month), last=False) as date, Date(int(year), int(later)):
                shared[index] = replace(left, meaning=replace(date, year=year - (month > later)))
            case (Weekday(back=None) | Date(year=None, last=False)) as part, Within(inner, outer):
                if type(part) is type(inner) and unit_of(part) == unit_of(inner):
                    shared[index] = replace(left, meaning=Within(part, outer))
    return shared


def _one_before(text: str, piece: Piece) -> Meaning | None:
    """As in "not last time, but the one before that"."""
    if isinstance(piece.meaning, Ago) and compiled(_ONE_BEFORE).match(text, piece.end):
        return Ago(piece.meaning.unit, piece.meaning.count + 1)
    return None


def _denied(text: str, piece: Piece) -> bool:
    if before(_DENIED, text, piece, 30) or compiled(_AHEAD).match(text, piece.end):
        return True
    if unit_of(piece.meaning) == "year" and before(_UNKNOWN_PART, text, piece, 20):
        return True
    if text.endswith(" back", 0, piece.end) and before(_MOVED, text, piece, 30):
        return not before(_PAST, text, piece, 80)
    if not recurs(piece.meaning):
        return False
    inside = replace(piece, start=piece.start + 3) if text.startswith("at ", piece.start) else piece
    future = before(_FUTURE, text, piece, 80)
    if not future and not text.startswith("'s", piece.end):
        future = before(_INTENDED, text, inside, 80)
    planned = not compiled(_PAST).search(future["rest"]) if future else before(_PLANNED, text, piece, 15)
    if planned and not before(_REPORTED, text, piece, 120):
        return True
    return before(_NO_PARTICULAR_DAY, text, piece, 10) is not None


def _cued(text: str, piece: Piece) -> bool:
    meaning = piece.meaning
    if isinstance(meaning, Hours) and meaning.day is None:
        clock = [end - start for start, end in meaning.windows] == [0]
        return clock and (len(text) == piece.end - piece.start or bool(before(_OPEN, text, piece, 15)))
    if piece.start == 0 and len(text) - piece.end <= 1:
        return True
    if isinstance(meaning, Between):
        clock = isinstance(meaning.first, Hours) and meaning.first.day is None
        return not clock and bool(before(_CUE, text, piece, 12)) and _looks_back(text, piece)
    numeric = isinstance(meaning, Date) and (meaning.month is None or text[piece.start].isdigit())
    if numeric and text.startswith(" of ", piece.end):
        return False
    if unit_of(meaning) == "month" and before(r"\bon $", text, piece, 4):
        return False
    return before(_STRICT_CUE if numeric else _CUE, text, piece, 12) is not None


def _looks_back(text: str, piece: Piece) -> bool:
    alone = piece.start < 10 and len(text) - piece.end <= 1
    return alone or bool(compiled(_PAST).search(text, max(0, piece.start - 80), piece.end + 40))


def _opened(text: str, piece: Piece) -> Meaning | None:
    meaning = piece.meaning
    found = before(_OPEN, text, piece, 15)
    if (found and found[1] == "since") or compiled(_UNTIL_NOW).match(text, piece.end):
        return Between(meaning, None)
    if not found:
        return meaning
    if not _looks_back(text, piece):  # "I need it before Friday."
        return None
    if found[1] == "after":
        return Between(meaning, None, exclusive=True)
    return Between(None, meaning, exclusive=found[1] in ("before", "prior to"))
