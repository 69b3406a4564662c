"""How each wire format spells the same conversation."""

import json
import re
from base64 import b64decode
from datetime import UTC, datetime

from anthropic import types as claude
from google.genai import interactions
from google.genai import types as genai
from langchain_core import messages as lc
from ollama import Message
from openai.types import responses
from openai.types.chat import ChatCompletionMessage
from pydantic_ai import messages as ai

URL = "data:image/png;base64,"


def plain(value):
    """SDK objects as the data that they stand for."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_none=True)
    if isinstance(value, ai.ModelRequest | ai.ModelResponse):
        return _untimed(ai.ModelMessagesTypeAdapter.dump_python([value], mode="json", exclude_none=True)[0])
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, list | tuple) else value


def _untimed(message):
    """Pydantic AI notes when each message and part was made, and sends none of that."""
    for each in (message, *message["parts"]):
        each.pop("timestamp", None)
    return message


def wire(value):
    return json.dumps(plain(value))


class Chat:
    def user(self, text):
        return {"role": "user", "content": text}

    def stamped(self, text, block):
        return self.user(f"{text}\n\n{block}")

    def system(self, text):
        return [{"role": "system", "content": text}]

    def assistant(self, text):
        return [{"role": "assistant", "content": text}]

    def picture(self, text, data, block=None):
        parts = [self.text(text), self.image(data)]
        return self.with_parts([*parts, self.text(block)] if block else parts)

    def with_parts(self, parts):
        return self.user(parts)

    def text(self, text):
        return {"type": "text", "text": text}

    def image(self, data):
        return {"type": "image_url", "image_url": {"url": URL + data}}

    def calls(self, ids):
        calls = [{"id": id, "type": "function", "function": {"name": "f", "arguments": "{}"}} for id in ids]
        return [{"role": "assistant", "content": None, "tool_calls": calls}]

    def results(self, outputs):
        return [{"role": "tool", "tool_call_id": id, "content": text} for id, text in outputs.items()]


class ChatObjects(Chat):
    def assistant(self, text):
        return [ChatCompletionMessage(role="assistant", content=text)]

    def calls(self, ids):
        return [ChatCompletionMessage(**super().calls(ids)[0])]


class Responses(Chat):
    def system(self, text):
        return [{"role": "developer", "content": text}]

    def assistant(self, text):
        part = responses.ResponseOutputText(type="output_text", text=text, annotations=[])
        return [
            responses.ResponseReasoningItem(id="r", type="reasoning", summary=[], encrypted_content="x"),
            responses.ResponseOutputMessage(
                id="m", type="message", role="assistant", status="completed", content=[part]
            ),
        ]

    def text(self, text):
        return {"type": "input_text", "text": text}

    def image(self, data):
        return {"type": "input_image", "image_url": URL + data}

    def calls(self, ids):
        return [{"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"} for id in ids]

    def results(self, outputs):
        return [
            {"type": "function_call_output", "call_id": id, "output": text} for id, text in outputs.items()
        ]


class Anthropic(Chat):
    THINKING = claude.ThinkingBlock(type="thinking", thinking="Hmm.", signature="signed")

    def assistant(self, text):
        return [{"role": "assistant", "content": [self.THINKING, claude.TextBlock(type="text", text=text)]}]

    def image(self, data):
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}

    def calls(self, ids):
        uses = [claude.ToolUseBlock(type="tool_use", id=id, name="f", input={}) for id in ids]
        return [{"role": "assistant", "content": [self.THINKING, *uses]}]

    def results(self, outputs):
        return [
            self.user([{"type": "tool_result", "tool_use_id": id, "content": t} for id, t in outputs.items()])
        ]


class Gemini(Chat):
    def content(self, role, parts):
        return {"role": role, "parts": parts}

    def user(self, text):
        return self.with_parts([self.text(text)])

    def stamped(self, text, block):
        return self.with_parts([self.text(text), self.text(block)])

    def with_parts(self, parts):
        return self.content("user", parts)

    def system(self, text):
        return []

    def assistant(self, text):
        thought = {"text": "Hmm.", "thought": True}
        return [self.content("model", [thought, {"text": text, "thought_signature": "c2ln"}])]

    def text(self, text):
        return {"text": text}

    def image(self, data):
        return {"inline_data": {"mime_type": "image/png", "data": data}}

    def calls(self, ids):
        parts = [{"function_call": {"id": id, "name": "f"}, "thought_signature": "c2ln"} for id in ids]
        return [self.content("model", parts)]

    def results(self, outputs):
        found = [{"id": id, "name": "f", "response": {"output": text}} for id, text in outputs.items()]
        return [self.with_parts([{"function_response": each} for each in found])]


class GeminiObjects(Gemini):
    def content(self, role, parts):
        return genai.Content.model_validate_json(json.dumps(super().content(role, parts)))


class LangChain(Chat):
    def user(self, text):
        return lc.HumanMessage(text)

    def system(self, text):
        return [lc.SystemMessage(text)]

    def assistant(self, text):
        return [lc.AIMessage([{"type": "reasoning", "reasoning": "Hmm."}, self.text(text)])]

    def calls(self, ids):
        return [lc.AIMessage("", tool_calls=[{"id": id, "name": "f", "args": {}} for id in ids])]

    def results(self, outputs):
        return [lc.ToolMessage(text, tool_call_id=id) for id, text in outputs.items()]


class LangChainPairs(LangChain):
    def user(self, text):
        return ("human", text)

    def system(self, text):
        return [("system", text)]

    def assistant(self, text):
        return [("ai", text)]


class Ollama(Chat):
    def user(self, text):
        return Message(role="user", content=text)

    def assistant(self, text):
        return [Message(role="assistant", content=text, thinking="Hmm.")]

    def picture(self, text, data, block=None):
        return Message(role="user", content=f"{text}\n\n{block}" if block else text, images=[{"value": data}])

    def calls(self, ids):
        return [
            Message(role="assistant", tool_calls=[{"function": {"name": id, "arguments": {}}} for id in ids])
        ]

    def results(self, outputs):
        return [Message(role="tool", tool_name=id, content=text) for id, text in outputs.items()]


class Converse(Chat):
    def user(self, text):
        return self.with_parts([self.text(text)])

    def stamped(self, text, block):
        return self.with_parts([self.text(text), self.text(block)])

    def with_parts(self, parts):
        return {"role": "user", "content": parts}

    def system(self, text):
        return []

    def assistant(self, text):
        thought = {"reasoningContent": {"reasoningText": {"text": "Hmm.", "signature": "signed"}}}
        return [{"role": "assistant", "content": [thought, self.text(text)]}]

    def text(self, text):
        return {"text": text}

    def image(self, data):
        return {"image": {"format": "png", "source": {"bytes": data}}}

    def calls(self, ids):
        uses = [{"toolUse": {"toolUseId": id, "name": "f", "input": {}}} for id in ids]
        return [{"role": "assistant", "content": uses}]

    def results(self, outputs):
        found = [{"toolUseId": id, "content": self.split(text)} for id, text in outputs.items()]
        return [self.with_parts([{"toolResult": each} for each in found])]

    def split(self, text):
        """A result is always parts, so a block after its text is a part of its own."""
        return [self.text(each) for each in re.split(r"\n\n(?=\[Context)", text)]


class Interactions(Converse):
    def with_parts(self, parts):
        return {"type": "user_input", "content": parts}

    def system(self, text):
        return [{"type": "system_input", "content": [self.text(text)]}]

    def assistant(self, text):
        return [
            interactions.ThoughtStep(signature="c2ln"),
            interactions.ModelOutputStep(content=[self.text(text)]),
        ]

    def text(self, text):
        return {"type": "text", "text": text}

    def image(self, data):
        return {"type": "image", "mime_type": "image/png", "data": data}

    def calls(self, ids):
        return [interactions.FunctionCallStep(id=id, name="f", arguments={}) for id in ids]

    def results(self, outputs):
        return [{"type": "function_result", "call_id": id, "result": text} for id, text in outputs.items()]


class PydanticAI(Chat):
    THEN = datetime(2026, 1, 1, tzinfo=UTC)

    def user(self, text):
        return ai.ModelRequest([ai.UserPromptPart(text, timestamp=self.THEN)])

    def system(self, text):
        return [ai.ModelRequest([ai.SystemPromptPart(text, timestamp=self.THEN)])]

    def assistant(self, text):
        return [ai.ModelResponse([ai.ThinkingPart("Hmm."), ai.TextPart(text)], timestamp=self.THEN)]

    def text(self, text):
        return text

    def image(self, data):
        return ai.BinaryContent(b64decode(data), media_type="image/png")

    def calls(self, ids):
        return [ai.ModelResponse([ai.ToolCallPart("f", {}, id) for id in ids], timestamp=self.THEN)]

    def results(self, outputs):
        return [
            ai.ModelRequest([ai.ToolReturnPart("f", t, id, timestamp=self.THEN) for id, t in outputs.items()])
        ]


DIALECTS = [Chat, ChatObjects, Responses, Anthropic, Gemini, GeminiObjects, LangChain, LangChainPairs, Ollama]
DIALECTS += [Converse, Interactions, PydanticAI]
