"""Shapes that only some formats have, and those that none knows."""

from collections import deque
from unittest.mock import MagicMock, Mock

import pytest
from google.genai import types as genai
from langchain_core.messages import HumanMessage
from langchain_core.prompt_values import ChatPromptValue
from pydantic_ai import messages as ai

from since import SinceWarning
from tests.formats.dialects import (
    Anthropic,
    Chat,
    Converse,
    Gemini,
    GeminiObjects,
    Interactions,
    PydanticAI,
    Responses,
    plain,
)
from tests.support import HEADER, assistant, user

MARKERS = [(Anthropic(), "cache_control"), (Responses(), "prompt_cache_breakpoint")]


class Hostile:
    def __getattr__(self, name):
        raise RuntimeError(name)


def test_a_plain_string_stays_one_and_is_replayed_in_a_history(app, clock):
    block = app.session.block()
    assert app.send("Hi") == f"Hi\n\n{block}"
    clock.advance(hours=1)
    app.restart()
    assert app.send([user("Hi"), assistant("Hello."), user("More")])[0] == user(f"Hi\n\n{block}")


@pytest.mark.parametrize("say", [Chat(), Responses(), Gemini(), GeminiObjects()])
def test_a_string_resent_as_one_part_keeps_its_block_joined(app, say):
    sent = app.send("Hi")
    history = [say.with_parts([say.text("Hi")]), *say.assistant("Hello."), say.user("More")]
    assert app.send(history)[0] == say.with_parts([say.text(sent)])


@pytest.mark.parametrize(("say", "marker"), MARKERS)
@pytest.mark.parametrize("as_string", [True, False])
def test_a_cache_marker_may_move_on(app, clock, say, marker, as_string):
    def marked(text):
        return {**say.text(text), marker: {"type": "ephemeral"}}

    block = app.session.block()
    assert app.send([user([marked("Hi")])]) == [user([marked("Hi"), say.text(block)])]
    clock.advance(hours=1)
    app.restart()
    sent = app.send(
        [user("Hi" if as_string else [say.text("Hi")]), assistant("Hello."), user([marked("More")])]
    )
    assert sent[0] == user([say.text("Hi"), say.text(block)])


def test_a_gemini_picture_is_recognised_after_a_trip_through_json(app, clock):
    say = GeminiObjects()
    first = app.send([say.picture("Look", "-_-_")])
    clock.advance(hours=1)
    sent = app.send(plain([say.picture("Look", "-_-_"), *say.assistant("Hello."), say.user("More")]))
    assert sent[:1] == plain(first)


def test_bare_gemini_parts(app):
    image = genai.Part.from_bytes(data=b"png", mime_type="image/png")
    block = app.session.block()
    assert app.send([genai.Part(text="Look"), image]) == [genai.Part(text=f"Look\n\n{block}"), image]
    block = app.session.block()
    assert app.send([["See", {"text": "this"}, image]]) == [["See", {"text": "this"}, image, block]]


@pytest.mark.parametrize(
    "hold",
    [
        tuple,
        deque,
        type("History", (list,), {}),
        lambda m: ChatPromptValue(messages=m),
        lambda m: {"messages": m},
    ],
)
def test_the_holder_keeps_its_type(app, hold):
    block = app.session.block()
    sent = app.send(hold([HumanMessage("Hi")]))
    assert sent == hold([HumanMessage(f"Hi\n\n{block}")])
    assert type(sent) is type(hold([]))


@pytest.mark.parametrize("make", [Mock, MagicMock, Hostile, object])
def test_a_strange_message_in_the_history_is_passed_on(app, make):
    first = app.send([user("Hi")])
    stranger = make()
    sent = app.send_unchecked([user("Hi"), stranger, user("More")])
    assert sent[0] == first[0]
    assert sent[1] is stranger
    assert HEADER in sent[2]["content"]


@pytest.mark.parametrize(
    "make", [Hostile, Mock, lambda: [[HumanMessage("Hi")]], lambda: [[user("Hi")]], lambda: [[1, 2]]]
)
def test_an_unknown_conversation_or_a_batch_goes_as_it_is_with_a_warning(app, make):
    conversation = make()
    with pytest.warns(SinceWarning, match="No wire format"):
        assert app.send_unchecked(conversation) is conversation


