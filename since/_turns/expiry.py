"""Tool results as sources that expire.

The request says which results there are, and its turns say when they came. The store mirrors
the session's latest request, to keep what was told and to show the results to other readers.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from since._db import sources
from since._db.sessions import SessionState
from since._db.transaction import Transaction
from since._db.turns import Node
from since._staleness import SourceRecord
from since._text import text_digest
from since._turns.conversation import Conversation
from since._turns.formats import tool_calls, tool_results
from since._turns.formats.base import ToolCall, digest_of
from since._turns.options import ToolTtls

_ANY_TOOL = "*"
_UNNAMED = "a tool"


class ToolResults:
    """The newest result of each distinct call in a request. Reading them needs no lock."""

    def __init__(self, conversation: Conversation, ttls: ToolTtls) -> None:
        self._newest: dict[bytes, tuple[int, str, int]] = {}
        for position, call, _ in answered_calls(conversation):
            if (ttl := ttls.get(call.name, ttls.get(_ANY_TOOL))) is not None:
                name = (call.name or _UNNAMED) + (f", call {call.id}" if call.id else "")
                self._newest[_key(call)] = position, name, ttl

    def mirror(self, tx: Transaction, state: SessionState, path: Sequence[Node]) -> None:
        """Make the stored tool results those of this request."""
        stored = {record.key_digest: record for record in sources.tool_results(tx, state)}
        times = _arrivals(path)
        changed = []
        for key, (position, name, ttl) in self._newest.items():
            # Not the node's id: a round that is sent again gets a new node, and its results are no newer.
            origin = text_digest(f"{path[position].parent} {path[position].digest.hex()}")
            known = stored.pop(key, None)
            if known is None or known.origin != origin:
                at = times[position]
                changed.append(SourceRecord(key, name, at, at + ttl, origin=origin))
            elif not known.invalidated and known.stale_at != known.read_at + ttl:
                changed.append(known._replace(stale_at=known.read_at + ttl, told=False))
        sources.remove(tx, state, stored.values())
        sources.put(tx, state, changed)


def _arrivals(path: Sequence[Node]) -> list[int]:
    """When each step came. One that we never sent may be as old as the last that we did."""
    times = []
    sent_at = None
    for node in path:
        if node.request is not None:
            sent_at = node.at
        times.append(node.at if sent_at is None else sent_at)
    return times


def answered_calls(conversation: Conversation, first: int = 0) -> Iterator[tuple[int, ToolCall, ToolCall]]:
    """For each result from the step at `first` on: the position of its step, its call, and itself."""
    waiting: list[ToolCall] = []
    start = conversation.steps[first - 1].index + 1 if first else 0
    for position, step in enumerate(conversation.steps[first:], first):
        made: list[ToolCall] = []
        results: list[ToolCall] = []
        for message in conversation.messages[start : step.index + 1]:
            made += tool_calls(message)
            results += tool_results(message)
        start = step.index + 1
        waiting = made or waiting
        for result in results:
            index = next((i for i, call in enumerate(waiting) if _answers(result, call)), None)
            # Where the provider holds the call, its id is all that tells it from others.
            call = result._replace(arguments=[result.id]) if index is None else waiting.pop(index)
            yield position, call, result


def _answers(result: ToolCall, call: ToolCall) -> bool:
    """Without ids, as in Ollama and Gemini, results come in the order of their calls."""
    return result.id == call.id if result.id and call.id else result.name in ("", call.name)


def _key(call: ToolCall) -> bytes:
    """The same for the same arguments, whatever their order and spacing."""
    arguments = call.arguments or {}
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    try:
        spelled = json.dumps([call.name, arguments], sort_keys=True, default=_as_data)
    except (TypeError, ValueError, RecursionError):  # Keys of mixed types, or a cycle.
        spelled = digest_of([call.name, arguments]).hex()
    return b"tool" + text_digest(spelled)  # Longer than the key of anything stamped by hand.


def _as_data(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return digest_of([value]).hex() if hasattr(type(value), "model_copy") else str(value)
