"""The prompt: lines in, replies out."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

from since import SinceError, UsageError
from since._block import counted, duration_text
from since.cli.chat import reading
from since.cli.chat.dialogue import Audience, Dialogue
from since.cli.failures import report
from since.cli.screen import Screen

# A line that starts with a path, such as /etc/hosts, is a message.
_COMMAND = re.compile(r"/([A-Za-z]+)(?:\s+(.*))?")
_HELP = """\
/read PATH  Send a text file. The model is told if it changes later.
/help       Show this list.
/quit       Leave, as does Ctrl-D. The conversation is kept.
Ctrl-C stops a reply. To send a line that looks like a command, start it with a space."""


class Loop:
    def __init__(self, dialogue: Dialogue, show_block: bool) -> None:
        self._dialogue = dialogue
        self._show_block = show_block
        self._screen = Screen()
        self._interactive = sys.stdin.isatty()
        self._mid_line = False

    def run(self) -> bool:
        """Chat until the input ends. False where a piped line failed, since no person saw it fail."""
        if self._interactive:
            self._greet()
        succeeded = True
        for line in self._lines():
            command = _COMMAND.fullmatch(line.rstrip())
            name, argument = (command[1].lower(), command[2] or "") if command else (None, line)
            if name in ("quit", "exit"):
                break
            try:
                self._obey(name, argument)
            except KeyboardInterrupt:
                self._screen.note("(stopped)")
            except SinceError as error:
                report(error)
                succeeded = False
        return succeeded or self._interactive

    def _greet(self) -> None:
        dialogue = self._dialogue
        self._screen.line((dialogue.provider.model, "bold"), f", session {dialogue.session.id!r}. Try /help.")
        if dialogue.exchanges and (gap := dialogue.session.timeline().gap) is not None:
            away = duration_text(gap // gap.resolution)
            self._screen.note(
                f"Resuming after {away}, with {counted(2 * len(dialogue.exchanges), 'message')}."
            )

    def _lines(self) -> Iterator[str]:
        if isinstance(sys.stdin, io.TextIOWrapper):
            sys.stdin.reconfigure(errors="replace")  # A lone surrogate could not be sent as JSON.
        if self._interactive:
            with suppress(ImportError):
                import readline  # noqa: F401  (gives `input` its line editing)
        while True:
            try:
                line = input("\n> " if self._interactive else "").removeprefix("\ufeff").rstrip("\r")
            except (EOFError, KeyboardInterrupt):
                if self._interactive:
                    self._screen.line()
                return
            if line.strip():
                yield line

    def _obey(self, command: str | None, argument: str) -> None:
        if command is None:
            self._say(argument)
        elif command == "read":
            self._read(argument)
        elif command == "help":
            self._screen.line(_HELP)
        else:
            raise UsageError(f"There is no command /{command}. /help lists them.")

    def _read(self, typed: str) -> None:
        attachment = reading.attach(self._dialogue.session, typed)
        answered = self._dialogue.answered
        try:
            self._say(attachment.message)
        finally:
            if self._dialogue.answered == answered:
                attachment.withdraw()

    def _say(self, words: str) -> None:
        try:
            self._dialogue.say(words, Audience(self._block, self._piece, self._screen.note))
        finally:
            if self._mid_line:
                self._piece("\n")

    def _block(self, block: str) -> None:
        if self._show_block and block:
            self._screen.line((block, "yellow"), "\n")

    def _piece(self, piece: str) -> None:
        self._mid_line = not piece.endswith("\n")
        self._screen.write(piece)
