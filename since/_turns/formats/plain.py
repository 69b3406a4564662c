"""A plain string: a prompt, a reply, or a piece of one."""

from typing import Any

from since._turns.formats.base import HUMAN, Edit, Entry, Reply, WireFormat


class PlainString(WireFormat):
    def read(self, message: Any) -> Entry | None:
        return Entry(HUMAN, (message,)) if isinstance(message, str) else None

    def rewrite(self, message: Any, edit: Edit) -> Any:
        return edit(message, "")

    def reply(self, result: Any) -> Reply | None:
        return Reply(result) if isinstance(result, str) else None

    def chunk(self, chunk: Any) -> Reply | None:
        # A loop that yields `delta.content` yields None for the chunks that have no text.
        return Reply("") if chunk is None else self.reply(chunk)
