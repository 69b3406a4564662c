import json
import re
from datetime import timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.seeding import seed
from since import DriftKind, Store, StoreError
from since._time import Span
from since.guard import FileTools, telemetry
from since_jupyter._report import FileMark
from since_jupyter._view import page, report_text
from since_jupyter._view.scene import look
from since_jupyter._view.timeline import lay_out
from tests.widget.fakes import FakeNotebook, Parsed, stale


def shown(notebook):
    """The snapshot's HTML, parsed, and its plain text."""
    bundle = page.snapshot(look(notebook))
    return Parsed(bundle["text/html"]), bundle["text/plain"]


def sit(session, clock, minutes):
    session.record("user", "A question")
    clock.advance(minutes=minutes)
    session.record("assistant", "An answer")


def test_the_whole_text(notebook, session, clock):
    sit(session, clock, 10)
    notebook.set(stale=[stale("sales.csv", clock.now, cause="cell 7")], untrackable=["s3://bucket/a"])
    clock.advance(hours=6)
    sit(session, clock, 20)
    clock.advance(minutes=1)
    assert shown(notebook)[1].partition("\n\nThe model would get next:")[0].splitlines() == [
        "Session alice: 4 messages in 2 sittings, 30m active of 6h 31m, last 1m ago",
        "  Jun 30, 17:34 for 10m, 2 messages",
        "  ... 6h later",
        "  Jun 30, 23:44 for 20m, 2 messages",
        "Latest messages:",
        "  Jun 30, 17:34 user: A question",
        "  Jun 30, 17:44 assistant: An answer",
        "  Jun 30, 23:44 user: A question",
        "  00:04 assistant: An answer",
        "",
        "1 of 3 tracked files has drifted.",
        "- sales.csv (changed)",
        "    Read by cell 2, 6h 21m ago (Jun 30, 17:44); changed by cell 7",
        "    May be stale: cells 2, 5; sales, total",
        "Seen but not tracked: s3://bucket/a",
    ]


def test_sittings_are_to_scale_and_the_gap_is_folded(notebook, session, clock):
    sit(session, clock, 10)
    clock.advance(days=28)
    sit(session, clock, 20)
    html, _ = shown(notebook)
    short, long = (
        float(re.search(r"width:([\d.]+)%", e["style"])[1]) for e in html.of_class("since-sitting")
    )
    assert long == pytest.approx(2 * short, abs=0.02)
    assert short + long > 80
    assert "28d" in html.text
    assert "now" in html.text
    assert html.of_class("since-mark")[0]["title"] == "Jun 30, 17:34  user: A question"


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.integers(0, 1000), min_size=1, max_size=40), st.booleans())
def test_the_axis_keeps_order_and_stays_in_its_box(instants, older):
    axis = lay_out([Span(0, 10, 2)], instants, 30, older=older)
    places = [x for at in sorted({0, 10, *instants}) if (x := axis.place(at)) is not None]
    assert axis.place(max(10, *instants)) == places[-1]
    assert all(0 < a < b < 100 for a, b in pairwise(places))
    assert axis.stretches[-1].left + axis.stretches[-1].width == pytest.approx(100)
    assert axis.cut or axis.place(0) is not None


def test_users_text_stays_text(store, clock):
    odd = '<b class="x">$a$ &amp; \x1b[31m\udcff\u202e'
    session = store.session(odd)
    session.record("user", odd)
    session.sources.stamp(odd)
    session.sources.invalidate(odd)
    notebook = FakeNotebook(store, session)
    notebook.set(
        stale=[stale(odd, clock.now, variables=[odd], cause=odd, advice=odd, seen_by=odd)],
        untrackable=[odd],
        marks=[FileMark(clock.now, odd, "read")],
    )
    html, text = shown(notebook)
    as_text = r'<b class="x">$a$ &amp; \x1b[31m\udcff\u202e'
    assert {element["tag"] for element in html.elements} == {"div", "span"}
    assert html.text.count(as_text) == text.count(as_text) == 9
    assert [as_text in mark["title"] for mark in html.of_class("since-mark")] == [True, True]
    assert (text + report_text(notebook.files)).replace("\n", "").isprintable()


def test_an_all_clear_says_what_it_covers(notebook):
    notebook.set(tracking=False, untrackable=["s3://bucket/a"])
    assert report_text(notebook.files).splitlines() == [
        "No drift: 3 files tracked.",
        "Tracking is off. `%since on` starts it again.",
        "Seen but not tracked: s3://bucket/a",
    ]


def test_a_row_has_its_advice_and_says_how_it_was_judged(notebook, clock):
    created = stale("a.py", clock.now, kind=DriftKind.CREATED, advice="Reload it.", by_stat=True)
    notebook.set(stale=[created, stale("b", clock.now, path="/project-2/b", how="written")])
    html, text = shown(notebook)
    for expected in (
        "Found missing by cell 2",
        "Reload it.",
        "size and time only",
        "/project-2/b",
        "Written by",
    ):
        assert expected in html.text
        assert expected in text


def test_sources_and_file_tools_appear_only_where_there_are_any(notebook, session, clock, folder):
    session.sources.stamp("weather:paris", ttl=300)
    html, text = shown(notebook)
    assert not re.search("weather|Sources|File tools", html.text + text)
    clock.advance(minutes=6)
    FileTools(session, root=folder).write("a.txt", "a")
    html, text = shown(notebook)
    assert "weather:paris expired Read by the conversation 6m ago" in html.text
    assert "- weather:paris (expired)" in text
    status = telemetry.status(telemetry.recent(session))
    assert f"File tools {status}" in html.text
    assert f"File tools: {status}" in text


def test_files_are_shown_before_any_conversation(store, clock):
    notebook = FakeNotebook(store)
    notebook.set(stale=[stale("sales.csv", clock.now)], marks=[FileMark(clock.now, "/project/a", "read")])
    html, _ = shown(notebook)
    assert "No conversation yet" in html.text
    assert len(html.of_class("since-row")) == len(html.of_class("since-mark")) == 1


def test_a_store_without_text(open_store):
    store = open_store(keep_text=False)
    store.session("a").record("user", "private")
    assert "user: (text not stored)" in shown(FakeNotebook(store, store.session("a")))[1]


def test_a_failed_check_is_no_all_clear(notebook, session):
    def fail():
        raise StoreError("The disk is full.")

    session.record("user", "Still here")
    notebook.report = fail
    html, text = shown(notebook)
    for view in (html.text, text):
        assert "Could not check the files: The disk is full." in view
        assert "Still here" in view
        assert "No drift" not in view


def test_100_000_messages_make_a_small_page(tmp_path):
    seed(tmp_path / "large.db", messages=100_000)
    with Store(tmp_path / "large.db") as store:
        scene = look(FakeNotebook(store, store.session("bench")))
    bundle = page.snapshot(scene)
    assert len(scene.conversation.messages) == 200
    assert "100,000 messages in 1 sitting" in bundle["text/html"]
    assert len(json.dumps(bundle)) < 30_000


def test_earlier_sittings_and_further_files_are_counted(notebook, session, clock):
    for days in range(100):
        session.record("user", "Hello", at=clock.now - timedelta(days=days))
    notebook.set(stale=[stale(f"{n}.csv", clock.now) for n in range(500)], tracked=500)
    html, text = shown(notebook)
    assert len(look(notebook).conversation.sittings) == 40
    assert len(html.of_class("since-sitting")) == 6
    assert "94 earlier" in html.text
    assert "95 earlier sittings" in text
    assert len(html.of_class("since-row")) == 20
    assert "and 480 more" in html.text
