"""A history that is spliced on every turn costs the same to store however long it is."""

import pytest

from tests.chat.bot import Bot, block_of
from tests.support import assistant, user

PLACES = {
    "first": lambda history, note: [note, *history],
    "second": lambda history, note: [*history[:2], note, *history[2:]],
    "last but one": lambda history, note: [*history, note],
}


@pytest.mark.parametrize("place", PLACES)
def test_note_that_changes_on_every_turn_adds_a_bounded_row(bot, store, open_store, clock, place):
    history, sent = [], []
    for number in range(60):
        clock.advance(seconds=1)
        if number % 20 == 19:
            bot = Bot(open_store())
        request = bot.send([*PLACES[place](history, user(f"To do: {number}")), user(f"message {number}")])
        got = [block_of(each) for each in request if each["content"].startswith("message")]
        assert got[:-1] == sent and got[-1] is not None
        sent = got
        history += [user(f"message {number}"), assistant("ok")]
    with store._backend.database.read() as tx:
        assert 0 < tx.value("SELECT max(length(lineage)) FROM since_turns") < 30
