"""Numbers in words, rewritten as digits so that the rules know only one spelling."""

import re
from functools import cache

_SMALL = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_SMALL_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth "
    "fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_CARDINALS = {
    **{word: n for n, word in enumerate(_SMALL.split(), 1)},
    **{word: 10 * n for n, word in enumerate(_TENS.split(), 2)},
    "hundred": 100,
    "thousand": 1000,
}
_ORDINALS = {
    **{word: n for n, word in enumerate(_SMALL_ORDINALS.split(), 1)},
    **{f"{word[:-1]}ieth": 10 * n for n, word in enumerate(_TENS.split(), 2)},
    "hundredth": 100,
    "thousandth": 1000,
}
_VALUES = _CARDINALS | _ORDINALS
NUMBER_WORDS = frozenset(_VALUES)
ORDINAL_WORDS = frozenset(_ORDINALS)


def in_digits(text: str) -> str:
    """Turn "twenty-first" into "21th": the rules take any ordinal ending. The text is in lower case."""
    return _number().sub(_digits, text)


@cache
def _number() -> re.Pattern[str]:
    digit = "|".join(word for word, value in _VALUES.items() if value < 10)
    simple = "|".join(word for word, value in _VALUES.items() if value < 100)
    tens = rf"(?:(?:{_TENS.replace(' ', '|')})[ -](?:{digit})|{simple})\b"
    hundreds = rf"(?:(?:(?:a|{digit})[ -])?hundred(?:th|(?:[ -]and)?[ -]{tens})?\b|{tens})"
    thousands = rf"(?:(?:a|{digit})[ -])?thousand(?:th|(?:[ -]and)?[ -]{hundreds})?\b"
    return re.compile(rf"\b(?=[aefhnost])(?:{thousands}|{hundreds})")


def _digits(found: re.Match[str]) -> str:
    words = [word for word in found[0].replace("-", " ").split() if word in _VALUES]
    total = group = 0
    for value in map(_VALUES.__getitem__, words):
        if value == 1000:
            total, group = (group or 1) * value, 0
        else:
            group = (group or 1) * value if value == 100 else group + value
    return f"{total + group}{'th' if words[-1] in _ORDINALS else ''}"
