"""One lock per file, among the threads and processes of one user on one machine."""

import os
import stat
import sys
import tempfile
import time
import unicodedata
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial

from since._text import text_digest
from since.guard._results import Action
from since.guard._scope import Target
from since.guard._steps import Steps

WAIT_SECONDS = 30.0
_POLL_SECONDS = 0.002

# The system's own locks, which end with their process. The filelock package wraps the same calls,
# but takes a large share of the time that a guarded call may add.
if sys.platform == "win32":
    import msvcrt

    def _try_lock(descriptor: int) -> bool:
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

    def _unlock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _try_lock(descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


def locked(targets: Iterable[Target]) -> Steps[ExitStack]:
    """Take all of the files' locks. Closing the result, from any thread, releases them."""
    folder, deadline = _folder(), time.monotonic() + WAIT_SECONDS
    wanted = sorted({_lock_name(target.real): target for target in targets}.items())
    while True:
        with ExitStack() as held:
            busy = next((each for name, each in wanted if not _take(os.path.join(folder, name), held)), None)
            if busy is None:
                return held.pop_all()
        if time.monotonic() > deadline:
            text = f"Another writer is still busy with {busy.name}. Nothing was written. Try again."
            raise busy.refusal(Action.PHASE_ERROR, text)
        # Async waiters that kept their threads would leave the holder none in which to finish.
        yield partial(time.sleep, _POLL_SECONDS)


def _take(path: str, held: ExitStack) -> bool:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o600)
    held.callback(os.close, descriptor)
    if taken := _try_lock(descriptor):
        held.callback(_unlock, descriptor)  # Closing would not do it while a forked child has a copy.
    return taken


def _lock_name(real: str) -> str:
    # Some file systems take names that differ in case or in Unicode form for one file.
    return text_digest(unicodedata.normalize("NFC", real).casefold()).hex()


def _folder() -> str:
    if sys.platform == "win32":
        folder = os.path.join(tempfile.gettempdir(), "since-locks")
        os.makedirs(folder, exist_ok=True)
        return folder
    # Not $TMPDIR where that can be helped: processes that disagree on it would not share locks.
    parent = "/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir()
    folder = os.path.join(parent, f"since-locks-{os.getuid()}")
    try:
        found = os.lstat(folder)
    except FileNotFoundError:
        os.makedirs(folder, 0o700, exist_ok=True)
        found = os.lstat(folder)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid():
        raise PermissionError(f"the lock folder {folder} is not this user's own, and must be removed")
    if found.st_mode & 0o022:  # Others could hold or replace the locks.
        os.chmod(folder, 0o700)
    return folder
