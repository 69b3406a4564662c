"""The model is told the right time, whatever the loop or the host's clock does."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from since import SinceWarning, Store
from since._session import now_of
from tests.chat.bot import block_of
from tests.support import HEADER, assistant, said, user


def tool_round(number):
    call = {"id": f"c{number}", "type": "function", "function": {"name": "work", "arguments": "{}"}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": f"c{number}", "content": "done"},
    ]


def test_long_tool_loop_is_told_the_time_each_sitting_gap_and_on_a_new_date(session, clock):
    clock.advance(hours=5, minutes=26)
    history, told = [user("Work all night.")], []
    for number in range(19):
        turn = session.prepare(history)
        told += [turn.block.splitlines()[1]] if turn.block else []
        history += tool_round(number)
        turn.finish(history[-2])
        clock.advance(minutes=10)
    assert [line[5:30] for line in told] == [
        "Tue Jun 30 2026, 11:00 PM",
        "Tue Jun 30 2026, 11:40 PM",
        "Wed Jul 01 2026, 12:00 AM",
        "Wed Jul 01 2026, 12:40 AM",
        "Wed Jul 01 2026, 01:20 AM",
        "Wed Jul 01 2026, 02:00 AM",
    ]


def test_summary_in_the_same_instant_keeps_the_counts(session):
    session.prepare([user("Work.")]).finish("Done.")
    block = session.prepare([user("Summary: work."), assistant("Noted."), user("Thanks.")]).block
    assert block.endswith("3 messages")


def test_summary_inside_a_loop_gets_the_time_again_and_keeps_the_counts(session, clock):
    session.prepare([user("Work.")]).finish(tool_round(0)[0])
    clock.advance(minutes=1)
    history = [user("Summary: the person asked for work."), *tool_round(0)]
    turn = session.prepare(history)
    assert turn.block == f"{HEADER}\nNow: Tue Jun 30 2026, 05:35 PM (evening), UTC+05:30"
    turn.finish("Done.")
    after = session.prepare([*history, assistant("Done."), user("Thanks.")])
    assert after.block.endswith("Session: started 1m ago, 1m active across 1 sitting, 3 messages")


def test_loop_whose_history_the_provider_holds_is_not_told_the_time_on_every_round(session, clock):
    session.prepare([user("Work.")])
    told = []
    for number in range(4):
        clock.advance(minutes=10)
        result = {"type": "function_call_output", "call_id": f"c{number}", "output": "done"}
        told.append(session.prepare([result]).block is not None)
    assert told == [False, False, False, True]


@pytest.mark.parametrize("earlier_turns", [0, 3])
def test_session_recovers_from_a_turn_whose_clock_ran_a_year_ahead(bot, store, clock, folder, earlier_turns):
    history = []
    for number in range(earlier_turns):
        bot.say(history, f"right {number}")
    clock.advance(days=365)
    bot.say(history, "wrong")
    bot.session.files.stamp("a.txt")
    bot.session.sources.stamp("price", ttl=60)
    clock.advance(days=-365, minutes=1)
    with pytest.warns(SinceWarning, match="over a day ahead of the clock"):
        bot.say(history, "right again")
    (folder / "a.txt").touch()
    for days in (3, 30):
        clock.advance(days=days)
        block = block_of(bot.say(history, f"after {days}")[-1])
        assert f"Gap: {days}d since" in block
    assert "a.txt (created) - found missing 33d ago" in block and "price (expired) - read 33d ago" in block
    assert said(bot.session) == [(message["role"], message["content"]) for message in history]
    assert max(message.at for message in bot.session.messages()) == clock.now
    clock.advance(days=2)
    assert store.prune(timedelta(days=1)) == 1


@pytest.mark.parametrize("behind", [5, 365])
def test_clock_that_is_behind_moves_no_history_and_guesses_no_gap(bot, clock, behind):
    history = []
    for number in range(10):
        clock.advance(days=1)
        bot.say(history, f"day {number}")
    before = bot.session.messages()
    clock.advance(days=-behind)
    assert "Gap:" not in bot.session.block() + block_of(bot.say(history, "wrong")[-1])
    clock.advance(days=behind + 2)
    assert "Gap: 2d since" in block_of(bot.say(history, "right")[-1])
    assert bot.session.messages()[:20] == before


def test_clock_that_is_behind_does_not_move_weeks_of_history_to_an_old_message(session, clock):
    for days in (0, 700, 10, 10):
        clock.advance(days=days)
        session.record("user", "real")
    before = session.messages()
    clock.advance(days=-365)
    session.record("user", "wrong")
    assert session.messages()[:4] == before


@pytest.mark.parametrize("year", [1970, 2020])
def test_machine_whose_clock_was_reset_moves_nothing(target, monkeypatch, year):
    with Store(target) as store, monkeypatch.context() as patch:
        session = store.session("a")
        session.record("user", "old", at=datetime(2019, 1, 1, tzinfo=UTC))
        session.record("user", "today")
        before = session.messages()
        patch.setattr(time, "time_ns", lambda: int(datetime(year, 1, 2, tzinfo=UTC).timestamp()) * 10**9)
        session.record("user", "wrong")
        assert session.messages()[:2] == before


def test_machine_recovers_from_its_own_clock_having_run_ahead(target, monkeypatch):
    with Store(target) as store:
        session = store.session("a")
        right = session.record("user", "right").at
        with monkeypatch.context() as patch:
            ahead = time.time_ns() + 365 * 86400 * 10**9
            patch.setattr(time, "time_ns", lambda: ahead)
            session.record("user", "wrong")
        with pytest.warns(SinceWarning, match="ahead of the clock"):
            session.record("user", "right again")
        assert [message.at - right < timedelta(hours=1) for message in session.messages()] == [True] * 3


def test_another_worker_forgets_the_times_that_were_moved(open_store, clock):
    one, other = open_store().session("a"), open_store().session("a")
    one.record("user", "right")
    clock.advance(days=365)
    history = [user("Work."), *tool_round(0)]
    other.prepare(history[:1]).finish(history[1])
    clock.advance(days=-365, minutes=1)
    with pytest.warns(SinceWarning, match="ahead of the clock"):
        one.record("user", "right again")
    other.prepare(history)
    assert max(node.at for node in other._handle.backend.turns.get("a").nodes.values()) <= now_of(one)
