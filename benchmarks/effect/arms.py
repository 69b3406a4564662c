"""The request that each way of giving context makes of a question."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from datetime import datetime
from pathlib import Path
from typing import Any

import since
from benchmarks.effect.chats import Question, Turn

Messages = list[dict[str, Any]]
Peer = Callable[..., Any]
SYSTEM = "You are a helpful assistant. Answer in one short sentence."
ARMS = ("none", "system", "pysince", "default", "brief")


def requests(questions: list[Question], arm: str, peer: Peer) -> list[Messages]:
    """Each question's last request. The chat is played anew for each, so that none sees another."""
    if arm == "pysince":
        play = lambda question: _with_pysince(question, peer)  # noqa: E731
    elif arm in ("default", "brief"):
        play = lambda question: _with_since(question, since.brief if arm == "brief" else None)  # noqa: E731
    else:
        play = lambda question: _plain(question, dated=arm == "system")  # noqa: E731
    with tempfile.TemporaryDirectory(prefix="") as folder, chdir(folder):
        sent = json.dumps([play(question) for question in questions])
        # pysince names files in full, and a request must be the same in every run.
        return json.loads(sent.replace(os.getcwd(), "/app"))


def _turns(question: Question) -> Iterator[Turn]:
    """Each turn, with the files as they are at its time."""
    for name in question.files:
        _write(name, "as first read", question.turns[0].at)
    for turn in question.turns:
        if turn.edited:
            _write(turn.edited, "edited", turn.at)
        yield turn


def _write(name: str, text: str, at: datetime) -> None:
    Path(name).write_text(text)
    os.utime(name, (at.timestamp() - 60,) * 2)


def _rounds(question: Question) -> Iterator[tuple[datetime, Messages, str | None, dict[str, Any]]]:
    """Each request as the app holds it: its time, its messages, the file just read, and the answer."""
    history: Messages = [{"role": "system", "content": SYSTEM}]
    for turn in _turns(question):
        now, read = turn.at, None
        history = [*history, {"role": "user", "content": turn.words}]
        for call in turn.calls:
            name = f"c{len(history)}"
            function = {"name": call.tool, "arguments": json.dumps({"path": call.path} if call.path else {})}
            calls = [{"id": name, "type": "function", "function": function}]
            yield now, history, read, (asks := {"role": "assistant", "content": None, "tool_calls": calls})
            history = [*history, asks, {"role": "tool", "tool_call_id": name, "content": call.result}]
            now, read = now + call.takes, call.path
        yield now, history, read, (reply := {"role": "assistant", "content": turn.reply})
        history = [*history, reply]


def _plain(question: Question, *, dated: bool) -> Messages:
    *_, (_, (system, *rest), _, _) = _rounds(question)
    stamp = f" It is now {question.now:%A, %B %d, %Y, %I:%M %p}." if dated else ""
    return [{**system, "content": SYSTEM + stamp}, *rest]


def _with_since(question: Question, render: Callable[[since.Context], str] | None) -> Messages:
    now = question.turns[0].at
    with since.Store(":memory:", clock=lambda: now) as store:
        session = store.session("chat", timezone=question.zone)
        for at, history, read, answer in _rounds(question):
            now = at
            if read:
                session.files.stamp(read)
            turn = session.prepare(
                history, render=render, tool_ttl={f"get_{question.expires}": 300}, strict=True
            )
            turn.finish({"choices": [{"message": answer}]})
    return turn.messages


def _with_pysince(question: Question, peer: Peer) -> Messages:
    """It drops tool messages, so it is called once a turn, when the tools have run."""
    peer("chdir", Path.cwd())
    peer("seed", path := Path.cwd() / "pysince.db", [], 0)
    for turn in _turns(question):
        history = [{"role": "user", "content": turn.words}]
        read = [call.path for call in turn.calls if call.path]
        expiring = next((call.tool for call in turn.calls if call.tool == f"get_{question.expires}"), None)
        sent = peer(
            "request", path, history, turn.reply, turn.end, question.zone, read, question.files, expiring
        )
    # It drops the system prompt too, which the app would put back.
    return [{"role": "system", "content": SYSTEM}, *sent]
