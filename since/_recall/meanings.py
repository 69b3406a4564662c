"""What a phrase means, before any clock or zone is known."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Ago:
    """The unit that lies so many back; 0 is the current one."""

    unit: str
    count: int


@dataclass(frozen=True, slots=True)
class Past:
    """From so many units back until now."""

    unit: str
    count: int


@dataclass(frozen=True, slots=True)
class Date:
    """A day, a month, a quarter or a year. `last` passes over one that has not ended."""

    year: int | None = None
    month: int | None = None
    day: int | None = None
    last: bool = False
    quarter: bool = False  # It runs for three months from `month`.
    swappable: bool = False  # As in "9/5", which only a weekday settles.
    weekday: int | None = None


@dataclass(frozen=True, slots=True)
class Weekday:
    """Monday is 0. `back` counts such days before today, and is None where the phrase does not say."""

    number: int
    back: int | None = None


@dataclass(frozen=True, slots=True)
class Within:
    """A day or month inside a longer period: "Monday last week"."""

    inner: Date | Weekday
    outer: "Meaning"


@dataclass(frozen=True, slots=True)
class Portion:
    """Days of a period, by their indexes as in a slice: "the first week of June"."""

    whole: "Meaning"
    start: int
    stop: int | None


@dataclass(frozen=True, slots=True)
class Shifted:
    """The day or week that lies so many days from a day: "two days before June 5th"."""

    origin: "Meaning"
    days: int
    unit: str = "day"


@dataclass(frozen=True, slots=True)
class Hours:
    """Minutes on the wall clock, which may run past midnight, of a day or else the latest such.

    There are two windows where "at 3" does not say which 3. An empty one is a clock time.
    """

    windows: tuple[tuple[int, int], ...]
    day: "Meaning | None" = None


@dataclass(frozen=True, slots=True)
class Moment:
    """A timestamp that carries its own offset, in microseconds."""

    at: int


@dataclass(frozen=True, slots=True)
class NthSitting:
    """Counted from the first, which is 1."""

    number: int


@dataclass(frozen=True, slots=True)
class Earlier:
    """What came of a period before the current sitting."""

    period: "Meaning"


@dataclass(frozen=True, slots=True)
class Between:
    """Both ends are included, unless `exclusive`. None leaves that end open."""

    first: "Meaning | None"
    last: "Meaning | None"
    exclusive: bool = False


@dataclass(frozen=True, slots=True)
class Zoned:
    """A meaning whose clock times are those of another zone."""

    meaning: "Meaning"
    zone: str


_Days = Ago | Date | Weekday | Within | Portion | Shifted
Meaning = _Days | Past | Hours | Moment | NthSitting | Earlier | Between | Zoned

TODAY = Ago("day", 0)


@dataclass(frozen=True, slots=True)
class Piece:
    """A meaning and its place in the text. A `weak` one may be no time at all, like "march"."""

    start: int
    end: int
    meaning: Meaning
    weak: bool = False


def unit_of(meaning: Meaning) -> str | None:
    """The unit of which a meaning names exactly one."""
    match meaning:
        case Ago(unit) | Shifted(unit=unit):
            return unit
        case Date(quarter=True):
            return "quarter"
        case Date(_, month, day):
            return "day" if day is not None else "year" if month is None else "month"
        case Weekday():
            return "day"
        case Within(inner):
            return unit_of(inner)
        case NthSitting():
            return "sitting"
    return None


def recurs(meaning: Meaning) -> bool:
    """Whether it comes round again, and so could as well lie ahead."""
    match meaning:
        case Date(year=None, last=False) | Weekday(back=None):
            return True
        case Hours(_, day):
            return day is None or recurs(day)
        case Portion(whole):
            return recurs(whole)
        case Between(first, last):
            return all(recurs(end) for end in (first, last) if end is not None)
    return False
