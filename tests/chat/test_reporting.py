"""What an operator sees of each turn."""

import logging

from opentelemetry.sdk.trace import TracerProvider

from tests.support import assistant, user


def second_turn(bot):
    history = [user("secret one"), assistant("secret reply")]
    bot.say(history, "secret two")
    bot.session.sources.stamp("price")
    bot.session.sources.invalidate("price")
    return history


def test_each_turn_logs_one_record_without_text(bot, caplog):
    history = second_turn(bot)
    with caplog.at_level(logging.DEBUG, "since"):
        sent = bot.say(history, "secret three")
    [record] = caplog.records
    assert (record.name, record.levelno) == ("since", logging.DEBUG)
    assert "secret" not in str(vars(record))
    assert record.since.pop("duration_ms") > 0
    assert record.since == {
        "session_id": "alice",
        "stored": True,
        "blocks_replayed": 1,
        "unmatched_messages": 1,
        "stale_items": 1,
        "added_characters": sum(len("".join(each["content"].partition("\n\n")[1:])) for each in sent),
    }


def test_the_same_facts_go_on_the_current_span(bot):
    history = second_turn(bot)
    with TracerProvider().get_tracer("app").start_as_current_span("chat") as span:
        bot.say(history, "secret three")
    assert span.attributes["since.blocks_replayed"] == span.attributes["since.stale_items"] == 1
    assert len(span.attributes) == 7 and "secret" not in str(dict(span.attributes))
