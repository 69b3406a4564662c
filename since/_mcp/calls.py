"""Answering a call, whatever goes wrong in it."""

import logging
from collections.abc import Iterable
from typing import Any

from since._block import escape
from since._errors import SinceError, UsageError
from since._mcp import notices
from since._mcp.tool import Reply, Tool
from since._mcp.workspace import Workspace

_log = logging.getLogger("since.mcp")


class Calls:
    def __init__(self, workspace: Workspace, tools: Iterable[Tool]) -> None:
        self._workspace = workspace
        self.tools = {tool.name: tool for tool in tools}

    def answer(self, name: str, arguments: dict[str, Any]) -> Reply:
        """The tool's reply or its error, ending with what is stale. Never raises."""
        try:
            self._workspace.note_call()
            if name not in self.tools:
                raise UsageError(f"There is no tool {escape(name)}. Use one of: {', '.join(self.tools)}.")
            reply = self.tools[name].run(arguments)
        except Exception as error:
            reply = Reply(_explained(error), failed=True)
        notice = self._notice() if reply.notice is None else reply.notice
        text, data = reply.text, reply.data
        if notice:
            text = f"{text}\n\n{notice}"
            data = data and {**data, "notice": notice}
        # An error goes as text alone, so that no client shows a result in place of the reason.
        return Reply(_encodable(text), None if reply.failed else _encodable(data), reply.failed)

    def _notice(self) -> str:
        try:
            return notices.brief(self._workspace)
        except Exception as error:  # Silence would pass for "nothing changed".
            return f"Changed files could not be looked for. {_explained(error)}"


def _explained(error: Exception) -> str:
    if isinstance(error, SinceError):
        return str(error)
    _log.error("A tool call failed.", exc_info=error)
    return f"The call failed with {type(error).__name__}: {error}. The server's log has the details."


def _encodable(value: Any) -> Any:
    """Spell out lone surrogates, as in undecodable file names. One would end the SDK's writer."""
    if isinstance(value, str):
        return value.encode("utf-8", "backslashreplace").decode()
    if isinstance(value, dict):
        return {key: _encodable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_encodable(each) for each in value]
    return value
