"""From a caller's request to the one that is sent, and from the reply to the store."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Protocol
from weakref import WeakValueDictionary

from since._backend import Backend, CachedTurns, Handle
from since._db import messages
from since._db.sessions import SessionState
from since._db.turns import Node, TurnQueries
from since._errors import SinceError, SinceWarning, StoreError, warn
from since._staleness import FileRecord
from since._text import reply_digest
from since._turns import history
from since._turns.conversation import Conversation
from since._turns.expiry import ToolResults
from since._turns.files import RequestFiles
from since._turns.formats.base import Reply, calls_digest
from since._turns.matching import Matcher, Tree
from since._turns.options import Options
from since._turns.quoting import Recall
from since._turns.recording import Recording, earlier_turns, storable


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


_open_replies: WeakValueDictionary[tuple[Backend, str], OpenReplies] = WeakValueDictionary()


def open_replies(handle: Handle) -> OpenReplies:
    """A session's unfinished replies. The set lives for as long as one of them refers to it."""
    return _open_replies.setdefault((handle.backend, handle.name), OpenReplies())


class Prepared:
    """A request that is ready to send, and where its reply goes."""

    key = 0  # Of the session; 0 where the request could not be stored.
    node: Node | None = None
    reply_slot: int | None = None
    told: Sequence[FileRecord] = ()  # The stale files that its block names.
    output_tool = ""
    files: RequestFiles | None = None
    message_count = 0  # Of the session, with this request.

    def __init__(self, handle: Handle, request: Any) -> None:
        self.handle = handle
        self.messages = request

    def finish(self, reply: Reply, at: int | None = None) -> None:
        """Store the reply, replacing any stored before. A failure never costs the caller the reply."""
        if not self.key or reply.failed:
            return
        reply = reply.answered_through(self.output_tool)
        backend = self.handle.backend
        calling = None
        if self.files is not None and reply.calls_tools:
            with surviving_bugs(strict=False):
                calling = self.files.before_tools(reply)
        with surviving(backend, strict=False), self.handle.amend(self.key) as (tx, state):
            if state is None or (self.reply_slot or 0) > state.last_message:  # Deleted, or restored.
                return
            if self.files is not None:
                self.files.replied(tx, state, calling)
            at = state.totals.not_before_last(backend.now()) if at is None else max(at, self._sent_at)
            if reply.calls_tools:
                messages.add_activity(tx, state, at)
            else:
                said = storable(backend, tx, messages.ASSISTANT, reply.text)
                messages.add(
                    tx, state, said, at, turn=self.node.id if self.node else None, slot=self.reply_slot
                )
            if (node := self.node) is not None:
                # Any digest marks the turn as answered; an unread reply must match no history's.
                digest = b"unread" if reply.text is None else reply_digest(reply.text)
                if reply.text is not None and (reply.calls_tools or reply.calls):
                    digest += calls_digest(reply.calls)
                TurnQueries(tx, self.key).answer(node.id, digest)
                tx.on_commit(lambda: setattr(node, "reply", digest))

    @property
    def _sent_at(self) -> int:
        return self.node.at if self.node else 0


@contextmanager
def surviving_bugs(*, strict: bool) -> Iterator[None]:
    try:
        yield
    except (SinceError, SinceWarning):  # A warning is raised where the program has asked for that.
        raise
    except Exception as error:
        problem = (
            f"since could not record a turn: {error!r}. Please report this, with the traceback "
            "that the logger 'since' gives at level DEBUG."
        )
        _log_failure("A turn failed")
        if strict:
            raise SinceError(problem) from error
        warn(problem)


@contextmanager
def surviving(backend: Backend, *, strict: bool) -> Iterator[None]:
    """Turn a failure of the store into one warning for as long as it lasts."""
    try:
        with surviving_bugs(strict=strict):
            yield
    except StoreError as error:
        if strict:
            raise
        if not backend.failing:
            backend.failing = True
            _log_failure("The store failed")
            warn(f"{error} Until it works again, chats go on without new context blocks.")
    else:
        backend.failing = False


def _log_failure(what: str) -> None:
    # A program that never imported logging has no handler, and need not pay for the import.
    if logging := sys.modules.get("logging"):
        logging.getLogger("since").debug(what, exc_info=True)


