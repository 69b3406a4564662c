"""The words of time, the fragments of pattern made from them, and what a rule is."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from since._recall.meanings import Meaning

Found = re.Match[str]


class Rule(NamedTuple):
    """One way to name a time. It is tried, and compiled, only for a text that holds one of its `keys`."""

    keys: frozenset[str]
    pattern: str
    read: Callable[[Found], Meaning | None]  # None uses the words up, and names nothing.
    weak: bool = False
    also: frozenset[str] = frozenset()  # If any, the text must hold one of these too.

    def suits(self, words: set[str]) -> bool:
        return not self.keys.isdisjoint(words) and not (self.also and self.also.isdisjoint(words))


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def keys(*groups: str | Iterable[str]) -> frozenset[str]:
    return frozenset(
        word for group in groups for word in (group.split() if isinstance(group, str) else group)
    )


def any_of(words: str | Iterable[str]) -> str:
    return f"(?:{'|'.join(sorted(keys(words), key=lambda word: (-len(word), word)))})"


def _numbered(names: str, first: int) -> dict[str, int]:
    return {name: n for n, group in enumerate(names.split(), first) for name in group.split("/")}


MONTHS = _numbered(
    "january/janurary/jan february/febuary/feburary/feb march/mar april/apr may june/jun july/jul "
    "august/aug september/sept/sep october/oct november/nov december/dec",
    1,
)
WEEKDAYS = _numbered(
    "monday/mon tuesday/tues/tue wednesday/wed thursday/thurs/thur/thu friday/fri saturday/sat sunday/sun", 0
)
SITTING_WORDS = keys(
    *(f"{word} {word}s" for word in ("session", "conversation", "discussion", "chat", "sitting", "convo"))
)
_UNIT_NAMES = ("second", "minute", "hour", "day", "night", "weekend", "week", "fortnight", "month", "year")
UNITS = {
    spelling + plural: unit
    for spelling, unit in (
        *((name, name) for name in _UNIT_NAMES),
        *{"sec": "second", "min": "minute", "hr": "hour", "wk": "week", "yr": "year"}.items(),
    )
    for plural in ("", "s")
} | dict.fromkeys(SITTING_WORDS, "sitting")

# Keys that stand for a shape, not a word.
DIGITS = "<digits>"
ORDINAL = "<ordinal>"
NUMBER = "<number>"

# "May" and "march" are verbs too, and what follows often shows it.
MONTH = (
    rf"(?!may (?:i|be|have|not|also|need|want|seem|help|well|still|never)\b|march on\b(?! the \d))"
    rf"{any_of(MONTHS)}\b"
)
PLAIN_MONTH = rf"(?!may|mar){MONTH}"
WEEKDAY = any_of(WEEKDAYS)
FULL_WEEKDAY = any_of(name for name in WEEKDAYS if name.endswith("day"))
SITTING = any_of(SITTING_WORDS)
UNIT = any_of(UNITS)
TH = "(?:st|nd|rd|th)"
YEAR = r"(?:(?:19|2\d)\d\d|20[ -][1-3]\d)"  # The second is "twenty twenty-five".
THROUGH = r"(?: (?:(?:up |through )?to|through|thru|(?:up )?until|till?) | ?- ?)"
UNCOUNTED = rf"(?! ?(?:{UNIT}|[ap]\.?m|o'clock|times|percent)\b| ?%|[:.,]\d)"
"""Follows a number that counts nothing."""
_FOLLOWERS = any_of(
    "and or but to through thru until till at in on about around when what which who how where why did do "
    "does was were we i you he she they please again too then so with regarding for last this morning "
    "afternoon evening night inclusive"
)
ENDS = rf"(?= ?$|(?![:.,/]\d)(?! ?%|-[a-z]|') ?[^\w ]| (?:{_FOLLOWERS}|{SITTING})\b)"
"""Follows a word that is the end of its phrase, not an adjective or an auxiliary verb."""


def year_of(text: str | None) -> int | None:
    if not text:
        return None
    number = int(text.replace(" ", "").replace("-", "").lstrip("'"))
    return number if number >= 100 else 2000 + number
