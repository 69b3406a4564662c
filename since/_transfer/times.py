"""The times in a log, as people and programs write them."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from functools import cache, lru_cache

from since._errors import UsageError, warn
from since._time import DAY, EARLIEST, SECOND, instant, tzinfo_of, zone_name
from since._transfer.reading import BadFile, BadValue, shown

ORDERS = ("dmy", "mdy")

_LONGEST = 100
_NUMBER = re.compile(r"\d+([.,]\d+)?([eE]\+?\d\d?)?", re.ASCII)
_COMPACT = re.compile(r"(19|20)\d{6}(\d{4}|\d{6})?")
_CLOCK = re.compile(
    r"(?:T|\bat |(?<![\d:+]))(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([ap])\.? ?m\b\.?)?"
    r" ?((?:utc|gmt)? ?[+-]\d\d?:?(?:\d\d)?|[a-z]+/[\w/+-]+|[a-z]{1,5}\b)?(?: \([\w ]+\))?",
    re.ASCII | re.IGNORECASE,
)
# `fromisoformat` takes "14.30" for a fraction of a second past 14:00, and a day's offset for its hour.
_MISREAD = re.compile(r"[T ]\d\d(:\d\d)?[.,]\d|^\d{4}-\d\d-\d\d[+-]", re.ASCII)
# Other languages' ways, each with how the patterns here expect it.
_REWRITES = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]", r"\1-\2-\3 "),
        (r"(?:星期|[周週]).|.(?:曜日|요일)|\([月火水木金土日월화수목금토일]\)", " "),
        (r"(\d) ?(?:h|[時时点시]) ?(\d\d?) ?(?:min|[分분]) ?(\d\d?) ?(?:s\b|[秒초])", r"\1:\2:\3"),
        (r"(\d) ?(?:h|[時时点시]) ?(\d\d)(?: ?(?:min|[分분]))?", r"\1:\2"),
        (r"\b(?:uhr|um|om|klo?|à|às|alle|ore|pukul|o|v|a las?|del?|den)\b\.?", " "),
        (r"\b[воч]\b\.?|(?<=\d\d) ?[грr]\.", " "),  # noqa: RUF001
        (r"\s+", " "),
        (r"(?:(?<=\d[T ])|(?<=\d, ))(\d\d?)\.(\d\d)\.(\d\d)(?![\d.])", r"\1:\2:\3"),
        (r"(?:(?<=\d[T ])|(?<=\d, ))(\d\d?)\.(\d\d)(?![\d.])", r"\1:\2"),
        # Only after a whole year: these languages put a short one first, where it looks like a day.
        (r"(\d{4}\D.*?)(?:上午|凌晨|早上|清晨|午前|오전|öö|\bam) ?([\d:]+)$(?<=:\d\d)", r"\1 \2 AM"),
        (r"(\d{4}\D.*?)(?:下午|中午(?=12)|晚上(?!12)|午後|오후|ös|\bpm) ?([\d:]+)$(?<=:\d\d)", r"\1 \2 PM"),
        (r"(?<=:\d\d) ?(?:π\.μ\.|ص)$", " AM"),
        (r"(?<=:\d\d) ?(?:μ\.μ\.|م)$", " PM"),
        (r"^(\d{4}\. ?\d\d?\. ?\d\d?|\d\d?\. ?\d\d?\. ?\d{4})\.", r"\1"),
    )
]
_WORD = re.compile(r"[^\s\d.,/-]+")
_DAY_AND_YEAR = re.compile(r"(\d\d?) (\d{4})|(\d{4}) (\d\d?)")
_SERIAL_DAYS = 36_526, 73_051  # 2000 to 2100, as spreadsheets count.
_SERIAL_START = datetime(1899, 12, 30)  # noqa: DTZ001 - a spreadsheet's times have no zone
_YEAR_FIRST = re.compile(r"(\d{4})[-/.] ?(\d\d?)[-/.] ?(\d\d?)", re.ASCII)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)", re.ASCII)
_NAMED_MONTH = re.compile(r"jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec", re.IGNORECASE)


class Times:
    """Reads one file's times under both orders of day and month, until the file rules one out."""

    def __init__(self, zone: str | None, order: str | None, now: int) -> None:
        self._zone = None if zone is None else tzinfo_of(zone)
        self._row_zone: object = None
        self._latest = now + DAY
        self._possible = [order in (None, each) for each in ORDERS]
        self._ambiguous: BadFile | None = None
        self._out_of_range: list[BadFile | None] = [None, None]
        self._unclear_hour: int | None = None
        self._previous = [EARLIEST, EARLIEST]

    def read(self, value: object, line: int, zone: object = None) -> tuple[int, int]:
        """The instant if days come first, and if months do. `zone` is the row's own."""
        self._row_zone = zone
        found = _readings(value)
        if not isinstance(found, tuple):
            at = found if isinstance(found, int) else self._instant(found, value, line, 0)
            if not EARLIEST + DAY <= at <= self._latest:
                raise _out_of_range(value)
            self._previous = [at, at]
            return at, at
        self._possible = [was and each is not None for was, each in zip(self._possible, found, strict=True)]
        if not any(self._possible):
            raise BadValue(
                f"the time {shown(value)} does not fit the order of day and month in earlier rows or in "
                "--date-order. Write every date the same way."
            )
        for order, reading in enumerate(found):
            if reading is not None:
                at = self._previous[order] = self._instant(reading, value, line, order)
                if not EARLIEST + DAY <= at <= self._latest and self._out_of_range[order] is None:
                    self._out_of_range[order] = BadFile(line, _out_of_range(value))
        if self._ambiguous is None and found[0] != found[1]:
            remedy = "Pass --date-order dmy or --date-order mdy."
            self._ambiguous = BadFile(line, f"{shown(value)} could have the day or the month first. {remedy}")
        return self._previous[0], self._previous[1]

    def settle(self) -> int:
        """Which of each pair of instants is meant, once the whole file is read."""
        if all(self._possible) and self._ambiguous is not None:
            raise self._ambiguous
        order = self._possible.index(True)
        if (problem := self._out_of_range[order]) is not None:
            raise problem
        if self._unclear_hour is not None:
            warn(
                f"Line {self._unclear_hour} has a time that a change of the clocks repeats or skips, so it "
                "may be an hour off. Times with offsets avoid this."
            )
        return order

    def _instant(self, when: datetime, value: object, line: int, order: int) -> int:
        if when.tzinfo is None:
            own = str(self._row_zone or "").strip()
            if (zone := _zone(own) if own else self._zone) is None:
                kind = ", a spreadsheet's count of days," if _is_serial(str(value).strip()) else ""
                raise BadValue(f"the time {shown(value)}{kind} has no zone. Pass --timezone, such as UTC.")
            when = when.replace(tzinfo=zone)
        at = instant(when, "time")
        if when.tzinfo is UTC or when.utcoffset() == (again := when.replace(fold=1)).utcoffset():
            return at
        self._unclear_hour = self._unclear_hour or line
        later = instant(again, "time")
        # A log that steps back inside the repeated hour has reached its second pass.
        return later if at < self._previous[order] <= later else at


