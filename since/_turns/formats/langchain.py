"""LangChain messages, and the `(role, content)` pairs that it takes in their place."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from since._turns.formats.base import (
    ASSISTANT,
    Edit,
    Entry,
    Reply,
    ToolCall,
    WireFormat,
    content_entry,
    content_text,
    field,
    items,
    replaced,
    string,
    tool_call,
)
from since._turns.formats.openai_chat import KINDS, role_beside

_KINDS = {**KINDS, "AIMessageChunk": ASSISTANT}


class LangChain(WireFormat):
    def read(self, message: Any) -> Entry | None:
        if _is_pair(message):
            return content_entry(_KINDS[message[0]], message[1])
        kind = _KINDS.get(string(field(message, "type")))
        content = field(message, "content")
        if kind is None or content is None:
            return None
        return content_entry(kind, content, field(message, "tool_call_id"))

    def rewrite(self, message: Any, edit: Edit) -> Any:
        if _is_pair(message):
            return type(message)((message[0], edit(message[1], "text")))
        return replaced(message, "content", edit(field(message, "content"), "text"))

    def compose(self, like: Any, human: bool, text: str) -> Any:
        if _is_pair(like):
            return type(like)((role_beside(like[0], human), text))
        classes = sys.modules.get("langchain_core.messages")
        if classes is None or isinstance(like, Mapping):
            return {"type": role_beside(field(like, "type"), human), "content": text}
        return (classes.HumanMessage if human else classes.AIMessage)(content=text)

    def calls(self, message: Any) -> Iterator[ToolCall]:
        for call in items(field(message, "tool_calls")):
            if (name := field(call, "name")) is not None:
                yield tool_call(field(call, "id"), name, field(call, "args"))

    def results(self, message: Any) -> Iterator[ToolCall]:
        if field(message, "type") in ("tool", "function") and field(message, "role") is None:
            yield tool_call(field(message, "tool_call_id"), field(message, "name"))

    def reply(self, result: Any) -> Reply | None:
        state = items(field(result, "messages"))  # A graph returns the whole conversation.
        return self.chunk(state[-1] if state else result)

    def chunk(self, chunk: Any) -> Reply | None:
        if string(field(chunk, "type")) not in ("ai", "AIMessageChunk"):
            return None
        calls = items(field(chunk, "tool_calls")) or items(field(chunk, "tool_call_chunks"))
        return Reply(content_text(field(chunk, "content")), bool(calls))


def _is_pair(message: Any) -> bool:
    return type(message) in (tuple, list) and len(message) == 2 and string(message[0]) in KINDS
