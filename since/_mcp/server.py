"""The protocol side. The SDK's low-level server lets every reply, a refused call's too, be ours."""

from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any

import anyio
import anyio.to_thread
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from since._mcp import duration
from since._mcp.calls import Calls
from since._mcp.file_checks import FileChecks
from since._mcp.tool import Tool
from since._mcp.workspace import Workspace, checked_root
from since._store import Store

# Some clients cut instructions at 2 KB.
_INSTRUCTIONS = """\
Files change while you are not looking: the user edits them, and so do formatters, git and other \
agents. This server tells you which, and how much time has passed.

- When a new request arrives, call session_duration first. It gives the date, the time and the gap.
- Straight after you read or edit files with your own tools, call stamp_file_read. It takes a list.
- Before you edit or rely on a file that you read earlier, call check_staleness.
- When you learn that something which you read no longer holds, call invalidate_source.

Any reply may end with "Files changed since last read:" (the `notice` of a structured result). What \
you remember of those files is out of date: read one again before you use it, then stamp it. It is \
listed until you do. No list means that no stamped file changed."""

_FILE_TOOL_INSTRUCTIONS = """

Prefer this server's view, write, edit and multiedit for the project's files. They stamp by \
themselves, and refuse to overwrite a change that you have not seen. After a refusal, view the \
whole file and make your change to what it holds now; stamping does not lift a refusal. \
list_recent_file_tool_events shows what these tools did."""


def run(
    *, db: str | None, session_id: str | None, timezone: str | None, file_tools: bool, root: Path | None
) -> None:
    """Serve until stdin ends. A bad option raises `SinceError` before anything is served."""
    folder = checked_root(root, file_tools)
    with Store(db) as store, closing(Workspace(store, session_id, timezone, folder)) as workspace:
        anyio.run(_over_stdio, build(workspace, file_tools=file_tools))


def build(workspace: Workspace, *, file_tools: bool) -> Server[Any]:
    tools = [*FileChecks(workspace).tools(), duration.tool(workspace)]
    if file_tools:
        from since._mcp.guarded import Guarded

        tools += Guarded(workspace).tools()
    calls = Calls(workspace, tools)
    # Calls take turns, so a stamp counts for the check that was sent behind it.
    one_at_a_time = anyio.CapacityLimiter(1)

    async def list_tools(_: ServerRequestContext[Any], __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(tool) for tool in tools])

    async def call_tool(
        _: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        reply = await anyio.to_thread.run_sync(
            calls.answer, call.name, call.arguments or {}, limiter=one_at_a_time
        )
        result = types.CallToolResult(
            content=[types.TextContent(type="text", text=reply.text)], is_error=reply.failed
        )
        if reply.data is not None:
            result.structured_content = reply.data
        return result

    return Server(
        "since",
        version=version("since-sdk"),
        instructions=_INSTRUCTIONS + (_FILE_TOOL_INSTRUCTIONS if file_tools else ""),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _described(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        title=tool.title,
        description=tool.description,
        input_schema=tool.input_schema,
        output_schema=tool.output_schema,
        annotations=types.ToolAnnotations(
            read_only_hint=tool.read_only,
            destructive_hint=tool.destructive,
            idempotent_hint=tool.idempotent,
            open_world_hint=False,
        ),
    )


async def _over_stdio(server: Server[Any]) -> None:
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
