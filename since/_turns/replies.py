"""Reading a reply, whole or piece by piece, without ever failing the caller."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from since._db.database import in_transaction
from since._errors import warn
from since._threads import off_loop
from since._turns.formats import read_chunk, read_reply
from since._turns.formats.base import Reply
from since._turns.turns import Prepared

Hook = Callable[[Any], str | None]


@dataclass
class Readers:
    """One decorated function's hooks, backed by the built-in readers."""

    function_name: str
    extract_reply: Hook | None
    extract_chunk: Hook | None
    _warned: set[str] = field(default_factory=set)

    def reply(self, result: Any) -> Reply | None:
        return self._read(result, read_reply, self.extract_reply, "extract_reply")

    def chunk(self, chunk: Any) -> Reply | None:
        return self._read(chunk, read_chunk, self.extract_chunk, "extract_chunk")

    def warn_unread(self, kind: type, hook: str) -> None:
        self.warn_once(
            f"unread {hook}",
            f"Cannot read the reply's text in a {kind.__name__} from {self.function_name}, so only its time "
            f"is recorded. Pass {hook}= to since_time.",
        )

    def warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            warn(message)

    def _read(
        self, value: Any, built_in: Callable[[Any], Reply | None], hook: Hook | None, name: str
    ) -> Reply | None:
        try:
            known = built_in(value)
        except Exception:  # A stranger's object may raise from any attribute.
            known = None
        if hook is None:
            return known
        try:
            text = hook(value)
        except Exception as error:
            self.warn_once(name, f"{name} of {self.function_name} raised {error!r}. The reply is passed on.")
            return known or Reply(None)
        if isinstance(text, str):
            return Reply(text, known is not None and known.calls_tools)
        if text is not None:
            self.warn_once(
                name, f"{name} of {self.function_name} gave a {type(text).__name__}. Return a str or None."
            )
            return known or Reply(None)
        return known


class Listener:
    """Is told of a stream's chunks and of its end. This one does nothing with them.

    Attributes:
        pulling: The stream is fetching a chunk, so a close that happens now is its own doing.
    """

    pulling = False

    def add(self, chunk: Any) -> None:
        pass

    def end(self, *, whole: bool) -> None:
        pass

    async def aend(self, *, whole: bool) -> None:
        pass


class Collector(Listener):
    """Gathers a streamed reply, and stores it however the stream ends."""

    def __init__(self, prepared: Prepared, readers: Readers) -> None:
        self._prepared = prepared
        self._readers = readers
        self._backend = prepared.handle.backend
        self._pieces: list[str] = []
        self._calls_tools = False
        self._unread: type | None = None
        self._hook_failed = False
        self._last_at: int | None = None
        self._saved: Reply | None = None
        self._ended = self._whole = False
        self._saving = threading.RLock()
        self._open = self._backend.turns.open_replies(prepared.handle.name)
        self._open.add(self)

    def add(self, chunk: Any) -> None:
        if self._whole:  # A second pass over something that can be iterated twice.
            return
        if self._ended:  # The caller left one loop over the stream, and began another.
            self._ended = False
            self._open.add(self)
        self._last_at = self._backend.now()
        piece = self._readers.chunk(chunk)
        if piece is None:
            self._unread = type(chunk)
        elif piece.text is None:
            self._hook_failed = True
        else:
            self._pieces.append(piece.text)
            self._calls_tools |= piece.calls_tools

    def save_so_far(self) -> None:
        if self._last_at is not None and self._said_something():
            self._save(self._last_at)

    def end(self, *, whole: bool) -> None:
        """Store what arrived. It may be called many times, and from a finalizer."""
        if (save := self._ending(whole)) is None:
            return
        if in_transaction():  # The garbage collector interrupted one, and holds up its lock.
            threading.Thread(target=save, name="since-reply").start()
        else:
            save()

    async def aend(self, *, whole: bool) -> None:
        if save := self._ending(whole):
            await off_loop(save)

    def _ending(self, whole: bool) -> Callable[[], None] | None:
        if self._ended:
            return None
        self._ended, self._whole = True, whole
        # A stream that was cut before it said anything leaves the turn unanswered, to be retried.
        if not whole and not self._said_something():
            return None
        # An abandoned stream may be collected hours after its last chunk.
        at = self._backend.now() if whole or self._last_at is None else self._last_at

        def save() -> None:
            self._save(at)
            self._open.discard(self)
            if self._unread is not None and not self._pieces:
                self._readers.warn_unread(self._unread, "extract_chunk")

        return save

    def _said_something(self) -> bool:
        unreadable = not self._pieces and (self._unread is not None or self._hook_failed)
        return any(self._pieces) or self._calls_tools or unreadable

    def _save(self, at: int) -> None:
        with self._saving:
            reply = Reply("".join(self._pieces) if self._pieces else None, self._calls_tools)
            if reply != self._saved:
                self._saved = reply
                self._prepared.finish(reply, at)
