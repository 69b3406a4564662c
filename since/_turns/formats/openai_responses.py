"""OpenAI Responses: items that need have no role, and parts named `input_*`."""

from collections.abc import Iterator
from typing import Any

from since._turns.formats.base import (
    CLOSED,
    HUMAN,
    OTHER,
    TOOL,
    Edit,
    Entry,
    Reply,
    ToolCall,
    WireFormat,
    content_entry,
    digest_of,
    field,
    items,
    part_text,
    replaced,
    string,
    tool_call,
)

_TEXT_OUTPUTS = ("function_call_output", "custom_tool_call_output", "local_shell_call_output")
_PARTS = ("input_text", "input_image", "input_file")
_OTHER_ITEMS = ("reasoning", "item_reference", "compaction", "mcp_list_tools", "mcp_approval_request")
# Calls that the program must answer. The server runs the others, such as web searches, itself.
_CLIENT_CALLS = (
    "function_call",
    "custom_tool_call",
    "computer_call",
    "local_shell_call",
    "shell_call",
    "apply_patch_call",
    "mcp_approval_request",
)


class OpenAIResponses(WireFormat):
    def read(self, message: Any) -> Entry | None:
        if field(message, "role") == "user":
            content = field(message, "content")
            ours = any(field(part, "type") in _PARTS for part in items(content))
            return content_entry(HUMAN, content) if ours else None
        kind = string(field(message, "type"))
        call = field(message, "call_id") or field(message, "approval_request_id")
        if kind in _TEXT_OUTPUTS:
            return content_entry(TOOL, field(message, "output"), call)
        if kind.endswith("_call_output") or kind == "mcp_approval_response":
            return Entry(TOOL, (), digest_of([call]), CLOSED)
        return Entry(OTHER) if kind.endswith("_call") or kind in _OTHER_ITEMS else None

    def rewrite(self, message: Any, edit: Edit) -> Any:
        name = "content" if field(message, "role") == "user" else "output"
        return replaced(message, name, edit(field(message, name), "input_text"))

    def compose(self, like: Any, human: bool, text: str) -> Any:
        return {"role": "user" if human else "assistant", "content": text}

    def calls(self, message: Any) -> Iterator[ToolCall]:
        kind = string(field(message, "type"))
        if kind in _CLIENT_CALLS and kind.endswith("_call"):
            given = (
                field(message, name) for name in ("arguments", "input", "action", "actions", "operation")
            )
            name = field(message, "name") or kind.removesuffix("_call")
            yield tool_call(field(message, "call_id"), name, next(filter(None, given), None))

    def results(self, message: Any) -> Iterator[ToolCall]:
        if string(field(message, "type")).endswith("_call_output"):
            yield tool_call(field(message, "call_id") or field(message, "id"), field(message, "name"))

    def reply(self, result: Any) -> Reply | None:
        output = field(result, "output")
        if not isinstance(output, list) or not all(field(item, "type") for item in output):
            return None
        parts = [
            part
            for item in output
            if field(item, "type") == "message"
            for part in items(field(item, "content"))
        ]
        text = "".join(part_text(part) or string(field(part, "refusal")) for part in parts)
        return Reply(text, any(field(item, "type") in _CLIENT_CALLS for item in output))

    def chunk(self, chunk: Any) -> Reply | None:
        kind = string(field(chunk, "type"))
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            return Reply(string(field(chunk, "delta")))
        return (
            Reply("", field(chunk, "item", "type") in _CLIENT_CALLS) if kind.startswith("response.") else None
        )
