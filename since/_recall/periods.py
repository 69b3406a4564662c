"""Meanings as runs of calendar days. No zones here, so no daylight saving either."""

from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from since._recall.meanings import Ago, Date, Meaning, Portion, Shifted, Weekday, Within


class NoSuchTime(ValueError):
    """The words name a time that never was, such as February 30th."""


class Days(NamedTuple):
    first: date
    stop: date  # Exclusive.


def days_of(meaning: Meaning, today: date, near: date | None = None, step: int = -1) -> Days:
    """The days of a meaning. One that recurs is sought from `near`, backward or (`step` 1) forward."""
    match meaning:
        case Ago(unit, count):
            return _unit_ago(unit, count, today)
        case Date():
            return _date(meaning, today, near or today, step)
        case Weekday(number, None) if near is not None:
            return _run(near + timedelta(step * ((number - near.weekday()) * step % 7)))
        case Weekday(number, back):
            latest = (today.weekday() - number) % 7 or 7
            return _run(today - timedelta(latest + 7 * ((back or 1) - 1)))
        case Within(inner, outer):
            whole = days_of(outer, today, near, step)
            found = days_of(inner, today, whole.first, 1)
            if found.first < whole.stop:
                return found
        case Portion(period, start, stop):
            first, end = days_of(period, today, near, step)
            low, high, _ = slice(start, stop).indices((end - first).days)
            return Days(first + timedelta(low), first + timedelta(high))
        case Shifted(origin, days, unit):
            return _unit_ago(unit, 0, days_of(origin, today, near, step).first + timedelta(days))
    raise NoSuchTime


def days_back(unit: str, count: int, today: date) -> date:
    """The same day so many units ago, or the nearest that its month has."""
    if unit in ("day", "week"):
        return today - timedelta(count * (7 if unit == "week" else 1))
    month = _month(today.year, today.month - count * (12 if unit == "year" else 1))
    return min(month.first + timedelta(today.day - 1), month.stop - timedelta(1))


def _run(first: date, length: int = 1) -> Days:
    return Days(first, first + timedelta(length))


def _month(year: int, month: int) -> Days:
    """`month` may lie outside 1 to 12."""
    return Days(*(date(year + index // 12, index % 12 + 1, 1) for index in (month - 1, month)))


def _year(year: int) -> Days:
    return Days(date(year, 1, 1), date(year + 1, 1, 1))


def _unit_ago(unit: str, count: int, today: date) -> Days:
    monday = today - timedelta(today.weekday())
    match unit:
        case "day":
            return _run(today - timedelta(count))
        case "week":
            return _run(monday - timedelta(weeks=count), 7)
        case "weekend":
            return _run(monday + timedelta(5 - 7 * count), 2)
        case "month":
            return _month(today.year, today.month - count)
        case "year":
            return _year(today.year - count)
    raise NoSuchTime


def _date(named: Date, today: date, near: date, step: int) -> Days:
    if named.year is not None:
        return _exact(named.year, named.month, named.day)
    if named.last:
        near, step = today, -1
    for tries in range(9):  # February 29th can be eight years away.
        with suppress(ValueError):
            if named.month is None:
                month = _month(near.year, near.month + step * tries).first
                found = _exact(month.year, month.month, named.day)
            else:
                found = _exact(near.year + step * tries, named.month, named.day)
            if found.stop > near if step > 0 else (found.stop if named.last else found.first) <= near:
                return found
    raise NoSuchTime


def _exact(year: int, month: int | None, day: int | None) -> Days:
    if month is None:
        return _year(year)
    first = date(year, month, 1 if day is None else day)
    return _month(year, month) if day is None else _run(first)