def begin(
    handle: Handle, conversation: Conversation, options: Options, lent: Sequence[FileRecord]
) -> Prepared:
    """Store a request's block, and only then give out the request. `lent` are a notebook's stale files."""
    if not conversation.asked.compaction:
        conversation.check_newest()
    with surviving(handle.backend, strict=options.strict):
        if conversation.asked.compaction:  # Nobody said anything, and the model is asked for no answer.
            return Prepared(handle, replay(handle, conversation))
        return _stored(handle, conversation, options, lent)
    with surviving_bugs(strict=False):
        return Prepared(handle, _unstored(handle, conversation, options))
    return Prepared(handle, conversation.untouched)


def replay(handle: Handle, conversation: Conversation) -> Any:
    with handle.read() as (tx, state):
        cached = _cached(handle.backend, state)
        matcher = Matcher(conversation, Tree(cached, TurnQueries(tx, state.key)), state.last_turn)
        length = len(conversation.steps)
        path: list[Node | None]
        if not length or conversation.prefilled:
            path = earlier_turns(conversation, matcher, cached, length)
        else:  # Its last message may be one that is yet to be sent.
            path = [*(matcher.same_attempt() or earlier_turns(conversation, matcher, cached, length - 1))]
    _remember(handle, cached)
    return conversation.stamped(path)


def _stored(
    handle: Handle, conversation: Conversation, options: Options, lent: Sequence[FileRecord]
) -> Prepared:
    backend = handle.backend
    # A stream that was left half read holds a reply that comes before this turn.
    if (unfinished := _open_replies.get((backend, handle.name))) is not None:
        unfinished.save_so_far()
    tool_results = ToolResults(conversation, options.tool_ttl) if options.tool_ttl else None
    recall = Recall(conversation) if options.recall else None
    files = RequestFiles(handle, conversation, options)
    stale = [*files.scan(), *lent]
    with handle.write() as (tx, state):
        cached = _cached(backend, state)
        recording = Recording(
            backend, tx, state, cached, conversation, stale, options, tool_results, recall, files
        )
        path, slot = recording.store()
        window = recording.window(path)
    cached.newest = state.last_turn
    cached.keep(path)
    if path and cached.unstored:
        cached.unstored.pop(conversation.request_digest(len(path)), None)
    _remember(handle, cached)
    prepared = Prepared(handle, conversation.stamped(path, window))
    prepared.key, prepared.node, prepared.reply_slot = state.key, path[-1] if path else None, slot
    prepared.told, prepared.message_count = recording.told, state.totals.messages
    prepared.output_tool = conversation.asked.output_tool
    prepared.files = files if path else None
    return prepared


def _unstored(handle: Handle, conversation: Conversation, options: Options) -> Any:
    """The request with every earlier block that can still be had: a locked or full store can be read."""
    with surviving_bugs(strict=False), suppress(StoreError):
        with handle.read() as (tx, state):
            path = _known_turns(
                handle, conversation, _cached(handle.backend, state), TurnQueries(tx, state.key)
            )
            window = (
                history.window(tx, state, conversation, path, options.history) if options.history else None
            )
        return conversation.stamped(path, window)
    cached = handle.backend.turns.get(handle.name) or CachedTurns()
    return conversation.stamped(_known_turns(handle, conversation, cached, None))


def _known_turns(
    handle: Handle, conversation: Conversation, cached: CachedTurns, queries: TurnQueries | None
) -> list[Node | None]:
    length = len(conversation.steps)
    if not length:
        return []
    matcher = Matcher(conversation, Tree(cached, queries), cached.newest)
    attempt = matcher.same_attempt()
    if attempt and attempt[-1].reply is None:
        return [*attempt]
    path = earlier_turns(conversation, matcher, cached, length - 1)
    cached.note_unstored(conversation.request_digest(length))
    _remember(handle, cached)
    return path


def _cached(backend: Backend, state: SessionState) -> CachedTurns:
    cached = backend.turns.get(state.name)
    # Another key means a session deleted elsewhere; fewer turns, a database restored from a backup.
    if cached is None or cached.key not in (0, state.key) or cached.newest > state.last_turn:
        cached = CachedTurns()
    cached.key = state.key
    cached.newest = state.last_turn
    return cached


def _remember(handle: Handle, cached: CachedTurns) -> None:
    handle.backend.turns.put(handle.name, cached, len(cached.nodes) + len(cached.unstored) + 5)
