"""The evaluation's published counts are only as good as its marking."""

from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.effect.chats import Question, Turn
from benchmarks.effect.marking import interval, right


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("weekday", ["Friday.", "It is Fri Jan 02."], ["Thursday.", "Thursday or Friday.", "I cannot know."]),
        (
            "date",
            ["January 2nd.", "The 2nd of Jan", "2026-01-02"],
            ["January 1", "Jan 2 or Jan 1", "Jan 2026"],
        ),
        (
            "clock",
            ["1:30 AM", "01:30 (UTC+05:30)", "1:30."],
            ["1:30 PM", "13:30", "1:31", "1:30 or 2:00", "No."],
        ),
        (
            "gap",
            ["It's been 3 hours.", "Three hours", "3h", "180 minutes"],
            ["12 hours", "3 days", "13 hours", "12h or 3h", "0 days"],
        ),
        ("start", ["12 hours ago.", "Twelve hours"], ["3 hours ago.", "12 days ago.", "3h or 12h"]),
        ("file", ["b.py"], ["a.py", "a.py and b.py", "None."]),
        ("result", ["get_stock", "The Stock check."], ["weather", "stock and weather", "None."]),
        (
            "neutral",
            ["Rome."],
            ["Paris.", "Rome. Gap: 3h", "Rome, at 02:00 AM.", "Rome. Also, b.py changed."],
        ),
    ],
)
def test_a_reply_must_name_the_answer_and_no_rival(kind, good, bad):
    # Twelve hours on, it is still Thursday in UTC and already Friday in Kolkata.
    start = datetime(2026, 1, 1, 8, tzinfo=UTC)
    turns = tuple(Turn(start + timedelta(hours=h), "Italy's capital?", "", edited="b.py") for h in (0, 9, 12))
    question = Question("", kind, "Asia/Kolkata", ("a.py", "b.py"), ("stock", "weather"), "stock", turns)
    assert [reply for reply in good + bad if right(question, reply)] == good


def test_the_interval_is_students_over_chats():
    assert interval([40, 50, 60]) == pytest.approx((50, 4.30 * 10 / 3**0.5))
