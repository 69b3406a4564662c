"""What we send is valid by each SDK's own request types, for every part and item that the SDK declares.

The cases are made from those types, so a release that adds one is tested too. Each says whether it is
expected to take a block, so that a part which is wrongly left alone fails as well.
"""

import copy
import warnings
from itertools import count
from typing import NamedTuple

import botocore.session
import ollama
import pytest
from anthropic import types as claude
from anthropic.types import beta
from botocore.validate import ParamValidator
from google.genai import interactions
from google.genai import types as genai
from langchain_core import messages as lc
from openai.types import chat, responses
from pydantic_ai import messages as ai

from since import SinceWarning, Store
from tests.formats import dialects
from tests.formats.declared import boto_example, conforms, example, hints, members, parts_of
from tests.support import HEADER, Clock, user


class Case(NamedTuple):
    message: object
    takes_block: bool


def tagged(union, key, value):
    """The members of a union that may have this value under this key."""
    return [kind for kind in members(union) if key in hints(kind) and conforms(value, hints(kind)[key])]


class Chat:
    say = dialects.Chat()

    def valid(self, message):
        return conforms(message, chat.ChatCompletionMessageParam)

    def cases(self):
        for kind in members(chat.ChatCompletionMessageParam):
            message = {**example(kind), "content": "x"}
            written = message["role"] in ("user", "tool", "function")
            yield Case(message, written)
            yield from (
                Case({**message, "content": [example(p)]}, written) for p in parts_of(kind, "content")
            )


class Responses:
    say = dialects.Responses()
    TEXT_OUTPUTS = ("function_call_output", "custom_tool_call_output", "local_shell_call_output")

    def valid(self, message):
        return conforms(message, responses.ResponseInputItemParam)

    def cases(self):
        for kind in members(responses.ResponseInputItemParam):
            item = example(kind)
            written = item.get("role") == "user" or item["type"] in self.TEXT_OUTPUTS
            if item.get("content") != []:
                yield Case(item, written)
            for name in {"content", "output"} & hints(kind).keys():
                for part in parts_of(kind, name):
                    yield Case({**item, name: [example(part)]}, written)
                    if item.get("role") == "user":
                        yield Case(user([example(part)]), True)


class Anthropic:
    say = dialects.Anthropic()
    union, result = claude.MessageParam, claude.ToolResultBlockParam
    # The types allow what the API refuses: text beside these inside a result, and text after a result.
    ALONE = ("search_result", "tool_reference", "browser_state")
    FROM_PEOPLE = ("text", "image", "document", "search_result", "container_upload", "tool_result")

    def valid(self, message):
        parts = message["content"] if isinstance(message["content"], list) else []
        results = [part for part in parts if part["type"] == "tool_result"]
        inside = [{each["type"] for each in r["content"]} for r in results if type(r.get("content")) is list]
        mixed = any(len(kinds) > 1 and kinds & {*self.ALONE} for kinds in inside)
        return conforms(message, self.union) and not mixed and len(results) in (0, len(parts))

    def cases(self):
        (human,) = tagged(self.union, "role", "user")
        for part in map(example, parts_of(human, "content")):
            yield Case(user([part]), part["type"] in self.FROM_PEOPLE)
            yield Case({"role": "assistant", "content": [part]}, False)
        for part in map(example, parts_of(self.result, "content")):
            yield Case(user([{**example(self.result), "content": [part]}]), part["type"] not in self.ALONE)


class AnthropicBeta(Anthropic):
    union, result = beta.BetaMessageParam, beta.BetaToolResultBlockParam


class Converse:
    say = dialects.Converse()
    shape_for = botocore.session.Session().get_service_model("bedrock-runtime").shape_for
    FROM_MODELS = ("toolUse", "reasoningContent", "citationsContent", "toolAddition", "toolRemoval")

    def valid(self, message):
        return not ParamValidator().validate(message, self.shape_for("Message")).has_errors()

    def cases(self):
        for name, shape in self.shape_for("ContentBlock").members.items():
            yield Case(user([{name: boto_example(shape)}]), name not in self.FROM_MODELS)
            yield Case({"role": "assistant", "content": [{name: boto_example(shape)}]}, False)
        for name, shape in self.shape_for("ToolResultContentBlock").members.items():
            result = {"toolUseId": "a", "content": [{name: boto_example(shape)}]}
            yield Case(user([{"toolResult": result}]), name != "searchResult")


class Gemini:
    say = dialects.Gemini()

    def valid(self, message):
        return genai.Content.model_validate(message) is not None  # It forbids unknown keys.

    def cases(self):
        for name, hint in hints(genai.PartDict).items():
            # The rest only describe the part that they are on.
            about = (
                name.endswith(("metadata", "transcription", "processing", "resolution")) or name == "thought"
            )
            part = {name: example(hint), **({"inline_data": {}} if about else {})}
            if name == "function_response":
                part[name] = {"name": "f"}
            for role in ("user", "model"):
                yield Case({"role": role, "parts": [part]}, role == "user")
                yield Case(genai.Content(role=role, parts=[part]), role == "user")


