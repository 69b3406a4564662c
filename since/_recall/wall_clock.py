"""Rules for times of day and parts of a day."""

from since._recall.meanings import TODAY, Ago, Earlier, Hours, Meaning
from since._recall.vocabulary import ENDS, THROUGH, UNCOUNTED, Found, Rule, any_of, compiled, keys

NOON = 12 * 60
MIDNIGHT = 24 * 60
CLOCK = "<clock>"
"""The key of a text that holds digits followed by a colon, "am" or "pm"."""

# As in the block, but for two overlaps: people call 8 PM "last night", and 10 PM "this evening".
_PARTS = {"morning": (5, 12), "afternoon": (12, 17), "evening": (17, 24), "night": (18, 29)}
_NAMED = {"noon": NOON, "midday": NOON, "lunchtime": NOON + 30, "midnight": MIDNIGHT}


def night(back: int) -> Hours:
    return _part("night", Ago("day", back))


def narrowed(clock: Hours, part: Hours) -> Hours | None:
    """The reading of a clock time that lies in a part of the day: "last night at 2"."""
    low, high = part.windows[0]
    for slack in (0, 5 * 60):
        for shift in (0, MIDNIGHT):
            for start, end in clock.windows:
                if low - slack <= start + shift <= high:
                    return Hours(((start + shift, end + shift),), clock.day or part.day)
    return None


def _part(name: str, day: Meaning | None = None) -> Hours:
    start, end = _PARTS[name]
    return Hours(((start * 60, end * 60),), day)


def _earlier(found: Found) -> Meaning:
    start, end = _PARTS[found["part"]]
    return Earlier(Hours(((0 if found["part"] == "morning" else start * 60, end * 60),), TODAY))


def _readings(text: str) -> list[int]:
    """The minutes of the day that a clock time can mean."""
    if text in _NAMED:
        return [_NAMED[text]]
    hour, minute, *_ = (*map(int, compiled(r"\d+").findall(text)), 0)
    half = compiled(r"[ap](?=\.?m)").search(text)
    if minute > 59 or hour > (12 if half else 23):
        return []
    if half:
        return [hour % 12 * 60 + minute + NOON * (half[0] == "p")]
    if hour > 12 or text[0] == "0":
        return [hour * 60 + minute]
    return [hour * 60 + minute, hour * 60 + minute + NOON]


def _clock(found: Found) -> Meaning:
    return Hours(tuple((minute, minute) for minute in _readings(found["time"])))


def _stretch(found: Found) -> Meaning:
    """Of the readings of "9 to 5", the shortest."""
    ends = _readings(found["last"])
    pairs = [(start, (end - start) % MIDNIGHT) for start in _readings(found["first"]) for end in ends]
    least = min((length for _, length in pairs), default=0)
    windows = {(start, start + length + 1) for start, length in pairs if length == least}
    return Hours(tuple(sorted(windows)))


_PART = rf"(?P<part>{any_of(_PARTS)})"
_SURE = rf"(?:\d\d?(?:[:. ]\d\d(?::\d\d)?)? ?[ap](?:\.m\.?|m)|{any_of(_NAMED)})"
_ANY = rf"(?:{_SURE}|\d\d?:\d\d(?::\d\d)?|\d\d? o'clock|\d\d?{UNCOUNTED}{ENDS})"
_AT = r"(?:(?:at )?(?:around|about)|at) "
# A time in another zone is left out, and with it goes only the narrowing of the day.
_HERE = r"(?! ?(?:utc|gmt|[ecmp][sd]?t|ist|cet|cest|bst|jst)\b)"
_P, _C = keys(_PARTS), keys(_NAMED, CLOCK, "am pm clock")
_NEAR_A_DAY = _C | keys("at around between from")

RULES = (
    Rule(_P, rf"this {_PART}", lambda found: _part(found["part"], TODAY)),
    Rule(_P, r"last (?P<part>night|evening)(?! of )", lambda found: _part(found["part"], Ago("day", 1))),
    Rule(_P, rf"earlier (?:this|in the) {_PART}", _earlier),
    Rule(_P, rf"(?:(?:in |during )?the |at )?{_PART}", lambda found: _part(found["part"]), weak=True),
    Rule(keys("tonight"), r"tonight", lambda _: night(0)),
    Rule(_C, rf"{_AT}(?P<time>{_SURE}|\d\d:\d\d){_HERE}", _clock),
    Rule(_C, rf"(?:(?:from|between) )(?P<first>{_ANY})(?:{THROUGH}| and )(?P<last>{_SURE}){_HERE}", _stretch),
    Rule(_C, rf"(?P<time>{_SURE}|\d\d?:\d\d(?::\d\d)?){_HERE}", _clock, weak=True),
)

NARROWING = (
    Rule(_NEAR_A_DAY, rf"{_AT}(?P<time>{_ANY}){_HERE}", _clock, weak=True),
    Rule(
        _NEAR_A_DAY,
        rf"(?:(?:from|between) |(?=\d\d?(?::| ?[ap]m|-\d\d? ?[ap]m)))(?P<first>{_ANY})(?:{THROUGH}| and )"
        rf"(?P<last>{_ANY}){_HERE}",
        _stretch,
        weak=True,
    ),
)
"""Tried only once another rule has found something, since "at 3" alone names no time."""
