"""Reading a file into a store: all of it is checked first, then it is stored in short transactions."""

import os
import sys
from contextlib import AbstractContextManager, closing, nullcontext
from itertools import chain, islice
from typing import BinaryIO

from since._backend import Backend
from since._db.transfer import Scratch
from since._errors import FileError
from since._transfer import reading
from since._transfer.exports import HEADER, ExportImport
from since._transfer.logs import Imported, LogImport, Options, Progress


def import_from(
    backend: Backend, path: str, options: Options, progress: Progress = lambda *_: None
) -> Imported:
    """Import an export or a log. `-` is standard input."""
    with closing(Scratch()) as scratch:
        try:
            with _opened(path) as file:
                size = os.path.getsize(path) if path != "-" else 0
                done = 0

                def read() -> bytes:
                    nonlocal done
                    data = file.read(reading.CHUNK)
                    done += len(data)
                    progress("Checking", done, size or None)
                    return data

                rows = reading.rows(reading.text_chunks(read, options.encoding))
                first = list(islice(rows, 1))
                kind = ExportImport if first and HEADER in first[0].names else LogImport
                job = kind(backend, options, scratch)
                job.check(chain(first, rows))
        except OSError as error:
            raise FileError(f"Cannot read {path!r}: {error.strerror}. Check the path.") from error
        job.store(progress)
    return job.done


def _opened(path: str) -> AbstractContextManager[BinaryIO]:
    return nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb")