def test_an_iterator_of_unknown_messages_is_not_used_up(app):
    with pytest.warns(SinceWarning, match="No wire format"):
        assert list(app.send_unchecked(iter([{"who": "me"}]))) == [{"who": "me"}]


def test_a_message_that_cannot_take_a_block_goes_as_it_is_with_a_warning(app):
    class Uncopyable:
        role, content = "user", "Hi"

        def __copy__(self):
            raise RuntimeError("no copies")

    for message in (Uncopyable(), user({"question": "Hi"})):
        with pytest.warns(SinceWarning, match="without its context block"):
            assert app.send_unchecked([message])[0] is message


@pytest.mark.parametrize(
    "message",
    [
        {"role": "user", "parts": [{"type": "text", "text": "Hi"}]},  # Vercel's AI SDK.
        {"role": "user", "parts": [{"kind": "text", "text": "Hi"}]},  # A2A.
        {"role": "user", "parts": [{"words": "Hi"}]},
        user([{"type": "hologram", "id": "a"}]),
        user([{"hologram": {}}]),
    ],
)
def test_parts_that_no_format_knows_are_not_written_to(app, message):
    with pytest.warns(SinceWarning):
        assert app.send([message])[0] is message


@pytest.mark.parametrize("say", [Chat(), Responses(), Interactions()])
def test_a_text_part_shows_that_an_unknown_part_allows_one(app, say):
    parts, block = [say.text("Hi"), {"type": "hologram"}], app.session.block()
    assert app.send([say.with_parts(parts)]) == [say.with_parts([*parts, say.text(block)])]


def test_a_bedrock_cache_point_may_move_on(app, clock):
    say, point = Converse(), {"cachePoint": {"type": "default"}}
    block = app.session.block()
    assert app.send([user([say.text("Hi"), point])]) == [user([say.text("Hi"), point, say.text(block)])]
    clock.advance(hours=1)
    assert app.send([say.user("Hi"), *say.assistant("Hello."), say.user("More")])[0] == say.stamped(
        "Hi", block
    )


def test_the_bare_contents_of_an_interaction_are_one_message(app, clock):
    say = Interactions()
    contents, block = [say.text("Look"), say.image("AAAA"), say.text("here")], app.session.block()
    assert app.send(contents) == [*contents, say.text(block)]
    clock.advance(hours=1)
    sent = app.send([say.with_parts(contents), *say.assistant("Hello."), say.user("More")])
    assert sent[0] == say.with_parts([*contents, say.text(block)])


@pytest.mark.parametrize("hold", [lambda part: part, lambda part: [part]])
def test_history_turns_bare_contents_into_a_step(app, hold):
    app.restart(history=4)
    app.send(hold(Interactions().text("Q0")))
    sent = app.send(hold(Interactions().text("Q1")))
    assert [step["type"] for step in sent] == ["user_input", "model_output", "user_input"]


def test_history_leaves_the_system_prompt_of_pydantic_ai_first(app):
    app.restart(history=4)
    for text in ("Q0", "Q1"):
        sent = app.send([ai.ModelRequest([ai.SystemPromptPart("Be brief."), ai.UserPromptPart([text])])])
    kinds = [[part.part_kind for part in message.parts] for message in sent]
    assert kinds == [["system-prompt", "user-prompt"], ["text"], ["user-prompt"]]
    assert sent[0].parts[1].content[0] == "Q0"
    assert sent[0].parts[1].content[1].startswith(HEADER)


def test_a_prompt_of_pydantic_ai_may_share_its_request_with_the_last_results(app, clock):
    say = PydanticAI()
    first = app.send([say.user("Hi")])
    clock.advance(hours=1)
    merged = ai.ModelRequest([*say.results({"a": "1"})[0].parts, *say.user("Hi").parts])
    assert app.send([merged, *say.assistant("Hello."), say.user("More")])[0].parts[1] == first[0].parts[0]
