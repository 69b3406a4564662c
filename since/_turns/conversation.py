"""A caller's conversation, read into the messages that can carry a block."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from blake3 import blake3

from since._block import HEADER
from since._db.turns import Node
from since._errors import UsageError, warn
from since._text import NO_REPLY, SIZE, reply_digest, text_digest, to_bytes
from since._turns.content import SEPARATOR, Insertion, split_block, with_block, without_block
from since._turns.formats import CHAT, read_message
from since._turns.formats.base import (
    ASSISTANT,
    CLOSED,
    HUMAN,
    STRING,
    TOOL,
    Entry,
    WireFormat,
    field,
    replaced,
)

_REMEDY = "Pass a string, or messages with a role and content; arg= names the parameter that holds them."


@dataclass(slots=True)
class Step:
    """A human message, or a round of tool results, of which the last takes the block."""

    index: int
    wire: WireFormat
    human: bool
    form: str
    text: str
    digest: bytes
    preceding: bytes  # Digest of the reply before it.
    reply: bytes = NO_REPLY  # Digest of the reply after it.
    reply_length: int = 0
    # Where it ends in what looks like a block: that text, and its own text and digest without it.
    held: tuple[str, str, bytes] | None = None

    def holds(self, node: Node) -> bool:
        """Whether the caller kept this node's block in the message."""
        return self.held is not None and node.block == self.held[0] and node.digest == self.held[2]


class Conversation:
    """Reads a conversation without changing it, and builds copies with blocks in them.

    Attributes:
        messages: Its messages as a list, whatever held them.
        steps: Oldest first.
        prefilled: An assistant message follows the last step.
        added: The stored messages that `stamped` put in.
        untouched: What to send if nothing else can be.
        unreadable: Why it has no shape that a wire format knows, if it has none. It then has no steps.
    """

    def __init__(self, original: Any, *, strict: bool = False) -> None:
        # An iterator can be read only once, and what it raises is the caller's own error.
        self.untouched = list(original) if isinstance(original, Iterator) else original
        self.steps: list[Step] = []
        self.prefilled = False
        self.added: list[Any] = []
        self.unreadable: str | None = None
        self._strict = strict
        self._unknown_end: str | None = None
        try:
            self.messages, self._repack = _unpack(self.untouched)
            self._read()
        except Exception as error:  # A stranger's object may raise from anywhere.
            self.steps = []
            self.unreadable = f"Reading the conversation raised {error!r}. {_REMEDY}"

    @classmethod
    def readable(cls, original: Any, *, strict: bool = False) -> "Conversation":
        """Refuses one that is unreadable."""
        conversation = cls(original, strict=strict)
        if conversation.unreadable is not None:
            raise UsageError(conversation.unreadable)
        return conversation

    def check_newest(self) -> None:
        """Before anything is stored, say so if the newest message cannot take a block, and close it."""
        if self._unknown_end is not None:
            self._complain(f"A request goes without a new context block. {self._unknown_end}")
        elif self.steps:
            step = self.steps[-1]
            message = self.messages[step.index]
            # Some tool results have no place for text by design, and their news waits.
            expected = step.human or step.form != CLOSED
            if expected and self._stamp(step, message, "trial", step.form) is message:
                step.form = CLOSED

    def request_digest(self, length: int) -> bytes:
        """Names the request that ends with so many steps."""
        pieces = [c.preceding + c.digest for c in self.steps[:length]]
        # What precedes the first step is a greeting or the remains of a trimmed turn.
        return blake3(b"".join(pieces)[SIZE:]).digest(SIZE)

    def request_digests(self) -> list[bytes]:
        """`request_digest` for every length from 1, in one pass."""
        hasher = blake3()
        return [
            hasher.update(c.preceding + c.digest if position else c.digest).digest(SIZE)
            for position, c in enumerate(self.steps)
        ]

    def take_block_from_last(self) -> None:
        """Treat the last step as it was before we put its block in."""
        step = self.steps[-1]
        assert step.held is not None
        block, step.text, step.digest = step.held
        step.held = None
        self.messages[step.index] = step.wire.rewrite(
            self.messages[step.index], partial(without_block, block)
        )

    def stamped(self, nodes: Sequence[Node | None], history: Insertion | None = None) -> Any:
        """A copy in the caller's form, in which each step has the block of its node."""
        messages = list(self.messages)
        for step, node in zip(self.steps, nodes, strict=False):
            if node is None or node.block is None or step.digest != node.digest:
                continue
            message = messages[step.index]
            if (
                step.wire is CHAT
                and node.form == STRING
                and type(message) is dict
                and type(message.get("content")) is str
            ):
                messages[step.index] = {**message, "content": message["content"] + SEPARATOR + node.block}
            else:
                messages[step.index] = self._stamp(step, message, node.block, node.form)
        if history is not None:
            self.added = history.into(messages, self.steps[0].index, self.steps[0].wire)
        return self._repack(messages)

    def _stamp(self, step: Step, message: Any, block: str, form: str) -> Any:
        """A copy with its block, or else the message itself."""
        if step.form == CLOSED:
            cause = "its content is neither a string nor a list of parts"
        else:
            try:
                return step.wire.rewrite(message, partial(with_block, block, form))
            except Exception as error:
                cause = f"copying it raised {error!r}"
        self._complain(
            f"A {type(message).__name__} goes without its context block, because {cause}. "
            "Pass a dict whose content is a string or a list."
        )
        return message

    def _complain(self, problem: str) -> None:
        if self._strict:
            raise UsageError(problem)
        warn(problem)

    def _read(self) -> None:
        steps = self.steps
        reply: str | None = None
        unknown = None
        for index, message in enumerate(self.messages):
            # Nearly every message is this plain dict, and a history can hold thousands.
            if type(message) is dict and len(message) == 2 and type(text := message.get("content")) is str:
                role = message.get("role")
                if role == "assistant":
                    reply = text if reply is None else reply + text
                    continue
                if role == "user" and HEADER not in text:
                    steps.append(Step(index, CHAT, True, STRING, text, text_digest(text), self._close(reply)))
                    reply = None
                    continue
            if (found := read_message(message)) is None:
                unknown = message
                if reply is not None and index == len(self.messages) - 1:  # Where a new turn would be.
                    self._unknown_end = _unknown(message)
            elif (entry := found[1]).kind == ASSISTANT:
                reply = (reply or "") + "".join(entry.texts)
            elif entry.kind in (HUMAN, TOOL):
                self._add(index, found[0], entry, reply)
                reply = None
        if unknown is not None and not steps:
            self.unreadable = _unknown(unknown)
        self.prefilled = reply is not None
        self._close(reply)

    def _close(self, reply: str | None) -> bytes:
        """Give the newest step its reply."""
        if not reply:
            return NO_REPLY
        digest = reply_digest(reply)
        if self.steps:
            self.steps[-1].reply, self.steps[-1].reply_length = digest, len(reply)
        return digest

    def _add(self, index: int, wire: WireFormat, entry: Entry, reply: str | None) -> None:
        human = entry.kind == HUMAN
        preceding = self._close(reply)
        extra = entry.extra if human else b"tool" + entry.extra
        if not human and self.steps and self.steps[-1].index == index - 1 and not self.steps[-1].human:
            earlier = self.steps.pop()  # The results of parallel calls are one round.
            preceding, extra = earlier.preceding, earlier.digest + extra
        step = Step(index, wire, human, entry.form, *_identity(entry.texts, extra), preceding)
        if entry.texts and (split := split_block(entry.texts)):
            step.held = split[1], *_identity(split[0], extra)
        self.steps.append(step)


