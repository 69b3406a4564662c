"""`since log` and `Session.log`, against what was really sent."""

import json
from datetime import timedelta

import pytest

from tests.support import HEADER, user


def size(messages):
    return sum(len(message["content"] or "") for message in messages)


def send(session, request, reply, **options):
    """The block that was sent, and how much longer the request became."""
    turn = session.prepare(request, **options)
    if reply is not None:
        turn.finish(reply)
    return turn.block, size(turn.messages) - size(request)


def answer(text):
    return {"role": "assistant", "content": text}


def tool_round(name):
    call = {"id": name, "type": "function", "function": {"name": "look", "arguments": "{}"}}
    return [{**answer(None), "tool_calls": [call]}, {"role": "tool", "tool_call_id": name, "content": name}]


@pytest.fixture
def sent(shared, session, clock):
    """A turn, then one with a quiet tool round and one that follows a long pause."""
    request = [user("Hello")]
    found = [send(session, request, "Hi")]
    clock.advance(days=1)
    request += [answer("Hi"), user("Look it up")]
    for name, pause in (("one", 0), ("two", 2)):
        found.append(send(session, request, None))
        clock.advance(hours=pause)
        request += tool_round(name)
    return [*found, send(session, request, "Found")]


def test_each_message_and_round_has_the_block_and_the_cost_that_it_was_sent_with(session, sent):
    log = session.log()
    assert [entry.role for entry in log] == ["user", "assistant", "user", "tool", "tool", "assistant"]
    assert [entry.text for entry in log] == ["Hello", "Hi", "Look it up", None, None, "Found"]
    assert [(entry.block, entry.added_characters) for entry in log if entry.role != "assistant"] == sent
    assert [block is not None for block, _ in sent] == [True, True, False, True]
    assert session.log(limit=3) == log[-3:]
    assert session.log(limit=0) == []
    assert session.log(log[2].at, log[2].at + timedelta(hours=1)) == log[2:4]


def test_a_trimmed_history_costs_only_the_blocks_that_it_holds(session, clock):
    history = []
    for number in range(4):
        history.append(user(f"Question {number}"))
        _, added = send(session, history[-3:], f"Answer {number}")
        history.append(answer(f"Answer {number}"))
        clock.advance(minutes=1)
    log = session.log()
    assert log[-2].added_characters == added == len(log[-2].block) + len(log[-4].block) + 4


def test_the_blocks_of_stored_history_count_and_its_words_do_not(session):
    send(session, [user("One")], "Two", history=10)
    _, added = send(session, [user("Three")], "Four", history=10)
    assert session.log()[-2].added_characters == added - len("OneTwo")


def test_a_message_that_was_tried_again_is_listed_once_with_its_last_block(session, clock):
    session.record("assistant", "Welcome")
    send(session, [user("Hello")], None)
    clock.advance(minutes=10)
    block, _ = send(session, [user("Hello")], "Hi")
    assert [(entry.text, entry.block) for entry in session.log()] == [
        ("Welcome", None),
        ("Hello", block),
        ("Hi", None),
    ]


def test_the_command_prints_blocks_under_their_messages(run, sent):
    result = run("log", "--session", "alice")
    lines = result.stdout.splitlines()
    headings = [line.split()[-1] for line in lines if line[0] not in " +"]
    assert headings == ["user", "assistant", "user", "tool", "assistant"]
    assert lines[1:3] == ["  Hello", f"+ {HEADER}"]
    blocks = "\n".join(line[2:] for line in lines if line.startswith("+ "))
    assert blocks == "\n".join(block for block, _ in sent if block)
    assert result.stderr == f"Blocks added {sent[-1][1]} characters to the newest request.\n"


def test_the_document_has_the_newest_cost_whatever_the_limit(run, sent, clock):
    found = json.loads(run("log", "--session", "alice", "--limit", "1", "--json").stdout)
    reply = {"role": "assistant", "text": "Found", "block": None, "added_characters": None}
    entries = [{**reply, "at": clock.now.isoformat()}]
    assert found == {"session": "alice", "added_characters": sent[-1][1], "entries": entries}
