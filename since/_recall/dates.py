"""Rules for dates, months, years and weekdays."""

from datetime import datetime

from since._recall.meanings import Ago, Date, Meaning, Moment, Unclear, Weekday, Within
from since._recall.vocabulary import (
    DIGITS,
    ENDS,
    FULL_WEEKDAY,
    MONTH,
    MONTHS,
    NUMBER,
    ORDINAL,
    PLAIN_MONTH,
    SITTING,
    TH,
    UNCOUNTED,
    WEEKDAY,
    WEEKDAYS,
    YEAR,
    Found,
    Rule,
    keys,
    year_of,
)
from since._time import instant


def _date(found: Found) -> Meaning:
    parts = found.groupdict()
    month, day = parts.get("month"), parts.get("day")
    return Date(
        year_of(parts.get("year")),
        None if month is None else MONTHS.get(month) or int(month),
        None if day is None else int(day),
    )


def _either_order(found: Found) -> Meaning:
    """Day and month as numbers, where only one reading is possible."""
    low, high = sorted((int(found["a"]), int(found["b"])))
    return Date(year_of(found.groupdict().get("year")), low, high) if high > 12 or low == high else Unclear()


def _timestamp(found: Found) -> Meaning | None:
    try:
        return Moment(instant(datetime.fromisoformat(found[0].upper()), "A timestamp"))
    except ValueError:
        return None


def _relative_month(found: Found) -> Meaning:
    month, day = MONTHS[found["month"]], found["day"] and int(found["day"])
    if found["which"] == "this":
        return Within(Date(None, month, day or None), Ago("year", 0))
    return Date(None, month, day or None, last=True)


def _weekday(found: Found) -> Meaning:
    return Weekday(WEEKDAYS[found["name"]])


def _relative_weekday(found: Found) -> Meaning:
    number = WEEKDAYS[found["name"]]
    return Within(Weekday(number), Ago("week", 0)) if found["which"] == "this" else Weekday(number, 1)


_WHICH = r"(?P<which>(?:this )?(?:last|past|previous)|this)"
_IN_YEAR = rf"(?:(?:,? ?| of | in |-)(?P<year>{YEAR}|'\d\d)\b{UNCOUNTED})"
_MEETING = rf"(?= {SITTING}(?<!s)\b(?! ago))"
_MONTH_DAY = rf"(?P<month>{MONTH})\.? ?(?:the )?(?P<day>\d\d?)(?:{TH}\b|\b{UNCOUNTED}|{_MEETING})"
_DAY_MONTH = rf"(?:the )?(?P<day>\d\d?){TH}?(?: (?:day )?of |[ -])?(?P<month>{MONTH})"
# "On the second" is usually a point or a question. Spelt out, the first three arrive as "1th" to "3th".
_BARE_DAY = rf"(?<!\bin )the (?![123]th(?! of ))(?P<day>\d\d?){TH}(?:{ENDS}|(?= of ))"
_NO_VERB = r"(?!may|mar)"
_M, _W, _D, _N = keys(MONTHS), keys(WEEKDAYS), keys(DIGITS), keys(NUMBER)

RULES = (
    Rule(_M, rf"{_MONTH_DAY}{_IN_YEAR}", _date, also=_N),
    Rule(_M, rf"{_MONTH_DAY}{ENDS}", _date, also=_N),
    Rule(_M, rf"(?<!\bin ){_NO_VERB}{_MONTH_DAY}", _date, also=_N),
    Rule(_M, rf"(?<!\bin ){_MONTH_DAY}", _date, weak=True, also=_N),
    Rule(_M, rf"{_DAY_MONTH}\.?{_IN_YEAR}", _date, also=_N),
    Rule(_M, rf"{_DAY_MONTH}(?:(?<!may)(?<!mar)(?<!march)|(?<=of may)|(?<=of march)|{ENDS})", _date, also=_N),
    Rule(_M, _DAY_MONTH, _date, weak=True, also=_N),
    Rule(_M, rf"(?:the month of )?(?P<month>{MONTH})\.?{_IN_YEAR}", _date, also=_N),
    Rule(_M, rf"the month of (?P<month>{MONTH})", _date, also=keys("month")),
    Rule(_M, rf"(?P<month>{MONTH})(?!'s)", _date, weak=True),
    Rule(
        _M,
        rf"{_WHICH} (?={PLAIN_MONTH}|\w+(?: \d\d?{TH}?)?{ENDS})(?P<month>{MONTH})"
        rf"(?: (?P<day>\d\d?){TH}?{ENDS})?",
        _relative_month,
        also=keys("this last past previous"),
    ),
    Rule(_D, r"\d{4}-\d\d-\d\d[t ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:z|[+-]\d\d:?\d\d)", _timestamp),
    Rule(
        _D,
        r"(?<![a-z]-)(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)(?!-\d\d?\b)",
        _date,
    ),
    Rule(_D, rf"(?P<a>\d\d?)(?P<mark>[-/.])(?P<b>\d\d?)(?P=mark)(?P<year>{YEAR})", _either_order),
    Rule(_D, r"(?P<a>\d\d?)/(?P<b>\d\d?)/(?P<year>\d\d)", _either_order, weak=True),
    Rule(_D, rf"(?<!\bin )(?!24/7)(?P<a>\d\d?)/(?P<b>\d\d?){ENDS}", _either_order, weak=True),
    Rule(_D, rf"(?P<year>{YEAR})-(?P<month>0\d|1[012])(?!-)", _date, weak=True),
    Rule(keys(DIGITS, "twenty thousand"), rf"(?<!\bon )(?P<year>{YEAR})(?!-\d\d\b){ENDS}", _date, weak=True),
    Rule(keys(ORDINAL), _BARE_DAY, _date, weak=True, also=keys("the")),
    Rule(_W, rf"(?P<name>{FULL_WEEKDAY})", _weekday),
    Rule(_W, rf"the (?:last|\d{TH}) {FULL_WEEKDAY} (?:of|in) (?:(?:the|this|last) )?\w+", lambda _: None),
    Rule(_W, rf"(?P<name>{WEEKDAY})(?:{ENDS}|(?= \d| {MONTH}))", _weekday, weak=True),
    Rule(_W, rf"{_WHICH} (?={FULL_WEEKDAY}|\w+{ENDS})(?P<name>{WEEKDAY})", _relative_weekday),
    Rule(
        _W,
        rf"(?:the )?(?P<name>{FULL_WEEKDAY}) before last{ENDS}",
        lambda found: Weekday(WEEKDAYS[found["name"]], 2),
    ),
    Rule(
        keys(f"{name}s" for name in WEEKDAYS),
        rf"(?P<count>[1-9]\d{{0,3}}) (?P<name>{FULL_WEEKDAY})s (?:ago|back)",
        lambda found: Weekday(WEEKDAYS[found["name"]], int(found["count"])),
    ),
)