def _readings(value: object) -> int | datetime | tuple[datetime | None, datetime | None]:
    text = str(value).strip() if type(value) in (str, int, float) else ""
    if 0 < len(text) <= _LONGEST:
        with suppress(ValueError, ArithmeticError):
            if _COMPACT.fullmatch(text):
                return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
            if _is_serial(text):
                return _SERIAL_START + timedelta(seconds=round(Decimal(text.replace(",", ".")) * 86_400))
            if _NUMBER.fullmatch(text):
                return _epoch(text)
            if not _MISREAD.search(text):
                with suppress(ValueError):
                    return datetime.fromisoformat(text)
            return _written_out(_rewritten(text))
    raise BadValue(f"{shown(value)} is not a date and time. Write it like 2025-06-25T14:30:00Z.")


def _is_serial(text: str) -> bool:
    first, last = _SERIAL_DAYS
    return _NUMBER.fullmatch(text) is not None and first <= float(text.replace(",", ".")) < last


def _rewritten(text: str) -> str:
    if not text.isascii():  # Other digits, other spaces and commas, and marks of the writing direction.
        kept = (c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf")
        text = "".join(str(unicodedata.decimal(c, c)) for c in kept).replace("\u060c", ",")
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def _epoch(text: str) -> int:
    number = Decimal(text.replace(",", "."))
    if "e" in text.lower() and len(number.as_tuple().digits) < 10:
        raise BadValue(f"the time {text} has lost digits, as in a spreadsheet. Save it with all of them.")
    if number < 10**8:  # Seconds since some start, or a row's number.
        raise BadValue(f"{text} is too small for a time since 1970. Write it like 2025-06-25T14:30:00Z.")
    for limit in (10**11, 10**14, 10**17):  # Seconds, milliseconds, microseconds; then nanoseconds.
        if number < limit:
            return round(number * SECOND * 10**11 / limit)
    return round(number / 1000)


def _written_out(text: str) -> datetime | tuple[datetime | None, datetime | None]:
    clock = time()
    if found := _CLOCK.search(text):
        hour, half = int(found[1]), (found[5] or "").lower()
        if half:
            if hour > 12:
                raise ValueError(text)
            hour = hour % 12 + 12 * (half == "p")
        fraction = int((found[4] or "").ljust(6, "0")[:6])
        clock = time(hour, int(found[2]), int(found[3] or 0), fraction, _zone(found[6]) if found[6] else None)
        text = f"{text[: found.start()]} {text[found.end() :]}"
    days = _days(text.strip(" ,"))
    if any(day and day.year < 1900 for day in (days if isinstance(days, tuple) else [days])):
        raise ValueError(text)  # Of another calendar.
    if isinstance(days, date):
        return datetime.combine(days, clock)
    first, second = (None if day is None else datetime.combine(day, clock) for day in days)
    return first, second


@lru_cache(maxsize=64)
def _zone(text: str) -> tzinfo | None:
    try:
        return tzinfo_of(zone_name(text))
    except UsageError as error:
        raise BadValue(f"the time's zone cannot be used. {error}") from None


@lru_cache(maxsize=1024)
def _days(text: str) -> date | tuple[date | None, date | None]:
    if found := _YEAR_FIRST.fullmatch(text):
        return date(int(found[1]), int(found[2]), int(found[3]))
    if found := _YEAR_LAST.fullmatch(text):
        one, two, year = int(found[1]), int(found[3]), int(found[4])
        year += 2000 if len(found[4]) == 2 else 0
        day_first, month_first = _date(year, two, one), None if found[2] == "." else _date(year, one, two)
        if day_first or month_first:
            return day_first, month_first
    elif (named := _with_named_month(text)) is not None:
        return named
    elif _NAMED_MONTH.search(text):
        from dateutil import parser

        # The parser fills in what is missing, which two different defaults bring to light.
        defaults = (datetime(2000, 1, 1), datetime(2004, 3, 2, 1))  # noqa: DTZ001 - only days are used
        a, b = (parser.parse(text, default=each, dayfirst=True, ignoretz=True) for each in defaults)
        if a.date() == b.date() and (a.hour, b.hour) == (0, 1):
            return a.date()
    raise ValueError(text)


def _with_named_month(text: str) -> date | None:
    """A day, a month's name, a year and perhaps a weekday, where all languages that have the words agree."""
    words = _WORD.findall(text.casefold())
    numbers = _DAY_AND_YEAR.fullmatch(" ".join(re.findall(r"\d+", text)))
    # "mar" is a weekday too, and then comes first.
    found = {
        months[word]
        for months, weekdays in (_calendars() if numbers else ())
        for word in [each for each in words if each in months][-1:]
        if words.count(word) <= 1 + (word in weekdays) and weekdays >= set(words) - {word}
    }
    if numbers is None or len(found) != 1:
        return None
    return date(int(numbers[2] or numbers[3]), found.pop(), int(numbers[1] or numbers[4]))


@cache
def _calendars() -> list[tuple[dict[str, int], set[str]]]:
    """For each language that pendulum has, its months by name and the words of its weekdays."""
    from pkgutil import iter_modules

    import pendulum.locales
    from pendulum.locales.locale import Locale

    found = []
    for module in iter_modules(pendulum.locales.__path__):
        if module.ispkg:
            names = Locale.load(module.name).get("translations")
            months = [pair for size in ("wide", "abbreviated") for pair in names["months"][size].items()]
            days = [day for size in ("wide", "abbreviated") for day in names["days"][size].values()]
            by_name = {name.casefold().rstrip("."): number for number, name in months}
            found.append((by_name, set(_WORD.findall(" ".join(days).casefold()))))
    return found


def _date(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day)
    except ValueError:
        return None


def _out_of_range(value: object) -> BadValue:
    return BadValue(f"the time {shown(value)} is over a day ahead, or too early. Give the time it was sent.")
