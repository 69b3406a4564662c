"""OpenAI Chat Completions, which Ollama, LiteLLM and vLLM also speak."""

from collections.abc import Iterator
from typing import Any

from since._turns.formats.base import (
    ASSISTANT,
    HUMAN,
    OTHER,
    TOOL,
    Edit,
    Entry,
    Reply,
    ToolCall,
    WireFormat,
    built_like,
    content_entry,
    content_text,
    field,
    items,
    replaced,
    string,
    tool_call,
)

KINDS = {
    "user": HUMAN,
    "human": HUMAN,
    "assistant": ASSISTANT,
    "ai": ASSISTANT,
    "tool": TOOL,
    "function": TOOL,
    "system": OTHER,
    "developer": OTHER,
}


class OpenAIChat(WireFormat):
    def read(self, message: Any) -> Entry | None:
        kind = KINDS.get(string(field(message, "role")))
        content = field(message, "content")
        images = field(message, "images")  # Ollama keeps them beside the content.
        if kind is None or (content is None and kind == HUMAN and not images) or field(message, "parts"):
            return None
        return content_entry(kind, content, field(message, "tool_call_id") or images)

    def rewrite(self, message: Any, edit: Edit) -> Any:
        return replaced(message, "content", edit(field(message, "content"), "text"))

    def compose(self, like: Any, human: bool, text: str) -> Any:
        return built_like(like, role=role_beside(field(like, "role"), human), content=text)

    def calls(self, message: Any) -> Iterator[ToolCall]:
        for call in items(field(message, "tool_calls")):
            if (function := field(call, "function")) is not None:
                yield tool_call(field(call, "id"), field(function, "name"), field(function, "arguments"))
            elif (custom := field(call, "custom")) is not None:
                yield tool_call(field(call, "id"), field(custom, "name"), field(custom, "input"))
        if (function := field(message, "function_call")) is not None and field(message, "role"):
            yield tool_call(None, field(function, "name"), field(function, "arguments"))

    def results(self, message: Any) -> Iterator[ToolCall]:
        if field(message, "role") in ("tool", "function"):
            yield tool_call(
                field(message, "tool_call_id"), field(message, "tool_name") or field(message, "name")
            )

    def reply(self, result: Any) -> Reply | None:
        choices = field(result, "choices")
        if isinstance(choices, list):
            return self._first_choice(choices, "message")
        if field(result, "role") == "assistant":
            return self._message(result)
        if field(result, "message", "role") == "assistant":  # Ollama's own client.
            return self._message(field(result, "message"))
        generated = field(result, "response")
        return Reply(generated) if isinstance(generated, str) and field(result, "done") is not None else None

    def chunk(self, chunk: Any) -> Reply | None:
        kind = string(field(chunk, "type"))  # Set on the events of the `.stream()` helper.
        if kind == "chunk":
            chunk = field(chunk, "chunk")
        elif kind.startswith(("content.", "refusal.", "tool_calls.", "logprobs.")):
            return Reply("")  # These repeat what the "chunk" events hold.
        choices = field(chunk, "choices")
        return self._first_choice(choices, "delta") if isinstance(choices, list) else self.reply(chunk)

    def _first_choice(self, choices: list[Any], holder: str) -> Reply:
        first = next((choice for choice in choices if not _is_alternative(choice)), None)
        message = field(first, holder)
        return Reply(string(field(first, "text"))) if message is None else self._message(message)

    def _message(self, message: Any) -> Reply:
        text = content_text(field(message, "content")) or string(field(message, "refusal"))
        calls = items(field(message, "tool_calls")) or string(field(message, "function_call", "name"))
        return Reply(text or string(field(message, "audio", "transcript")), bool(calls))


def role_beside(human_role: str, human: bool) -> str:
    """A role, in the vocabulary that a human message's role is from."""
    return human_role if human else "ai" if human_role == "human" else "assistant"


def _is_alternative(choice: Any) -> bool:
    index = field(choice, "index")
    return isinstance(index, int) and index > 0
