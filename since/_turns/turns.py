"""From a caller's request to the one that is sent, and from the reply to the store."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Protocol
from weakref import WeakValueDictionary

from since._backend import Handle
from since._db import messages
from since._db.sessions import SessionState
from since._db.turns import Node, TurnQueries
from since._errors import SinceError, SinceWarning, StoreError, UsageError, warn
from since._files import ledger
from since._session import Turn
from since._text import reply_digest
from since._threads import Cache
from since._turns import history
from since._turns.conversation import Conversation
from since._turns.expiry import ToolResults
from since._turns.formats import read_reply
from since._turns.formats.base import Reply
from since._turns.matching import Matcher, Memory, Tree
from since._turns.options import Options
from since._turns.quoting import Recall
from since._turns.recording import Recording, earlier_turns

_log = logging.getLogger("since")
_CACHED_NODES = 50_000


class OpenReply(Protocol):
    """A stream or a future, which may hold text that is not stored yet."""

    def save_so_far(self) -> None: ...


class OpenReplies:
    """A weak set that, unlike `WeakSet`, one thread can go through while another adds to it."""

    def __init__(self) -> None:
        self._replies: WeakValueDictionary[int, OpenReply] = WeakValueDictionary()

    def add(self, reply: OpenReply) -> None:
        self._replies[id(reply)] = reply

    def discard(self, reply: OpenReply) -> None:
        self._replies.pop(id(reply), None)

    def save_so_far(self) -> None:
        for reference in self._replies.valuerefs():
            if (reply := reference()) is not None:
                reply.save_so_far()


@dataclass
class Prepared:
    """A request that is ready to send, and where its reply goes."""

    handle: Handle
    messages: Any
    key: int = 0  # Of the session; 0 where the request could not be stored.
    node: Node | None = None
    reply_slot: int | None = None

    def finish(self, reply: Reply, at: int | None = None) -> None:
        """Store the reply, replacing any stored before. A failure never costs the caller the reply."""
        if not self.key:
            return
        backend = self.handle.backend
        with backend.turns.surviving(strict=False), self.handle.amend(self.key) as (tx, state):
            if state is None:
                return
            at = state.totals.not_before_last(backend.now()) if at is None else max(at, self._sent_at)
            if reply.calls_tools:
                messages.add_activity(tx, state, at)
            else:
                said = messages.Said.of(messages.ASSISTANT, reply.text, backend.keep_text)
                messages.add(
                    tx, state, said, at, turn=self.node.id if self.node else None, slot=self.reply_slot
                )
            if (node := self.node) is not None:
                # Any digest marks the turn as answered; an unread reply must match no history's.
                digest = b"unread" if reply.text is None else reply_digest(reply.text)
                TurnQueries(tx, self.key).answer(node.id, digest)
                tx.on_commit(lambda: setattr(node, "reply", digest))

    @property
    def _sent_at(self) -> int:
        return self.node.at if self.node else 0


@contextmanager
def _surviving_bugs(*, strict: bool) -> Iterator[None]:
    try:
        yield
    except (SinceError, SinceWarning):  # A warning is raised where the program has asked for that.
        raise
    except Exception as error:
        problem = (
            f"since could not record a turn: {error!r}. Please report this, with the traceback "
            "that the logger 'since' gives at level DEBUG."
        )
        _log.debug("A turn failed", exc_info=True)
        if strict:
            raise SinceError(problem) from error
        warn(problem)


class Turns:
    """The chat state of one store in this process."""

    def __init__(self) -> None:
        self._memories: Cache[Memory] = Cache(_CACHED_NODES)
        self._open: WeakValueDictionary[str, OpenReplies] = WeakValueDictionary()
        self._failing = False

    def forget(self, name: str) -> None:
        self._memories.drop(name)

    def open_replies(self, name: str) -> OpenReplies:
        """A session's unfinished replies. The set lives for as long as one of them refers to it."""
        return self._open.setdefault(name, OpenReplies())

    def prepare(self, handle: Handle, conversation: Any, *, compact: bool, strict: bool) -> Turn[Any]:
        prepared = self.begin(
            handle, Conversation.readable(conversation, strict=strict), Options(compact, strict)
        )

        def finish(result: Any) -> None:
            reply = Reply(None) if result is None else read_reply(result)
            if reply is None:
                raise UsageError(f"finish cannot read a {type(result).__name__}. Pass the reply's text.")
            prepared.finish(reply)

        return Turn(prepared.messages, prepared.node.block if prepared.node else None, finish)

    def begin(self, handle: Handle, conversation: Conversation, options: Options) -> Prepared:
        """Store a request's block, and only then give out the request."""
        conversation.check_newest()
        with self.surviving(strict=options.strict):
            return self._stored(handle, conversation, options)
        with _surviving_bugs(strict=False):
            known, window = self._without_store(handle.name, conversation), None
            if options.history:  # A store that is locked or full can still be read.
                with _surviving_bugs(strict=False), suppress(StoreError), handle.read() as (tx, state):
                    window = history.window(tx, state, conversation, known, options.history)
            return Prepared(handle, conversation.stamped(known, window))
        return Prepared(handle, conversation.untouched)

    def _stored(self, handle: Handle, conversation: Conversation, options: Options) -> Prepared:
        # A stream that was left half read holds a reply that comes before this turn.
        if (unfinished := self._open.get(handle.name)) is not None:
            unfinished.save_so_far()
        tool_results = ToolResults(conversation, options.tool_ttl) if options.tool_ttl else None
        recall = Recall(conversation) if options.recall else None
        stale = ledger.for_block(handle, sending=True)
        with handle.write() as (tx, state):
            memory = self._memory(state)
            recording = Recording(
                handle.backend, tx, state, memory, conversation, stale, options, tool_results, recall
            )
            path, slot = recording.store()
            window = recording.window(path)
        memory.newest = state.last_turn
        memory.keep(path)
        if path and memory.unstored:
            memory.unstored.pop(conversation.request_digest(len(path)), None)
        self._remember(handle.name, memory)
        request = conversation.stamped(path, window)
        return Prepared(handle, request, state.key, path[-1] if path else None, slot)

    def replay(self, handle: Handle, original: Any) -> Any:
        conversation = Conversation.readable(original)
        with handle.read() as (tx, state):
            memory = self._memory(state)
            matcher = Matcher(conversation, Tree(memory, TurnQueries(tx, state.key)), state.last_turn)
            length = len(conversation.steps)
            path: list[Node | None]
            if not length or conversation.prefilled:
                path = earlier_turns(conversation, matcher, memory, length)
            else:  # Its last message may be one that is yet to be sent.
                path = [*(matcher.same_attempt() or earlier_turns(conversation, matcher, memory, length - 1))]
        self._remember(handle.name, memory)
        return conversation.stamped(path)

    @contextmanager
    def surviving(self, *, strict: bool) -> Iterator[None]:
        """Turn a failure of the store into one warning for as long as it lasts."""
        try:
            with _surviving_bugs(strict=strict):
                yield
        except StoreError as error:
            if strict:
                raise
            if not self._failing:
                self._failing = True
                _log.debug("The store failed", exc_info=True)
                warn(f"{error} Until it works again, chats go on without new context blocks.")
        else:
            self._failing = False

    def _memory(self, state: SessionState) -> Memory:
        memory = self._memories.get(state.name)
        # Another key means a session deleted elsewhere; fewer turns, a database restored from a backup.
        if memory is None or memory.key not in (0, state.key) or memory.newest > state.last_turn:
            memory = Memory()
        memory.key = state.key
        memory.newest = state.last_turn
        return memory

    def _remember(self, name: str, memory: Memory) -> None:
        self._memories.put(name, memory, len(memory.nodes) + len(memory.unstored) + 5)

    def _without_store(self, name: str, conversation: Conversation) -> list[Node | None]:
        length = len(conversation.steps)
        if not length:
            return []
        memory = self._memories.get(name) or Memory()
        matcher = Matcher(conversation, Tree(memory, None), memory.newest)
        attempt = matcher.same_attempt()
        if attempt and attempt[-1].reply is None:
            return [*attempt]
        path = earlier_turns(conversation, matcher, memory, length - 1)
        memory.note_unstored(conversation.request_digest(length))
        self._remember(name, memory)
        return path
