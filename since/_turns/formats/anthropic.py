"""Anthropic Messages. Its human and assistant messages have the common role-and-content shape."""

from collections.abc import Iterator
from typing import Any

from since._turns.formats.base import (
    TOOL,
    Edit,
    Entry,
    Reply,
    ToolCall,
    WireFormat,
    content_entry,
    content_text,
    digest_of,
    field,
    has,
    items,
    part_text,
    replaced,
    string,
    tool_call,
)

_EVENTS = ("message_start", "message_delta", "message_stop", "content_block_start", "content_block_stop")
# The `.stream()` helper adds these, which repeat what the deltas hold.
_ECHOES = ("text", "thinking", "signature", "input_json", "citation")
_BLOCKS = ("text", "thinking", "redacted_thinking", "tool_use")


class AnthropicMessages(WireFormat):
    def read(self, message: Any) -> Entry | None:
        """A user message made of tool results. One that also has words is a human turn."""
        content = items(field(message, "content"))
        results = [part for part in content if field(part, "type") == "tool_result"]
        if not results or any(part_text(part) for part in content):
            return None
        earlier = digest_of(results[:-1])
        last = content_entry(TOOL, field(results[-1], "content"), field(results[-1], "tool_use_id"))
        return last._replace(extra=earlier + last.extra)

    def rewrite(self, message: Any, edit: Edit) -> Any:
        # Inside the result: text after tool results can give an empty reply or a 400.
        content = list(field(message, "content"))
        last = max(i for i, part in enumerate(content) if field(part, "type") == "tool_result")
        content[last] = replaced(content[last], "content", edit(field(content[last], "content"), "text"))
        return replaced(message, "content", content)

    def calls(self, message: Any) -> Iterator[ToolCall]:
        # LangChain keeps these blocks too, beside its own copy of each call.
        for part in () if field(message, "tool_calls") else items(field(message, "content")):
            if field(part, "type") == "tool_use":
                yield tool_call(field(part, "id"), field(part, "name"), field(part, "input"))

    def results(self, message: Any) -> Iterator[ToolCall]:
        for part in items(field(message, "content")):
            if field(part, "type") == "tool_result":
                yield tool_call(field(part, "tool_use_id"), None)

    def reply(self, result: Any) -> Reply | None:
        if isinstance(result, list) and any(field(part, "type") in _BLOCKS for part in result):
            content = result
        elif string(field(result, "role")) != "assistant" or not isinstance(
            content := field(result, "content"), list
        ):
            return None
        goes_on = any(field(part, "type") == "tool_use" for part in content)
        goes_on |= bool(items(field(result, "tool_calls")))  # OpenAI's messages may have parts too.
        return Reply(content_text(content), goes_on or field(result, "stop_reason") == "pause_turn")

    def chunk(self, chunk: Any) -> Reply | None:
        kind = string(field(chunk, "type"))
        if kind == "content_block_delta":
            return Reply(string(field(chunk, "delta", "text")))
        if kind in _EVENTS:
            paused = field(chunk, "delta", "stop_reason") == "pause_turn"
            return Reply("", paused or field(chunk, "content_block", "type") == "tool_use")
        return Reply("") if kind in _ECHOES and has(chunk, "model_copy") else None
