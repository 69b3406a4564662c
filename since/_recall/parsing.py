"""Finding the times that a text names. Pure, and linear in the text's length."""

from collections.abc import Iterable, Iterator
from functools import cache

from since._recall import context, counting, dates, ellipses, joining, wall_clock
from since._recall.meanings import Meaning, Piece
from since._recall.numbers import NUMBER_WORDS, ORDINAL_WORDS, in_digits
from since._recall.vocabulary import DIGITS, NUMBER, ORDINAL, Rule, compiled

MOST = 16
"""A text that names more times than this is a pasted log or a table, not a question about them."""

_RULES = (*dates.RULES, *counting.RULES, *wall_clock.RULES)
_KEYS = frozenset().union(*(rule.keys for rule in _RULES))
_LETTERS = bytes(byte if chr(byte).islower() and byte < 128 else 32 for byte in range(256))
_SHAPES = {
    DIGITS: r"\d(?:\d\d\d|\d?/\d)",
    ORDINAL: r"\d(?:st|nd|rd|th)",
    wall_clock.CLOCK: r"\d(?::\d| ?[ap]\.m)",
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
    if _KEYS.isdisjoint(words) or not (rules := [rule for rule in _RULES if rule.suits(words)]):
        return ()
    for fancy, plain in _PLAIN.items():
        text = text.replace(fancy, plain)
    text = " ".join(text.split())
    if not NUMBER_WORDS.isdisjoint(words):
        text = in_digits(text)
    if wall_clock.CLOCK in words:
        text = compiled(r"(-\d\d)t(\d\d:\d\d(?::\d\d)?)(?:\.\d+)?(?![:.\dz+-])").sub(r"\1 \2", text)
    matches = list(_matches(text, rules))
    if not matches:
        return ()
    matches += _matches(text, (rule for rule in wall_clock.NARROWING if rule.suits(words)))
    pieces = ellipses.completed(text, _longest(matches))
    return context.meant(text, joining.spanned(text, joining.joined(text, pieces)))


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
