"""Meanings as ranges of instants, given a clock, a zone and the sittings."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Protocol

from since._recall.meanings import (
    TODAY,
    Ago,
    Between,
    Date,
    Earlier,
    Hours,
    Meaning,
    Moment,
    NthSitting,
    Past,
    recurs,
    unit_of,
)
from since._recall.periods import NoSuchTime, days_back, days_of
from since._recall.wall_clock import MIDNIGHT
from since._time import EARLIEST, HOUR, MINUTE, SECOND, local_time, tzinfo_of

Range = tuple[int, int]
"""Microseconds; the end is exclusive."""

_ELAPSED = {"second": SECOND, "minute": MINUTE, "hour": HOUR}
_AROUND = HOUR
_DAWN = 5 * 60


class Sittings(Protocol):
    @property
    def current(self) -> int:
        """The number of the sitting that a message sent now would be in; the first is 1."""

    def nth(self, number: int) -> Range | None:
        """None for one that has no activity yet."""


def resolve(meanings: Iterable[Meaning], now: int, end: int, zone: str, sittings: Sittings) -> list[Range]:
    """The ranges, in order and apart, cut off at `end`. A time that never was gives none."""
    found: list[Range] = []
    for meaning in meanings:
        with suppress(ValueError, OverflowError, OSError):  # How `datetime` refuses a date.
            found += _Resolver(now, end, zone, sittings).ranges(meaning)
    merged: list[Range] = []
    for start, stop in sorted((max(start, EARLIEST), min(stop, end)) for start, stop in found):
        if start >= stop:
            continue
        if merged and start <= merged[-1][1]:
            start, earlier_stop = merged.pop()
            stop = max(stop, earlier_stop)
        merged.append((start, stop))
    return merged


class _Resolver:
    def __init__(self, now: int, end: int, zone: str, sittings: Sittings) -> None:
        self._now, self._end, self._zone, self._sittings = now, end, zone, sittings
        self._today = self._day(now)

    def ranges(
        self, meaning: Meaning, near: date | None = None, step: int = -1, *, exact: bool = False
    ) -> list[Range]:
        """`near` and `step` are as in `days_of`. `exact` leaves a point in time without its margin."""
        margin = 0 if exact else _AROUND
        match meaning:
            case NthSitting(number):
                return [self._sitting(number)]
            case Ago("sitting", count):
                return [self._sitting(self._sittings.current - count)]
            case Ago(unit, count) if unit in _ELAPSED:
                elapsed = count * _ELAPSED[unit]
                margin = min(margin, max(elapsed // 2, 2 * MINUTE))
                return [(self._now - elapsed - margin, self._now - elapsed + margin + 1)]
            case Past(unit, count):
                return [(self._past(unit, count), self._end)]
            case Moment(at):
                return [(at - margin, at + margin + 1)]
            case Hours():
                return self._hours(meaning, near, step, margin)
            case Earlier(period):
                limit = self._sitting(self._sittings.current)[0]
                return [(start, min(stop, limit)) for start, stop in self.ranges(period, near, step)]
            case Between():
                return [self._between(meaning)]
        first, stop = days_of(meaning, self._today, near, step)
        return [(self._instant(first), self._instant(stop))]

    def _day(self, at: int) -> date:
        return local_time(at, self._zone).date()

    def _instant(self, day: date, minutes: int = 0, fold: int = 0) -> int:
        wall = datetime.combine(day, time()) + timedelta(minutes=minutes)
        return round(wall.replace(tzinfo=tzinfo_of(self._zone), fold=fold).timestamp()) * SECOND

    def _sitting(self, number: int) -> Range:
        """An empty range at either edge stands for one out of bounds, so that a span keeps its rest."""
        if number < 1:
            return EARLIEST, EARLIEST
        return self._sittings.nth(number) or (self._end, self._end)

    def _past(self, unit: str, count: int) -> int:
        if unit in _ELAPSED:
            return self._now - count * _ELAPSED[unit]
        try:
            return self._instant(days_back(unit, count, self._today))
        except (ValueError, OverflowError):  # Longer ago than the calendar goes.
            return EARLIEST

    def _hours(self, hours: Hours, near: date | None, step: int, margin: int) -> list[Range]:
        day = days_of(hours.day or TODAY, self._today, near, step).first
        found = self._windows(hours, day, margin)
        if hours.day is None and all(start > self._now for start, _ in self._windows(hours, day, 0)):
            return self._windows(hours, day - timedelta(1), margin)
        if hours.day == TODAY and self._now < self._instant(day, _DAWN):
            # In the small hours "tonight" began yesterday, and "this morning" at midnight.
            if all(end >= MIDNIGHT for _, end in hours.windows):
                return self._windows(hours, day - timedelta(1), margin)
            if hours.windows[0][0] == _DAWN != hours.windows[0][1]:
                return [(self._instant(day), self._end)]
        return found

    def _windows(self, hours: Hours, day: date, margin: int) -> list[Range]:
        found = []
        for start, end in hours.windows:
            if start == end:  # When clocks go back, a time happens twice.
                points = {self._instant(day, start, fold) for fold in (0, 1)}
                found += [(at - margin, at + (margin or MINUTE)) for at in sorted(points)]
            else:
                last = max(self._instant(day, end - 1, fold) for fold in (0, 1))
                found.append((self._instant(day, start), last + MINUTE))
        return found

    def _edges(self, meaning: Meaning, near: date | None = None, step: int = -1) -> Range:
        found = self.ranges(meaning, near, step, exact=True)
        if not found:
            raise NoSuchTime
        return found[0][0], found[-1][1]

    def _between(self, span: Between) -> Range:
        first, last = span.first, span.last
        if first is None or last is None:
            start, stop = self._edges(first or last or TODAY)
            if last is None:
                return stop if span.exclusive else start, self._end
            return EARLIEST, start if span.exclusive else stop
        one = self._edges(first)
        if recurs(last) and one[0] > EARLIEST:
            other = self._edges(last, self._day(one[0]), 1)
            if other[0] > self._now and isinstance(last, Date):
                other = self._nearer_if_reversed(one, other, self._edges(last))
        else:
            other = self._edges(last)
            if recurs(first) and unit_of(last) != "sitting":
                one = self._edges(first, self._day(other[1] - 1))
        return min(one[0], other[0]), max(one[1], other[1])

    def _nearer_if_reversed(self, first: Range, ahead: Range, behind: Range) -> Range:
        """The end of "between June 9th and June 3rd" is not next year's."""
        same_year = self._day(behind[0]).year == self._day(first[0]).year
        return behind if same_year and first[0] - behind[0] < ahead[0] - first[0] else ahead