class Interactions:
    say = dialects.Interactions()

    def valid(self, message):
        return conforms(message, interactions.StepParam)

    def cases(self):
        for kind in members(interactions.StepParam):
            step = example(kind)
            written = step["type"] in ("user_input", "function_result")
            if step["type"] != "user_input":
                yield Case({**step, "result": "x"} if written else step, written)
            for name in {"content", "result"} & hints(kind).keys():
                for part in map(example, parts_of(kind, name)):
                    yield Case({**step, name: [part]}, written and part["type"] != "function")


class LangChain:
    say = dialects.LangChain()

    def valid(self, message):
        parts = message.content if isinstance(message.content, list) else []
        return all(conforms(part, lc.ContentBlock) for part in parts)

    def cases(self):
        for part in map(example, members(lc.ContentBlock)):
            yield Case(lc.HumanMessage([part]), True)
            yield Case(lc.ToolMessage([part], tool_call_id="a"), True)
            yield Case(lc.AIMessage([part]), False)


class Ollama:
    say = dialects.Ollama()

    def valid(self, message):
        return ollama.Message.model_validate(dict(message)) == message

    def cases(self):
        for role in ("user", "assistant", "tool", "system"):
            yield Case(ollama.Message(role=role, content="x"), role in ("user", "tool"))
            yield Case(ollama.Message(role=role, images=[{"value": "AAAA"}]), role in ("user", "tool"))


class PydanticAI:
    say = dialects.PydanticAI()

    def valid(self, message):
        dumped = ai.ModelMessagesTypeAdapter.dump_json([message], warnings="error")
        return len(ai.ModelMessagesTypeAdapter.validate_json(dumped)) == 1

    def cases(self):
        special = {
            ai.BinaryContent: ai.BinaryContent(b"x", media_type="image/png"),
            ai.StructuredContent: ai.StructuredContent({"a": 1}),
        }
        for kind in members(ai.UserContent):
            if isinstance(kind, type) and issubclass(kind, ai.FileUrl):
                special[kind] = kind("https://example.com/a", media_type="a/b")
            item = special.get(kind) or example(kind)
            yield Case(ai.ModelRequest([ai.UserPromptPart([item])]), True)
        for content in (None, 1, "x", [], [1], ["x"], {"a": 1}, {"a": "x"}, special[ai.BinaryContent]):
            yield Case(ai.ModelRequest([ai.ToolReturnPart("f", content, "a")]), True)
        for kind in {*members(ai.ModelRequestPart)} - {ai.CapabilityPart}:  # That is only a base class.
            part = example(kind)
            if kind is ai.RetryFeedbackPart:
                part.retry = ai.RetryInfo(cause="no_output")
            yield Case(ai.ModelRequest([part]), kind in (ai.UserPromptPart, ai.ToolReturnPart))
        special = {
            ai.FilePart: ai.FilePart(special[ai.BinaryContent]),
            ai.SpeechPart: ai.SpeechPart(speaker="assistant"),
        }
        for kind in members(ai.ModelResponsePart):
            part = special.get(kind) or example(kind)
            yield Case(ai.ModelResponse([part]), False)


SDKS = [
    Chat,
    Responses,
    Anthropic,
    AnthropicBeta,
    Converse,
    Gemini,
    Interactions,
    LangChain,
    Ollama,
    PydanticAI,
]


@pytest.mark.filterwarnings("ignore:.*is deprecated")
@pytest.mark.parametrize("sdk", SDKS)
def test_a_valid_request_stays_valid(sdk):
    sdk, clock, numbers = sdk(), Clock(), count()
    store, say, cases = Store(":memory:", clock=clock), sdk.say, list(sdk.cases())
    assert len(cases) >= 8
    for message, takes_block in cases:
        assert sdk.valid(message), message
        session, before = store.session(next(numbers)), copy.deepcopy(message)
        history = [say.user("Hi"), *say.calls(["a"]), message]
        session.prepare(history[:1]).finish("")
        clock.advance(hours=2)  # So that a tool's result has news to carry.
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", SinceWarning)
            sent = session.prepare(history).messages[-1]
            again = session.prepare([*history, *say.assistant("Hello."), say.user("More")]).messages[
                len(history) - 1
            ]
        assert message == before
        assert sdk.valid(sent), sent
        assert again == sent
        assert (HEADER in repr(sent)) if takes_block else sent is message, sent
        assert not [each for each in caught if takes_block or "No wire format" in str(each.message)], message
    store.close()


@pytest.mark.parametrize(
    ("sdk", "message"),
    [
        (Chat, user([{"type": "input_text", "text": "x"}])),
        (Responses, user([{"type": "input_audio", "file_id": "x"}, {"type": "text", "text": "x"}])),
        (Anthropic, user([{"type": "text", "text": "x", "extra": 1}])),
        (Converse, user([{"type": "text", "text": "x"}])),
        (Interactions, {"type": "user_input", "content": [{"type": "text"}]}),
    ],
)
def test_the_checks_refuse_a_part_of_another_format(sdk, message):
    assert not sdk().valid(message)
