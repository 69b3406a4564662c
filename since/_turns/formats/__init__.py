"""Wire formats. To add one, subclass `WireFormat` in a module here and list it in `FORMATS`."""

from contextlib import suppress
from typing import Any

from since._turns.formats.anthropic import AnthropicMessages
from since._turns.formats.base import Entry, Reply, ToolCall, WireFormat, field, has, items
from since._turns.formats.gemini import Gemini
from since._turns.formats.langchain import LangChain
from since._turns.formats.openai_chat import OpenAIChat
from since._turns.formats.openai_responses import OpenAIResponses
from since._turns.formats.plain import PlainString

CHAT = OpenAIChat()

# Each message goes to the first that knows its shape. Every provider shares the plain
# role-and-content message, so the format that owns it comes after those with special cases.
FORMATS: tuple[WireFormat, ...] = (
    PlainString(),
    AnthropicMessages(),
    OpenAIResponses(),
    LangChain(),
    CHAT,
    Gemini(),
)


def read_message(message: Any) -> tuple[WireFormat, Entry] | None:
    with suppress(Exception):  # A stranger's object may raise from any attribute.
        for wire in FORMATS:
            if (entry := wire.read(message)) is not None:
                return wire, entry
    return None


def tool_calls(message: Any) -> list[ToolCall]:
    with suppress(Exception):
        return [] if _only_words(message) else [call for wire in FORMATS for call in wire.calls(message)]
    return []


def tool_results(message: Any) -> list[ToolCall]:
    with suppress(Exception):
        return [] if _only_words(message) else [call for wire in FORMATS for call in wire.results(message)]
    return []


def is_system(message: Any) -> bool:
    with suppress(Exception):
        role = field(message, "role") or field(message, "type") or next(iter(items(message)), None)
        return role in ("system", "developer")
    return False


def _only_words(message: Any) -> bool:
    """Most of a long history, which no format need be asked about."""
    return (
        type(message) is dict
        and len(message) == 2
        and type(message.get("content")) is str
        and message.get("role") in ("user", "assistant")
    )


def is_raw_response(result: Any) -> bool:
    """What the SDKs' `with_raw_response` and `with_streaming_response` give."""
    return hasattr(type(result), "parse") and has(result, "http_response")


def read_reply(result: Any) -> Reply | None:
    # A raw response's own `parse` may be async, and every format reads JSON as well as objects.
    if is_raw_response(result):
        result = result.http_response.json()
    return next((reply for wire in FORMATS if (reply := wire.reply(result)) is not None), None)


def read_chunk(chunk: Any) -> Reply | None:
    return next((piece for wire in FORMATS if (piece := wire.chunk(chunk)) is not None), None)
