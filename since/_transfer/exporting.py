"""Writing a store out."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import TextIO

from since._backend import Backend, session_name
from since._db import transfer
from since._errors import FileError, UsageError, warn
from since._transfer import export_format
from since._transfer.problems import LONGEST_ROW


@dataclass
class Exported:
    sessions: int = 0
    messages: int = 0


def export_to(backend: Backend, path: str, session_ids: Sequence[str] = ()) -> Exported:
    """Write the named sessions, or all, as they are at one moment. `-` is standard output."""
    names = sorted(set(map(session_name, session_ids)))
    done, count, name = Exported(), 0, ""
    try:
        # Before connecting: it may be the store's own file, and closing that drops SQLite's locks.
        _refuse_other_file(path)
        with _output(path) as output, closing(transfer.everything(backend.database, names)) as rows:
            first = list(islice(rows, 1))  # A wrong id or store fails here, with nothing written yet.
            output.write(export_format.header())
            for kind, row in chain(first, rows):
                if kind == "sessions":
                    name = row["name"]
                    done.sessions += 1
                done.messages += kind == "messages" and row["role"] is not None
                line = export_format.line(kind, row)
                if len(line) > LONGEST_ROW:
                    warn(f"Session {name!r} has a row too long to import. Export the others with --session.")
                output.write(line)
                count += 1
            output.write(export_format.end(count))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FileError(f"Cannot write {path!r}: {error.strerror}. Check the path and the disk.") from error
    return done


@contextmanager
def _output(path: str) -> Iterator[TextIO]:
    """A private file that appears whole or not at all."""
    if path == "-":
        yield sys.stdout
        sys.stdout.flush()
        return
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device cannot be replaced.
        with open(path, "w", encoding="ascii", newline="") as stream:
            yield stream
        return
    real = os.path.realpath(path)
    descriptor, draft = tempfile.mkstemp(prefix=".since-export-", dir=os.path.dirname(real))
    try:
        with open(descriptor, "w", encoding="ascii", newline="") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, real)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def _refuse_other_file(path: str) -> None:
    if path != "-" and os.path.isfile(path):
        with open(path, "rb") as file:
            start = file.read(40)
        if start and export_format.HEADER.encode() not in start:
            raise UsageError(f"{path!r} exists and is not an export, so it was left as it is. Name another.")
