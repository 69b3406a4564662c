"""Gemini: `Content` with `parts`, or bare parts that together make one message."""

from collections.abc import Iterator, Mapping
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
    digest_of,
    field,
    has,
    items,
    part_text,
    replaced,
    tool_call,
)

_KINDS = {"user": HUMAN, None: HUMAN, "model": ASSISTANT}
_TEXT_KEYS = ("output", "result", "content", "error")
# A function's response is an object; where it has no text of its own, a block goes under this key.
_SPARE_KEY = "context"


class Gemini(WireFormat):
    def read(self, message: Any) -> Entry | None:
        parts = _parts(message)
        if not parts:
            return None
        if (found := _last_response(parts)) is not None and not content_text(parts):
            index, name = found
            call = field(parts[index], name)
            response = _response(call)
            key = _text_key(response)
            rest = {other: value for other, value in response.items() if other != key}
            identity = [parts[:index], field(call, "id"), field(call, "name"), rest]
            return Entry(TOOL, (response.get(key, ""),), digest_of(identity))
        if parts[0] is message:  # A bare part takes its block as a string does.
            return Entry(OTHER) if (text := part_text(message)) is None else Entry(HUMAN, (text,))
        return content_entry(_KINDS.get(field(message, "role"), OTHER), parts)

    def rewrite(self, message: Any, edit: Edit) -> Any:
        parts = list(_parts(message))
        bare = parts[0] is message
        if (found := _last_response(parts)) is not None and not content_text(parts):
            index, name = found
            call = field(parts[index], name)
            response = dict(_response(call))
            key = _text_key(response)
            response[key] = edit(response.get(key), "")
            if response[key] is None:  # The key held only a block.
                del response[key]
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
        return _functions(message, "function_call", "functionCall")

    def results(self, message: Any) -> Iterator[ToolCall]:
        return _functions(message, "function_response", "functionResponse")

    def reply(self, result: Any) -> Reply | None:
        candidates = field(result, "candidates")
        if not isinstance(candidates, list) and not has(result, "prompt_feedback"):
            return None
        parts = items(field(candidates[0], "content", "parts")) if candidates else ()
        calls = any(field(part, "function_call") or field(part, "functionCall") for part in parts)
        return Reply(content_text(parts), calls)

    chunk = reply  # type: ignore[assignment]


def _parts(message: Any) -> list[Any] | tuple[Any, ...]:
    if isinstance(message, list):
        # A list of whole messages, or of token ids, is one conversation of a batch.
        batch = any(isinstance(part, int | tuple) or field(part, "content") is not None for part in message)
        return () if batch else message
    is_part = has(message, "inline_data") or (
        isinstance(message, Mapping) and ({*message} == {"text"} or _last_response([message]) is not None)
    )
    return (message,) if is_part else items(field(message, "parts"))


def _functions(message: Any, name: str, json_name: str) -> Iterator[ToolCall]:
    for part in _parts(message):
        if (function := field(part, name) or field(part, json_name)) is not None:
            yield tool_call(field(function, "id"), field(function, "name"), field(function, "args"))


def _last_response(parts: list[Any] | tuple[Any, ...]) -> tuple[int, str] | None:
    for index in reversed(range(len(parts))):
        for name in ("function_response", "functionResponse"):
            if field(parts[index], name) is not None:
                return index, name
    return None


def _response(call: Any) -> Mapping[str, Any]:
    response = field(call, "response")
    return response if isinstance(response, Mapping) else {}


def _text_key(response: Mapping[str, Any]) -> str:
    texts = sorted((key for key, value in response.items() if isinstance(value, str)), key=str)
    key = next(
        (key for key in _TEXT_KEYS if key in texts),
        texts[0] if len(response) == len(texts) == 1 else _SPARE_KEY,
    )
    while key in response and key not in texts:
        key += "_"
    return key


def _like(sibling: Any, part: Any) -> Any:
    """Give a new text part the class of the parts beside it."""
    if type(part) is dict and {*part} == {"text"}:
        if isinstance(sibling, str):
            return part["text"]
        if has(sibling, "inline_data"):
            return type(sibling)(text=part["text"])
    return part
