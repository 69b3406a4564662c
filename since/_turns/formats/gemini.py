"""Gemini: `Content` with `parts`, or bare parts that together make one message."""

from collections.abc import Iterator, Mapping
from typing import Any

from since._turns.formats.base import (
    ASSISTANT,
    BEGINS,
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
    data_text,
    digest_of,
    edited_data,
    field,
    has,
    items,
    part_text,
    replaced,
    text_key,
    tool_call,
    tool_result,
)

_KINDS = {"user": HUMAN, None: HUMAN, "model": ASSISTANT}
_CALL = ("function_call", "functionCall")
_RESPONSE = ("function_response", "functionResponse")
_PART_KEYS = frozenset(
    {"text", "inline_data", "file_data", "function_call", "function_response", "executable_code"}
    | {"inlineData", "fileData", "functionCall", "functionResponse", "executableCode"}
    | {"code_execution_result", "codeExecutionResult", "thought_signature", "thoughtSignature"}
    | {"tool_call", "toolCall", "tool_response", "toolResponse"}
)
# Other libraries' messages have `parts` too, which say what they are under one of these keys.
_TAGS = frozenset({"type", "kind", "part_kind", "role"})


class Gemini(WireFormat):
    keys = frozenset({"parts"})

    def read(self, message: Any) -> Entry | None:
        parts = _parts(message)
        if not parts:
            return None
        bare = parts[0] is message
        kind = _KINDS.get(field(message, "role"), OTHER)
        if kind == ASSISTANT or (bare and _last(parts, _CALL) is not None):
            calls = tuple(_call(call) for call in _functions(parts, _CALL))
            return Entry(OTHER if bare else kind, (content_text(parts),), b"", STRING, calls)
        if not content_text(parts) and (found := _last(parts, _RESPONSE)) is not None:
            index, name = found
            call = field(parts[index], name)
            response = _response(call)
            key = text_key(response)
            rest = {other: value for other, value in response.items() if other != key}
            identity = [parts[:index], field(call, "id"), field(call, "name"), rest]
            return Entry(TOOL, (response.get(key, ""),), digest_of(identity))
        if bare:  # A bare part takes its block as a string does.
            return Entry(OTHER) if (text := part_text(message)) is None else Entry(HUMAN, (text,))
        return content_entry(kind, parts)

    def rewrite(self, message: Any, edit: Edit) -> Any:
        parts = list(_parts(message))
        bare = parts[0] is message
        if not content_text(parts) and (found := _last(parts, _RESPONSE)) is not None:
            index, name = found
            call = field(parts[index], name)
            response = edited_data(_response(call), text_key(_response(call)), edit)
            parts[index] = replaced(parts[index], name, replaced(call, "response", response))
        elif bare:
            return replaced(message, "text", edit(field(message, "text"), ""))
        else:
            edited = edit(parts, "")
            parts = [*edited[: len(parts)], *(_like(parts[0], part) for part in edited[len(parts) :])]
        return parts[0] if bare else parts if isinstance(message, list) else replaced(message, "parts", parts)

    def compose(self, like: Any, human: bool, text: str) -> Any:
        role, part = "user" if human else "model", {"text": text}
        if not (parts := field(like, "parts")):  # Bare parts, which have no class of message to follow.
            return {"role": role, "parts": [part]}
        return built_like(like, role=role, parts=[_like(parts[0], part)])

    def calls(self, message: Any) -> Iterator[ToolCall]:
        return map(_call, _functions(_parts(message), _CALL))

    def results(self, message: Any) -> Iterator[ToolCall]:
        for call in _functions(_parts(message), _RESPONSE):
            response = _response(call)
            yield tool_result(
                field(call, "id"), field(call, "name"), data_text(response), response.get("error")
            )

    def reply(self, result: Any) -> Reply | None:
        candidates = field(result, "candidates")
        if not isinstance(candidates, list) and not has(result, "prompt_feedback"):
            return None
        first = candidates[0] if candidates else None
        parts = items(field(first, "content", "parts"))
        text = content_text(parts)
        # The SDK runs Python functions itself, and streams the rounds one after another.
        edge = BEGINS if text and items(field(result, "automatic_function_calling_history")) else ""
        if not edge and (field(first, "finish_reason") or field(first, "finishReason")):
            edge = ENDS
        return Reply.of(text, map(_call, _functions(parts, _CALL)), edge=edge)

    chunk = reply  # type: ignore[assignment]


def _parts(message: Any) -> list[Any] | tuple[Any, ...]:
    if isinstance(message, list):
        # A list of whole messages, or of token ids, is one conversation of a batch.
        if any(isinstance(part, int | tuple) or field(part, "content") is not None for part in message):
            return ()
        parts: list[Any] | tuple[Any, ...] = message
    elif not (parts := items(field(message, "parts"))):
        return (message,) if _is_part(message) and _is_alone(message) else ()
    known = False
    for part in parts:
        if type(part) is dict and not _TAGS.isdisjoint(part):
            return ()
        known = known or isinstance(part, str) or _is_part(part) or has(part, "sha256_hash")  # An upload.
    return parts if known else ()


def _is_part(part: Any) -> bool:
    if isinstance(part, (dict, Mapping)):
        return not _PART_KEYS.isdisjoint(part) and _TAGS.isdisjoint(part)
    return "inline_data" in getattr(part, "__dict__", ()) or hasattr(type(part), "inline_data")


def _is_alone(part: Any) -> bool:
    """A dict with `text` among other keys could be anyone's message."""
    return not isinstance(part, Mapping) or "text" not in part or len(part) == 1


def _functions(parts: list[Any] | tuple[Any, ...], names: tuple[str, str]) -> Iterator[Any]:
    for part in parts:
        if (function := field(part, names[0]) or field(part, names[1])) is not None:
            yield function


def _call(function: Any) -> ToolCall:
    return tool_call(field(function, "id"), field(function, "name"), field(function, "args"))


def _last(parts: list[Any] | tuple[Any, ...], names: tuple[str, str]) -> tuple[int, str] | None:
    for index in reversed(range(len(parts))):
        for name in names:
            if field(parts[index], name) is not None:
                return index, name
    return None


def _response(call: Any) -> Mapping[str, Any]:
    response = field(call, "response")
    return response if isinstance(response, Mapping) else {}


def _like(sibling: Any, part: Any) -> Any:
    """Give a new text part the class of the parts beside it."""
    if type(part) is dict and {*part} == {"text"}:
        if isinstance(sibling, str):
            return part["text"]
        if not isinstance(sibling, Mapping) and _is_part(sibling):
            return type(sibling)(text=part["text"])
    return part