def _unknown(message: Any) -> str:
    keys = f" with the keys {sorted(map(str, message))}" if isinstance(message, Mapping) else ""
    return f"No wire format knows a message that is a {type(message).__name__}{keys}. {_REMEDY}"


def _identity(texts: tuple[str, ...], extra: bytes) -> tuple[str, bytes]:
    text = "\n".join(texts)
    return text, blake3(to_bytes(text) + b"\xff" + extra).digest(SIZE) if extra else text_digest(text)


def _unpack(original: Any) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    """The messages, and how to put new ones back into the same kind of holder."""
    if type(original) is list:
        return list(original), lambda messages: messages
    with suppress(Exception):  # A stranger's object may raise from any attribute.
        if isinstance(held := field(original, "messages"), list):  # LangChain's prompt values and states.
            return list(held), partial(replaced, original, "messages")
    if not isinstance(original, list | deque) and read_message(original) is not None:
        return [original], _alone
    if isinstance(original, deque):
        return list(original), partial(_requeued, original.maxlen, len(original))
    if isinstance(original, tuple):
        return list(original), tuple
    if isinstance(original, list):
        return list(original), partial(_refilled, original)
    if (
        isinstance(original, Iterable)
        and not isinstance(original, Mapping | bytes)
        and not hasattr(type(original), "model_copy")
    ):
        return list(original), lambda messages: messages
    return [original], _alone


def _alone(messages: list[Any]) -> Any:
    return messages[0] if len(messages) == 1 else messages


def _requeued(maxlen: int | None, length: int, messages: list[Any]) -> deque[Any]:
    """Stored history must not push the caller's messages out."""
    return deque(messages, None if maxlen is None else maxlen + len(messages) - length)


def _refilled(original: list[Any], messages: list[Any]) -> list[Any]:
    """A list subclass keeps its methods and attributes, and none of its code runs."""
    duplicate = list.__new__(type(original))
    list.extend(duplicate, messages)
    getattr(duplicate, "__dict__", {}).update(getattr(original, "__dict__", {}))
    return duplicate
