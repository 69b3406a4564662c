"""`since-hook AGENT`, which coding agents run with one event on stdin. `since install` sets that up.

A process starts for each event, so imports wait until they are needed. It always exits with 0, because
another status can block the person's prompt.
"""

import _thread
import gc
import json
import os
import sys
import time
import warnings

from since.hooks import _log
from since.hooks._agent import Agent, Event, Outcome
from since.hooks._claude_code import ClaudeCode
from since.hooks._codex import Codex
from since.hooks._gemini import Gemini

__all__ = ["main"]

AGENTS: dict[str, Agent] = {agent.name: agent for agent in (ClaudeCode(), Codex(), Gemini())}
WARN_ONLY = "--warn-only"

_USAGE = (
    f"Usage: since-hook {'|'.join(AGENTS)} [{WARN_ONLY}], with one event on stdin. "
    "`since install AGENT` sets it up."
)
_TICK_SECONDS = 0.1
_IDLE_CPU_SECONDS = 0.01
_MOST_IDLE_TICKS = 8
_MOST_TICKS = 80


def respond(agent: Agent, event: Event, outcome: Outcome, *, refuse: bool) -> None:
    command = None
    if event.command is not None:
        from since.hooks._shell import Command

        command = Command(event.command, event.folder)
        if event.kind == "before" and not command.changes_anything:
            return
    from since.hooks._events import handle

    handle(agent, event, command, outcome, refuse=refuse)


class _Run:
    """One process."""

    def __init__(self) -> None:
        self.where = "since-hook"
        self._outcome = Outcome()
        self._thread = _thread.get_ident()
        self._ending = _thread.allocate_lock()

    def handle(self, arguments: list[str]) -> None:
        name, *options = arguments or [""]
        if name not in AGENTS or sys.stdin.isatty():
            print(_USAGE, file=sys.stderr)
            return
        self.where = name
        # All of it is read first, or the agent may report a broken pipe.
        data = sys.stdin.buffer.read()
        if os.environ.get("SINCE_DISABLE", "").lower() in ("1", "true", "yes", "on"):
            return
        payload = json.loads(data.decode("utf-8-sig", "surrogateescape"))
        if not isinstance(payload, dict) or (event := AGENTS[name].read(payload)) is None:
            return
        self.where = f"{name} {event.name}"
        _log.note_run(name, event.name)
        respond(AGENTS[name], event, self._outcome, refuse=WARN_ONLY not in options)

    def watch(self) -> None:
        """End the process once it has waited for a second in all: for stdin, a lock, a server or a disk.

        Waiting is staying in one function and using no CPU. Being slow on a busy machine does not count.
        """
        idle, used, function = 0, time.process_time(), None
        for _ in range(_MOST_TICKS):
            time.sleep(_TICK_SECONDS)
            before, used = used, time.process_time()
            earlier, function = function, sys._current_frames()[self._thread].f_code
            idle += function is earlier and used - before < _IDLE_CPU_SECONDS
            if idle == _MOST_IDLE_TICKS:
                self.end("gave up after waiting for 1 s. Another program may hold the store's lock.")
        self.end("gave up after working for 8 s.")

    def end(self, problem: str | None = None) -> None:
        try:
            self._ending.acquire()
            _log.leave_stamps(self._outcome.owner, self._outcome.unsaved)
            if problem:
                _log.note_failure(self.where, problem)
            if self._outcome.answer:
                print(json.dumps(self._outcome.answer), flush=True)
        finally:
            os._exit(0)


def main() -> None:
    """Answer the event on stdin, and end the process."""
    gc.disable()  # The process is too short for a collection to pay.
    run = _Run()
    warnings.showwarning = lambda message, *_, **__: _log.note_failure(run.where, str(message))
    try:
        _thread.start_new_thread(run.watch, ())
        run.handle(sys.argv[1:])
    except BaseException as error:
        run.end(f"{type(error).__name__}: {error}")
    run.end()
