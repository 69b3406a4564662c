"""Amazon Bedrock Converse. A part has one key, which says what it is, and boto3 refuses any other."""

from collections.abc import Iterator
from typing import Any

from since._turns.formats.base import (
    ASSISTANT,
    BEGINS,
    HUMAN,
    STRING,
    TOOL,
    Edit,
    Entry,
    Reply,
    ToolCall,
    WireFormat,
    as_text,
    content_entry,
    content_text,
    digest_of,
    field,
    items,
    replaced,
    string,
    tool_call,
    tool_result,
)

_MEDIA = frozenset({"text", "image", "document", "video", "audio"})
_RESULT_PARTS = _MEDIA | {"json"}  # Claude takes no text beside a `searchResult` in a tool's result.
_HUMAN_PARTS = _MEDIA | {"guardContent", "searchResult", "toolResult", "cachePoint"}
_PARTS = _HUMAN_PARTS | {"toolUse", "reasoningContent", "citationsContent", "toolAddition", "toolRemoval"}
_EVENTS = ("contentBlockStop", "messageStop", "metadata")


class BedrockConverse(WireFormat):
    keys = frozenset({"role"})

    def read(self, message: Any) -> Entry | None:
        role, parts = field(message, "role"), _parts(message)
        if parts and role == "assistant":
            return Entry(ASSISTANT, (_said(parts),), b"", STRING, tuple(self.calls(message)))
        if not parts or role != "user":
            return None
        parts = [part for part in parts if "cachePoint" not in part]  # Callers move it from turn to turn.
        if (last := _last_result(parts)) is None:
            writable = any("text" in part for part in parts) or all(
                part.keys() <= _HUMAN_PARTS for part in parts
            )
            return content_entry(HUMAN, parts, writable=writable)
        result = parts[last]["toolResult"]
        content = field(result, "content")
        writable = content is not None and all(part.keys() <= _RESULT_PARTS for part in content)
        entry = content_entry(TOOL, content, field(result, "toolUseId"), writable=writable)
        return entry._replace(extra=digest_of(parts[:last]) + entry.extra)

    def rewrite(self, message: Any, edit: Edit) -> Any:
        parts = list(_parts(message))
        if (last := _last_result(parts)) is None:
            return replaced(message, "content", edit(parts, ""))
        result = parts[last]["toolResult"]
        parts[last] = {**parts[last], "toolResult": replaced(result, "content", edit(result["content"], ""))}
        return replaced(message, "content", parts)

    def compose(self, like: Any, human: bool, text: str) -> Any:
        return {"role": "user" if human else "assistant", "content": [{"text": text}]}

    def calls(self, message: Any) -> Iterator[ToolCall]:
        for part in () if field(message, "tool_calls") else _parts(message):
            if _waits(use := part.get("toolUse")):
                yield tool_call(field(use, "toolUseId"), field(use, "name"), field(use, "input"))

    def results(self, message: Any) -> Iterator[ToolCall]:
        for part in _parts(message) if field(message, "role") == "user" else ():
            if (result := part.get("toolResult")) is not None:
                content = [
                    as_text(data) if (data := field(each, "json")) is not None else each
                    for each in items(field(result, "content"))
                ]
                yield tool_result(
                    field(result, "toolUseId"), None, content, field(result, "status") == "error"
                )

    def reply(self, result: Any) -> Reply | None:
        if type(result) is not dict:
            return None
        message = field(result, "output", "message") or result
        if field(message, "role") != "assistant" or not (_parts(message) or "stopReason" in result):
            return None
        return Reply.of(_said(_parts(message)), self.calls(message))

    def chunk(self, chunk: Any) -> Reply | None:
        if type(chunk) is not dict or len(chunk) != 1:
            return None
        if (delta := field(chunk, "contentBlockDelta", "delta")) is not None:
            more = field(delta, "toolUse", "input")
            return Reply(string(field(delta, "text")), calls=(tool_call(None, None, more),) if more else ())
        if "contentBlockStart" in chunk:
            use = field(chunk, "contentBlockStart", "start", "toolUse")
            return Reply.of("", [tool_call(use.get("toolUseId"), use.get("name"), {})] if _waits(use) else ())
        if "messageStart" in chunk:
            return Reply("", edge=BEGINS)
        return Reply("") if next(iter(chunk)) in _EVENTS else None


def _parts(message: Any) -> list[dict[str, Any]] | tuple[dict[str, Any], ...]:
    """A message's parts, if none has a `type` and some are known."""
    parts = items(field(message, "content"))
    known = False
    for part in parts:
        if not isinstance(part, dict) or "type" in part:
            return ()
        known = known or not _PARTS.isdisjoint(part)
    return parts if known else ()


def _last_result(parts: list[dict[str, Any]]) -> int | None:
    """None for a human turn, which is any message that has words of its own or no results."""
    last = None
    for index, part in enumerate(parts):
        if part.get("text") or "guardContent" in part:
            return None
        if "toolResult" in part:
            last = index
    return last


def _said(parts: list[dict[str, Any]] | tuple[dict[str, Any], ...]) -> str:
    return "".join(
        [
            string(part.get("text")) or content_text(field(part, "citationsContent", "content"))
            for part in parts
        ]
    )


def _waits(use: Any) -> bool:
    return use is not None and field(use, "type") != "server_tool_use"
