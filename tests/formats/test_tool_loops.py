"""Tool rounds, in every wire format."""

from dataclasses import dataclass
from datetime import date

import pytest
from langchain_core.messages import ToolMessage
from pydantic_ai import messages as ai

from since._turns.formats import anthropic, tool_results
from tests.formats.dialects import Anthropic, Gemini, Ollama, PydanticAI, Responses, wire
from tests.support import HEADER, assistant, said, user

CALLS_TOOLS = {"role": "assistant", "content": None, "tool_calls": [{"id": "a"}]}


@pytest.fixture
def edit_file(app, folder):
    path = folder / "config.json"
    path.write_text("old")
    app.session.files.stamp(path)
    return lambda: path.write_text("newer")


def tool_round(say, **outputs):
    return [*say.calls(list(outputs)), *say.results(outputs)]


def test_a_quiet_round_adds_nothing_and_is_not_counted(app, say, clock):
    first = app.send([say.user("Hi")], CALLS_TOOLS)
    clock.advance(seconds=5)
    assert app.send([say.user("Hi"), *tool_round(say, a="1")]) == [*first, *tool_round(say, a="1")]
    assert said(app.session) == [("user", "Hi"), ("assistant", "Hello.")]


def test_a_stale_file_is_told_once_inside_the_last_parallel_result_and_replayed(app, say, edit_file):
    history = [say.user("Hi")]
    first = app.send(history, CALLS_TOOLS)
    edit_file()
    history += tool_round(say, a="1", b="2")
    turn = app.session.prepare(history)
    turn.finish(CALLS_TOOLS)
    assert "config.json (content changed)" in turn.block
    assert turn.messages == [*first, *tool_round(say, a="1", b=f"2\n\n{turn.block}")]

    app.restart()
    history += tool_round(say, c="3")
    third = app.send(history)
    assert wire(third) == wire([*turn.messages, *history[len(turn.messages) :]])

    for earlier in (history, third):
        sent = app.send([*earlier, *say.assistant("Hello."), say.user("More")])
        assert wire(sent[: len(third)]) == wire(third)
        assert "config.json (content changed)" in wire(sent[-1])


def test_a_long_pause_is_told_inside_the_result(app, say, clock):
    app.send([say.user("Hi")], CALLS_TOOLS)
    clock.advance(hours=2)
    turn = app.session.prepare([say.user("Hi"), *tool_round(say, a="1")])
    assert "Gap: 2h" in turn.block
    assert turn.messages[1:] == tool_round(say, a=f"1\n\n{turn.block}")


@pytest.mark.parametrize(
    "result",
    [
        user([{"type": "tool_result", "tool_use_id": "a"}]),
        user([{"type": "tool_result", "tool_use_id": "a", "content": [Anthropic().image("AAAA")]}]),
        {"role": "tool", "tool_call_id": "a", "content": ""},
        {"role": "tool", "tool_call_id": "a", "content": None},
        {"type": "function_call_output", "call_id": "a", "output": [Responses().image("AAAA")]},
        Gemini().with_parts([{"function_response": {"name": "f", "response": {"degrees": 20}}}]),
        {"functionResponse": {"name": "f", "response": {"context": 1}}},
        user([{"toolResult": {"toolUseId": "a", "content": [{"json": {"degrees": 20}}]}}]),
        {"type": "function_result", "call_id": "a", "result": {"degrees": 20}},
        *(ai.ModelRequest([ai.ToolReturnPart("f", each, "a")]) for each in (None, 20, [20], {"degrees": 20})),
    ],
)
def test_a_result_without_text_takes_a_block_that_survives_a_retry(app, clock, result):
    app.send([user("Hi")], CALLS_TOOLS)
    clock.advance(hours=2)
    prepared = app.session.prepare([user("Hi"), assistant(None), result]).messages
    assert wire(prepared[-1]).count(HEADER) == 1
    assert app.send(prepared) == prepared


def test_a_result_that_cannot_hold_text_is_left_alone(app, clock, edit_file):
    app.send([user("Hi")], CALLS_TOOLS)
    edit_file()
    result = {"type": "computer_call_output", "call_id": "a", "output": {"type": "computer_screenshot"}}
    assert app.send([user("Hi"), {"type": "computer_call", "call_id": "a"}, result])[-1] is result
    assert "config.json" in app.session.files.notice()


FOUND = {"type": "search_result", "source": "s", "title": "t", "content": [{"type": "text", "text": "x"}]}
BY_CODE = {"type": "code_execution_20260120", "tool_id": "s"}
BY_PROGRAM = {"type": "program", "caller_id": "p"}


