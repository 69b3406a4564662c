"""Reading a tool's target, and replacing files atomically."""

import os
import stat
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from since import _block
from since._errors import FileError, MissingFile
from since._files import fingerprints
from since._staleness import ABSENT, Fingerprint
from since._text import Decoded, decode, text_digest
from since.guard._results import Action, Refusal
from since.guard._scope import Target

LARGEST = 32 * 1024 * 1024


class Snapshot(NamedTuple):
    """A file at one moment. `data` is None where there was none."""

    target: Target
    data: bytes | None
    disk: Fingerprint

    def decoded(self) -> Decoded:
        found = decode(self.data or b"")
        if found is None:
            text = f"{self.target.name} is a binary file. These tools handle only text."
            raise self.target.refusal(Action.PATH_REJECTED, text)
        return found


class Replacement(NamedTuple):
    before: Snapshot
    data: bytes


def snapshot(target: Target) -> Snapshot:
    signature = fingerprints.signature(target.real)
    if signature is not None and signature[0] > LARGEST:
        text = f"{target.name} is over {LARGEST >> 20} MiB, too large for these tools. Use another tool."
        raise target.refusal(Action.PATH_REJECTED, text)
    try:
        return Snapshot(target, *fingerprints.read(target.real))
    except MissingFile:
        return Snapshot(target, None, Fingerprint(ABSENT))
    except FileError as error:
        text = str(error).replace(repr(target.real), target.name)
        raise target.refusal(Action.PATH_REJECTED, text) from error


def still_holds(target: Target, version: str) -> bool:
    same_file = fingerprints.leads_to(target.path) == target.real
    return same_file and fingerprints.take(target.real).version == version


def is_hard_linked(target: Target) -> bool:
    try:
        return os.stat(target.real).st_nlink > 1
    except OSError:
        return False


def replace_all(replacements: Sequence[Replacement]) -> None:
    """Replace every file or none. Needs their locks."""
    wanted = [each for each in replacements if each.data != each.before.data]
    done: list[Replacement] = []
    with ExitStack() as cleanup:
        try:
            staged = []
            for before, data in wanted:
                staged.append(_staged(before.target, data, cleanup))
            for replacement, temporary in zip(wanted, staged, strict=True):
                before = replacement.before
                # Staging waits for the disk, and an editor takes no lock: look once more.
                # Nor does a writer with other locks, who may have staged under the same name.
                ours = fingerprints.take(temporary).version == fingerprints.content_version(replacement.data)
                if not (ours and still_holds(before.target, before.disk.version)):
                    raise before.target.refusal(
                        Action.STALE_REFUSED,
                        f"WRITE BLOCKED: {before.target.name} changed just now. View it again, then retry.",
                    )
                done.append(replacement)
                os.replace(temporary, before.target.real)
        except (OSError, Refusal) as error:
            raise _explained(error, before.target, _undo(done)) from error
        except BaseException:
            _undo(done)
            raise


def _staged(target: Target, data: bytes, cleanup: ExitStack) -> str:
    """Put the new content beside the file, with the file's own permissions."""
    folder, name = os.path.split(target.real)
    try:
        old = os.stat(target.real)
    except FileNotFoundError:
        old = None
        _make_folders(folder, cleanup)
    # A rename would succeed on a file that its owner protected.
    if old is not None and not (old.st_mode & 0o222 and os.access(target.real, os.W_OK)):
        raise PermissionError("the file is read-only")
    # A fixed name, so that the next write clears away what a killed writer left.
    temporary = os.path.join(folder, f".since-{text_digest(name).hex()}.tmp")
    _remove(temporary)
    cleanup.callback(_remove, temporary)
    mode = 0o600 if old is not None or target.sensitive else 0o666
    with open(temporary, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
        file.write(data)
        file.flush()
        if old is not None and os.name == "posix":
            _copy_attributes(target.real, old, file.fileno())
        os.fsync(file.fileno())
    return temporary


def _copy_attributes(source: str, old: os.stat_result, descriptor: int) -> None:
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    if hasattr(os, "listxattr"):
        with suppress(OSError):
            for name in os.listxattr(source):
                with suppress(OSError):
                    os.setxattr(descriptor, name, os.getxattr(source, name))
    if os.fstat(descriptor).st_mode != old.st_mode:  # Some mounts have one fixed mode, and refuse this.
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))


def _make_folders(folder: str, cleanup: ExitStack) -> None:
    missing = []
    while not os.path.lexists(folder):
        missing.append(folder)
        folder = os.path.dirname(folder)
    for each in reversed(missing):
        os.makedirs(each, exist_ok=True)
        cleanup.push(lambda failure, *_, made=each: _remove_folder(made) if failure else None)


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


def _remove_folder(path: str) -> None:
    with suppress(OSError):
        os.rmdir(path)


def _undo(done: Sequence[Replacement]) -> list[str]:
    """Put files back, and name those that keep the change. One saved by someone else since is left alone."""
    stuck = []
    for (target, old, disk), data in done:
        if old is not None and still_holds(target, fingerprints.content_version(data)):
            with suppress(OSError), ExitStack() as cleanup:
                os.replace(_staged(target, old, cleanup), target.real)
        if not still_holds(target, disk.version):
            stuck.append(target.name)
    return stuck


def _explained(error: OSError | Refusal, target: Target, stuck: list[str]) -> Refusal:
    state = "Nothing was written."
    if stuck:
        state = f"These files could not be put back as they were, so view them: {', '.join(stuck)}."
    if isinstance(error, Refusal):
        return target.refusal(error.action, f"{error.text} {state}")
    reason = _block.escape(error.strerror or str(error))
    return target.refusal(Action.PHASE_ERROR, f"Cannot write {target.name}: {reason}. {state}")
