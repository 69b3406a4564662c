"""The interface of a wire format, and the tools for reading shapes without importing an SDK."""

import copy
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from enum import Enum
from typing import Any, NamedTuple

from blake3 import blake3

from since._text import SIZE, to_bytes

HUMAN, TOOL, ASSISTANT, OTHER = "human", "tool", "assistant", "other"

# How a message holds its text, and so how a block goes into it.
STRING = "string"
PARTS = "parts"
MARKED = "marked"  # Parts with a cache marker, which callers often turn back into a string later.
MARKED_INPUT = "input"  # The same in OpenAI Responses, whose text parts have another type.
CLOSED = "closed"  # It has no text that could take a block.

_CACHE_MARKERS = frozenset({"cache_control", "prompt_cache_breakpoint"})
_TEXT_TYPES = ("text", "input_text", "output_text")
_DEEPEST = 20


class Entry(NamedTuple):
    """One message of a request, in no format."""

    kind: str
    texts: tuple[str, ...] = ()
    extra: bytes = b""  # A digest of whatever else tells it apart: images, call ids.
    form: str = STRING


class Reply(NamedTuple):
    """A model's reply, or one streamed piece of it."""

    text: str | None
    calls_tools: bool = False


class ToolCall(NamedTuple):
    """A call, or what a result says of its call. What a format does not give is empty."""

    id: str
    name: str
    arguments: Any = None


Edit = Callable[[Any, str], Any]
"""Gives new content for old content (a string or a list of parts), knowing the `type` of a text part."""


class WireFormat:
    """One provider's shapes. Each reader returns None for a shape that is not its own."""

    def read(self, message: Any) -> Entry | None:
        return None

    def rewrite(self, message: Any, edit: Edit) -> Any:
        """A copy of a human or tool message that `read` accepted, with `edit` applied to its content."""
        raise NotImplementedError

    def compose(self, like: Any, human: bool, text: str) -> Any:
        """A new human or assistant message, in the style of a human one that `read` accepted."""
        raise NotImplementedError

    def calls(self, message: Any) -> Iterable[ToolCall]:
        """The calls in any message, even one that `read` leaves to another format."""
        return ()

    def results(self, message: Any) -> Iterable[ToolCall]:
        """The same for results."""
        return ()

    def reply(self, result: Any) -> Reply | None:
        return None

    def chunk(self, chunk: Any) -> Reply | None:
        return None


def field(thing: Any, *names: str) -> Any:
    """Follow keys or attributes, since histories mix dicts with SDK objects. None if one is missing."""
    for name in names:
        thing = (
            thing.get(name)
            if type(thing) is dict or isinstance(thing, Mapping)
            else getattr(thing, name, None)
        )
    return thing


def has(thing: Any, name: str) -> bool:
    """Like `hasattr`, but not fooled by mocks and proxies, which make up whatever they are asked for."""
    return hasattr(type(thing), name) or name in getattr(thing, "__dict__", ())


def items(value: Any) -> list[Any] | tuple[Any, ...]:
    return value if isinstance(value, list | tuple) else ()


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def replaced(thing: Any, name: str, value: Any) -> Any:
    """A shallow copy with one key or attribute changed."""
    if type(thing) is dict:
        return {**thing, name: value}
    if isinstance(thing, Mapping):
        changed = copy.copy(thing) if isinstance(thing, dict) else dict(thing)
        changed[name] = value
        return changed
    if has(thing, "model_copy"):
        return thing.model_copy(update={name: value})
    if has(thing, "_replace"):
        return thing._replace(**{name: value})
    duplicate = copy.copy(thing)
    object.__setattr__(duplicate, name, value)  # The copy is ours, even of a frozen dataclass.
    return duplicate


def built_like(like: Any, **fields: Any) -> Any:
    """A new message of the same class where that can be made from these fields, else a dict."""
    if not isinstance(like, Mapping):
        with suppress(Exception):  # A stranger's class may want anything.
            return type(like)(**fields)
    return fields


def tool_call(call_id: Any, name: Any, arguments: Any = None) -> ToolCall:
    return ToolCall(string(call_id), string(name), arguments)


def part_text(part: Any) -> str | None:
    """The text of a text part; None for any other part."""
    if isinstance(part, str):
        return part
    text = field(part, "text")
    is_text = (
        isinstance(text, str) and field(part, "type") in (*_TEXT_TYPES, None) and not field(part, "thought")
    )
    return text if is_text else None


def content_text(content: Any) -> str:
    return content if isinstance(content, str) else "".join(part_text(part) or "" for part in items(content))


def content_entry(kind: str, content: Any, identity: Any = None) -> Entry:
    """The entry for content that is a string or a list of parts."""
    if kind in (ASSISTANT, OTHER):
        return Entry(kind, (content_text(content),))
    others = [identity] if identity else []
    if content is None or isinstance(content, str):
        return Entry(kind, (content or "",), digest_of(others))
    if not isinstance(content, list | tuple):
        return Entry(kind, (), digest_of([*others, content]), CLOSED)
    texts = []
    form = PARTS
    for part in content:
        if (text := part_text(part)) is None:
            others.append(part)
            continue
        texts.append(text)
        if type(part) is dict and not _CACHE_MARKERS.isdisjoint(part):
            form = MARKED_INPUT if part.get("type") == "input_text" else MARKED
    return Entry(kind, tuple(texts), digest_of(others), form)


def digest_of(things: list[Any]) -> bytes:
    """The same for a dict and the SDK object that it stands for, wherever cache markers move."""
    if not things:
        return b""
    hasher = blake3()
    for piece in _pieces(things, 0):
        hasher.update(piece)
        hasher.update(b"\0")
    return hasher.digest(SIZE)


def _pieces(value: Any, depth: int) -> Iterable[bytes]:
    if hasattr(type(value), "model_copy"):
        value = {**vars(value), **(getattr(value, "model_extra", None) or {})}
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, bytes):
        yield urlsafe_b64encode(value)  # As it comes back from a history that was saved as JSON.
    elif isinstance(value, str):
        yield to_bytes(value)
    elif isinstance(value, int | float) or hasattr(type(value), "__fspath__"):
        yield to_bytes(str(value))
    elif isinstance(value, Mapping) and depth < _DEEPEST:
        for key in sorted(value, key=str):
            if value[key] is not None and key not in _CACHE_MARKERS:
                yield to_bytes(str(key))
                yield from _pieces(value[key], depth + 1)
    elif isinstance(value, list | tuple) and depth < _DEEPEST:
        for item in value:
            yield from _pieces(item, depth + 1)
    else:  # A repr may hold an address, which would differ after a restart.
        yield to_bytes(type(value).__name__)
