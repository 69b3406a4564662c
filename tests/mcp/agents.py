"""The official client, made blocking so that a test reads as a story."""

import os
import sys
from contextlib import contextmanager

from mcp import Client, StdioServerParameters

LABEL = "Files changed since last read:"
MODULE = (sys.executable, "-m", "since.mcp")


class Answer:
    def __init__(self, result):
        [content] = result.content
        self.text = content.text
        self.data = result.structured_content
        self.failed = result.is_error

    @property
    def listed(self):
        """The items of the list of changed files, which must end the reply."""
        lines = self.text.partition(LABEL + "\n")[2].splitlines()
        assert all(line.startswith("- ") for line in lines), self.text
        assert bool(lines) == (LABEL in self.text)
        return [line[2:] for line in lines]

    @property
    def names(self):
        return [item.partition(" (")[0] for item in self.listed]


class Agent:
    def __init__(self, portal, client):
        self._portal = portal
        self.client = client

    def start(self, tool, /, **arguments):
        return self._portal.start_task_soon(self.client.call_tool, tool, arguments)

    def call(self, tool, /, **arguments):
        return Answer(self.start(tool, **arguments).result(60))

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self.client.list_tools).tools}

    def stamp(self, filepath):
        return self.call("stamp_file_read", filepath=filepath)

    def check(self, filepath, **more):
        return self.call("check_staleness", filepath=filepath, **more)

    def duration(self):
        return self.call("session_duration")


@contextmanager
def connected(portal, server, mode="auto"):
    with portal.wrap_async_context_manager(Client(server, mode=mode)) as client:
        yield Agent(portal, client)


def process(command, *arguments, cwd=None, env=None):
    passed = ("HOME", "SINCE_DB", "PYTHONPATH")
    environment = {name: os.environ[name] for name in passed if name in os.environ} | (env or {})
    return StdioServerParameters(command=str(command), args=[*map(str, arguments)], cwd=cwd, env=environment)
