"""OpenAI Chat Completions, which Ollama, LiteLLM and vLLM also speak."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from since._turns.formats.base import (
    ASSISTANT,
    ENDS,
    HUMAN,
    OTHER,
    STRING,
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
    takes_text,
    tool_call,
    tool_result,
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
# Parts that may have a text part beside them: OpenAI's, Anthropic's, and those of servers that follow them.
_MEDIA = frozenset(
    {"image_url", "input_audio", "file"}
    | {"image", "document", "search_result", "container_upload"}
    | {"audio", "audio_url", "video", "video_url", "document_url", "image_pil", "image_embeds"}
)
_TOOL_MEDIA = _MEDIA - {"search_result"}  # Gateways pass it on to Anthropic, where it must stand alone.


def is_common(fields: dict[str, Any]) -> bool:
    """Whether a message has a role and only words, so that no other format need be asked about it."""
    role = fields.get("role")
    if type(role) is not str or role not in KINDS or fields.get("type", "message") != "message":
        return False
    if type(content := fields.get("content")) is list:
        for part in content:
            kind = part.get("type") if type(part) is dict else field(part, "type")
            if kind != "text" and (role != "assistant" or kind not in ("output_text", "thinking")):
                return False
        return True
    return type(content) is str or (content is None and "parts" not in fields)


class OpenAIChat(WireFormat):
    keys = frozenset({"role"})

    def read(self, message: Any) -> Entry | None:
        get = message.get if type(message) is dict else partial(field, message)
        kind = KINDS.get(role) if isinstance(role := get("role"), str) else None
        if kind is None or get("parts"):
            return None
        content = get("content")
        if kind == ASSISTANT:
            calls = tuple(self._calls(message)) if get("tool_calls") or get("function_call") else ()
            return Entry(kind, (content_text(content),), b"", STRING, calls)
        images = get("images")  # Ollama keeps them beside the content.
        if content is None and kind == HUMAN and not images:
            return None
        writable = type(content) is str or takes_text(content, _MEDIA if kind == HUMAN else _TOOL_MEDIA)
        return content_entry(kind, content, get("tool_call_id") or images, writable=writable)

    def rewrite(self, message: Any, edit: Edit) -> Any:
        return replaced(message, "content", edit(field(message, "content"), "text"))

    def compose(self, like: Any, human: bool, text: str) -> Any:
        return built_like(like, role=role_beside(field(like, "role"), human), content=text)

    def calls(self, message: Any) -> Iterator[ToolCall]:
        return self._calls(message) if field(message, "role") else iter(())

    def _calls(self, message: Any) -> Iterator[ToolCall]:
        for call in items(field(message, "tool_calls")):
            if (function := field(call, "function")) is not None:
                yield tool_call(field(call, "id"), field(function, "name"), field(function, "arguments"))
            elif (custom := field(call, "custom")) is not None:
                yield tool_call(field(call, "id"), field(custom, "name"), field(custom, "input"))
        if (function := field(message, "function_call")) is not None:
            yield tool_call(None, field(function, "name"), field(function, "arguments"))

    def results(self, message: Any) -> Iterator[ToolCall]:
        if field(message, "role") in ("tool", "function"):
            name = field(message, "tool_name") or field(message, "name")
            yield tool_result(field(message, "tool_call_id"), name, field(message, "content"))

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
        reason = string(field(first, "finish_reason"))
        reply = Reply(string(field(first, "text"))) if message is None else self._message(message)
        return reply._replace(edge=ENDS, failed=reason == "error") if reason else reply

    def _message(self, message: Any) -> Reply:
        text = content_text(field(message, "content")) or string(field(message, "refusal"))
        calling = bool(items(field(message, "tool_calls")) or string(field(message, "function_call", "name")))
        calls = tuple(call for call in self._calls(message) if call.name or string(call.arguments))
        return Reply(text or string(field(message, "audio", "transcript")), calling, calls)


def role_beside(human_role: str, human: bool) -> str:
    """A role, in the vocabulary that a human message's role is from."""
    return human_role if human else "ai" if human_role == "human" else "assistant"


def _is_alternative(choice: Any) -> bool:
    index = field(choice, "index")
    return isinstance(index, int) and index > 0