@pytest.mark.parametrize(
    "closed",
    [
        tool_round(Anthropic(), a=[FOUND]),
        tool_round(Anthropic(), a=[{"type": "tool_reference", "tool_name": "f"}]),
        [ToolMessage([FOUND], tool_call_id="a")],
        [{"role": "tool", "tool_call_id": "a", "content": [FOUND]}],
        [
            ToolMessage(
                "data:image/png,", tool_call_id="a", additional_kwargs={"type": "computer_call_output"}
            )
        ],
        [
            assistant([{"type": "tool_use", "id": "a", "name": "f", "input": {}, "caller": BY_CODE}]),
            *Anthropic().results({"a": "[1]"}),
        ],
        [Responses().calls(["a"])[0] | {"caller": BY_PROGRAM}, *Responses().results({"a": "[1]"})],
        [Responses().results({"a": "[1]"})[0] | {"caller": BY_PROGRAM}],
    ],
)
def test_news_waits_for_a_result_that_can_take_it(app, edit_file, closed):
    app.send([user("Hi")], CALLS_TOOLS)
    edit_file()
    history = [user("Hi"), *closed]
    assert app.send(history, CALLS_TOOLS)[1:] == closed
    sent = app.send([*history, *tool_round(Anthropic(), b="2")])
    assert sent[1 : len(history)] == closed
    assert "config.json" in wire(sent[-1])


@pytest.mark.parametrize("seconds", [1, 600])
def test_a_block_that_was_stored_for_such_a_result_is_not_sent_again(
    app, clock, edit_file, monkeypatch, seconds
):
    first = app.send([user("Hi")], CALLS_TOOLS)
    edit_file()
    history = [user("Hi"), *tool_round(Anthropic(), a=[FOUND])]
    with monkeypatch.context() as released:
        released.setattr(anthropic, "_MEDIA", ["search_result"])
        assert HEADER in wire(app.session.prepare(history).messages[-1])  # The provider refuses this.
    app.restart()
    clock.advance(seconds=seconds)
    assert app.send(history) == [*first, *history[1:]]
    sent = app.send([*history, assistant("Hello."), user("More")])
    assert sent[:3] == [*first, *history[1:]]
    assert "config.json" in wire(sent[-1])


def test_results_give_their_text(say):
    results = [result for message in say.results({"a": "1", "b": "2"}) for result in tool_results(message)]
    named = [result.name if isinstance(say, Ollama) else result.id for result in results]
    assert (named, [(r.text, r.failed) for r in results]) == (["a", "b"], [("1", False), ("2", False)])


@pytest.mark.parametrize(
    "message",
    [
        user([{"type": "tool_result", "tool_use_id": "a", "content": "No.", "is_error": True}]),
        user([{"type": "tool_result", "tool_use_id": "a", "content": "No.", "status": "failed"}]),
        user([{"toolResult": {"toolUseId": "a", "content": [{"text": "No."}], "status": "error"}}]),
        {"type": "apply_patch_call_output", "call_id": "a", "output": "No.", "status": "failed"},
        {
            "type": "shell_call_output",
            "call_id": "a",
            "output": [{"stdout": "No.", "outcome": {"exit_code": 1}}],
        },
        {"type": "function_result", "call_id": "a", "result": "No.", "is_error": True},
        Gemini().with_parts([{"function_response": {"id": "a", "response": {"error": "No."}}}]),
        ToolMessage("No.", tool_call_id="a", status="error"),
        ai.ModelRequest([ai.ToolReturnPart("f", "No.", "a", outcome="denied")]),
    ],
)
def test_results_say_that_they_failed(message):
    assert [(result.id, result.text, result.failed) for result in tool_results(message)] == [
        ("a", "No.", True)
    ]


@dataclass
class Place:
    city: str


@pytest.mark.parametrize("value", [Place("Porto"), (1, 2), date(2026, 1, 1), [Place("Porto")]])
def test_what_a_pydantic_ai_tool_returns_keeps_its_block_in_a_saved_history(app, clock, value):
    say = PydanticAI()
    app.send([say.user("Hi")], CALLS_TOOLS)
    clock.advance(hours=2)
    history = [say.user("Hi"), *tool_round(say, a=value)]
    sent = app.send(history)
    assert "Gap: 2h" in wire(sent[-1])
    saved = ai.ModelMessagesTypeAdapter.validate_json(ai.ModelMessagesTypeAdapter.dump_json(history))
    assert wire(app.send([*saved, *say.assistant("Hello."), say.user("More")])[:3]) == wire(sent)
