"""The files that one statement reads and writes, from the audit hook and from the names in it."""

import os
import stat
import threading
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from pathlib import PurePath
from types import FrameType
from typing import Any
from urllib.parse import unquote, urlsplit

from since import SinceError
from since._db.database import in_transaction
from since._files import fingerprints
from since._files.ledger import Observation
from since._staleness import ABSENT
from since_jupyter._tracking import databases
from since_jupyter._tracking.lineage import Run
from since_jupyter._tracking.mentions import Mention, Role
from since_jupyter._tracking.places import Places, working_folder
from since_jupyter._tracking.readers import GONE_VERSION, TOO_MANY, Readers
from since_jupyter._tracking.values import MOST_VALUES, matches

_PASSING_ON = ("pathlib.", "codecs.")
# They open files for ends of their own: tracebacks, imports, logs, and our hashing.
_BYSTANDERS = (
    *("tokenize.", "linecache.", "importlib._bootstrap", "_frozen_importlib", "zipimport.", "logging."),
    *("IPython.core.ultratb", "IPython.core.history", "IPython.extensions", "ipykernel.", "debugpy."),
    *("importlib.metadata", "since.", "since_jupyter."),
)


class Accesses:
    """Attributes are keyed by real path; `written` gives the path as it was absolute."""

    def __init__(self, run: Run, places: Places, readers: Readers) -> None:
        self._run = run
        self._places = places
        self._readers = readers
        self._suspects: dict[str, tuple[str, Role, object]] = {}
        self._heard: set[tuple[str, bool]] = set()
        self.read: dict[str, Observation | None] = {}  # None where this run has a record of the file already.
        self.written: dict[str, str] = {}
        self.databases: set[str] = set()

    def expect(self, mentions: Iterable[Mention]) -> None:
        """Before the statement: note how the files that it names stand."""
        for text, role in dict.fromkeys(mentions):
            if role is Role.REMOTE:
                self._run.untrackable[text] = None
            elif role is not Role.WRITE and _is_pattern(text):
                for path in matches(text):
                    self._suspect(path, role)
            else:
                self._suspect(text, role)
                if role is Role.READ and os.path.isdir(text):
                    self._expect_dataset(text)

    def hear(self, event: str, arguments: tuple[Any, ...], caller: FrameType) -> None:
        """During the statement, and before the call that is audited."""
        if not isinstance(arguments[0], str | bytes | os.PathLike):
            return
        path = os.fsdecode(arguments[0])
        if self._places.is_library(path) or in_transaction() or not self._on_behalf_of_cell():
            return
        while _module_of(caller).startswith(_PASSING_ON) and caller.f_back is not None:
            caller = caller.f_back
        if _module_of(caller).startswith(_BYSTANDERS):
            return
        if event == "open":
            self._opened(path, arguments[2], by_cell=_module_of(caller) == "__main__.")
        elif event == "sqlite3.connect":
            name = unquote(urlsplit(path).path) if path.startswith("file:") else path
            if name not in ("", ":memory:") and "mode=memory" not in path:
                self._suspect(name, Role.DATABASE)
        elif event == "os.rename":
            self._suspect(path, Role.WRITE)
            self._suspect(os.fsdecode(arguments[1]), Role.WRITE)
        elif event == "os.truncate" or arguments[1] in (
            None,
            -1,
        ):  # `rmtree` gives names inside a descriptor.
            self._suspect(path, Role.WRITE)

    def declare(self, path: str) -> None:
        """Count a file as read, wherever it lies."""
        absolute, real = fingerprints.locate(path)
        databases.recognise(real)
        self._note_if_held(real)
        self._read(absolute, real)

    def settle(self) -> None:
        """After the statement: decide what became of the files that it named."""
        for real, (absolute, role, before) in list(self._suspects.items()):
            if databases.is_store(real) or real in self.written:
                continue
            changed = databases.state(real) != before
            if changed and role is not Role.READ:
                if not os.path.isdir(real):
                    self._write(absolute, real)
            elif role is not Role.WRITE and real not in self.read and self._is_data(real, role):
                self._read(absolute, real)
                if changed and (observation := self.read.get(real)):
                    self.read[real] = observation._replace(seen=GONE_VERSION)

    def _opened(self, path: str, flags: int, *, by_cell: bool) -> None:
        writing = bool(flags & (os.O_WRONLY | os.O_RDWR))
        # A loop may open one file a million times.
        once = path if os.path.isabs(path) else os.path.join(working_folder() or "", path), writing
        if once in self._heard:
            return
        self._heard.add(once)
        if (found := self._locate(path)) is None or os.path.isdir(found[1]):
            return
        absolute, real = found
        exists = os.path.exists(real)
        if exists and not os.path.isfile(real):
            self._run.untrackable[absolute] = None
        elif not writing:
            # Libraries look for many files of settings that are not there.
            if exists or by_cell or real in self._suspects:
                self._read(absolute, real)
        elif flags & os.O_RDWR and exists and not flags & os.O_TRUNC:
            self._read(absolute, real)
            self._suspects[real] = absolute, Role.EITHER, databases.state(real)
        else:
            self._suspects[real] = absolute, Role.WRITE, databases.state(real)
            allowed = os.access(real if exists else os.path.dirname(real), os.W_OK)
            if allowed and not (exists and flags & os.O_EXCL):  # Else the open is about to fail.
                self._write(absolute, real, appending=bool(flags & os.O_APPEND))

    def _suspect(self, path: str, role: Role) -> None:
        if (found := self._locate(path)) is None:
            return
        absolute, real = found
        if role is Role.DATABASE:
            self._readers.take_as_database(real)
        elif role is not Role.WRITE:
            self._note_if_held(real)
        if databases.recognise(real):
            self.databases.add(real)
        if (earlier := self._suspects.get(real)) is None:
            self._suspects[real] = absolute, role, databases.state(real)
        elif earlier[1] is not role:
            self._suspects[real] = absolute, Role.EITHER, earlier[2]
            if Role.READ in (role, earlier[1]) and os.path.isfile(real):
                self._read(absolute, real)

    def _expect_dataset(self, folder: str) -> None:
        files = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
        if self._may_be_dataset(os.path.realpath(folder)):
            for path in islice(files, MOST_VALUES):
                self._suspect(os.path.dirname(path), Role.READ)
                self._suspect(path, Role.READ)

    def _is_data(self, real: str, role: Role) -> bool:
        try:
            mode = os.stat(real).st_mode
        except OSError:
            return False
        return stat.S_ISREG(mode) or (stat.S_ISDIR(mode) and role is Role.READ and self._may_be_dataset(real))

    def _may_be_dataset(self, real: str) -> bool:
        """A folder that holds the notebook holds much else, and "." or "/" may be only a separator."""
        homes = filter(None, (self._places.folder, working_folder()))
        return not any(PurePath(home).is_relative_to(real) for home in homes)

    def _locate(self, path: str) -> tuple[str, str] | None:
        try:
            absolute, real = fingerprints.locate(path)
        except (SinceError, OSError):  # The working directory may be gone.
            return None
        if (
            not self._places.wanted(absolute, real)
            or databases.is_store(real)
            or databases.is_side_file(real)
        ):
            return None
        databases.recognise(real)
        return absolute, real

    def _read(self, absolute: str, real: str) -> None:
        if real in self.read:
            return
        if real in self._run.read or real in self._run.written:
            self.read[real] = None
        elif not self._readers.has_room_for(real):
            self._run.untrackable[TOO_MANY] = None
        else:
            observation = self.read[real] = self._readers.look(absolute, real)
            if observation.seen != ABSENT:
                self.read.update({log: self._readers.look(log, log) for log in databases.logs(real)})

    def _write(self, absolute: str, real: str, *, appending: bool = False) -> None:
        if not (appending or real in self._run.read or real in self.read or real in self._run.written):
            self._run.overwrites.add(real)
        paths = {real: absolute} | {log: log for log in databases.logs(real)}
        self.written.update(paths)
        self._run.written.update(paths)

    def _note_if_held(self, real: str) -> None:
        """A file that was opened unseen and is open still may be a database under any name."""
        if not self._readers.knows(real) and os.path.isfile(real):
            found = os.stat(real)
            if (found.st_dev, found.st_ino) in self._held and not self._run.written.get(real):
                databases.note(real)

    @cached_property
    def _held(self) -> set[tuple[int, int]]:
        return databases.open_inodes()

    def _on_behalf_of_cell(self) -> bool:
        """A thread that an earlier cell left running is not this cell's, unless it is a pool's."""
        thread = threading.current_thread()
        if thread not in self._run.other_threads:
            return True
        target = getattr(thread, "_target", None)
        return getattr(target, "__module__", "") in ("concurrent.futures.thread", "multiprocessing.pool")


def _module_of(frame: FrameType) -> str:
    """With a closing dot, so that the person's `tokenizer` is not taken for `tokenize`."""
    return f"{frame.f_globals.get('__name__')}."


def _is_pattern(text: str) -> bool:
    """A bare `*` is more often SQL's or arithmetic's, and `.*` a regular expression's."""
    wild = "*" in text or "?" in text or "[" in text
    named = any(map(str.isalnum, text)) and ("." in text or "/" in text)
    return wild and named and not os.path.lexists(text)
