"""Plays the conversation behind the README's block, through the README's own function."""

from pathlib import Path
from unittest.mock import patch

from since import Store
from tests.docs.providers import REPLY
from tests.support import Clock, assistant, user


def check(page, names, requests):
    clock = Clock()
    history = []

    def say(text):
        history.append(user(text))
        assert names.chat(history).choices[0].message.content == REPLY
        history.append(assistant(REPLY))

    # The example names no store, and the default one takes no clock.
    with patch("since._store._shared_store", return_value=Store(clock=clock)):
        say("Look at my config.")
        clock.advance(minutes=4)
        Path("config.json").write_text('{"port": 80}')
        names.chat.session.files.read_text("config.json")
        say("What is the port?")
        clock.advance(hours=8, minutes=58)
        Path("config.json").write_text('{"port": 81}')
        say("Is the port still 80?")

    shown = next(fence.body for fence in page.fences if fence.info == "text")
    sent = requests[-1]["messages"][-1]["content"]
    assert sent + "\n" == shown, sent
