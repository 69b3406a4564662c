"""Importing an export."""

from collections.abc import Iterable, Iterator
from typing import Any

from since._backend import Backend
from since._db import sessions, transfer
from since._db.transfer import KINDS, Diverged, ExportLine, Part, Repeated, Scratch
from since._errors import StoreError
from since._transfer import export_format
from since._transfer.export_format import END, HEADER, KIND, REMEDY
from since._transfer.layout import Row
from since._transfer.logs import second_session
from since._transfer.options import Imported, Options, Progress
from since._transfer.problems import BadFile, BadValue, shown

_COUNTERS = {"messages": "last_message", "turns": "last_turn"}


class ExportImport:
    def __init__(self, backend: Backend, options: Options, scratch: Scratch) -> None:
        self._backend = backend
        self._options = options
        self._scratch = scratch
        self._session: dict[str, Any] | None = None
        self._count = self._line = 0
        self.done = Imported()

    def check(self, rows: Iterable[Row]) -> None:
        try:
            self._scratch.add_export(self._lines(rows))
        except Repeated:
            raise BadFile(self._line, f"the row repeats an earlier one. {REMEDY}") from None
        for parts in self._batches():
            with self._backend.database.read() as tx:
                stored = sessions.load_all(tx, [part.session["name"] for part in parts])
                for part in parts:
                    if state := stored.get(part.session["name"]):
                        try:
                            transfer.changes(tx, state, part)
                        except Diverged:
                            raise BadFile(part.line, _diverged(state.name)) from None

    def store(self, progress: Progress) -> None:
        backend, stored = self._backend, 0
        for parts in self._batches():
            try:
                with backend.database.write() as tx:
                    added = transfer.merge(tx, parts, backend.now())
            except Diverged as error:
                raise StoreError(f"The import stopped part of the way: {_diverged(str(error))}") from None
            self.done.added += added
            self.done.known -= added
            stored += sum(len(rows) for part in parts for rows in part.rows.values())
            progress("Storing", stored, self._count - self.done.sessions)

    def _batches(self) -> Iterator[list[Part]]:
        session: dict[str, Any] = {}
        line = 0
        for batch in self._scratch.export_batches():
            parts = [] if batch[0][1] == "sessions" else [Part(line, session, {})]
            for number, kind, row in batch:
                if kind == "sessions":
                    line, session = number, row
                    parts.append(Part(line, session, {}))
                else:
                    parts[-1].rows.setdefault(kind, []).append(row)
            yield parts

    def _lines(self, rows: Iterable[Row]) -> Iterator[ExportLine]:
        announced = None  # The count of rows at the last header; None outside an export.
        for self._line, item, names, values in rows:
            written = dict(zip(names, values, strict=False))
            try:
                if HEADER in written and announced is None:
                    export_format.check_header(written)
                    announced, self._session = self._count, None
                elif announced is None:
                    raise BadValue("this follows the export's end. Import it as a file of its own.")
                elif (kind := written.pop(KIND, None)) != END:
                    yield self._checked(kind, export_format.row_of(kind, written))
                elif written.get("rows") == self._count - announced:
                    announced = None
                else:
                    raise BadValue(f"lines were lost or added since the export was written. {REMEDY}")
            except BadValue as problem:
                raise BadFile(self._line, problem, item) from None
        if announced is not None:
            raise BadFile(self._line, f"the export is cut short. {REMEDY}")

    def _checked(self, kind: str, row: dict[str, Any]) -> ExportLine:
        self._count += 1
        if kind == "sessions":
            if self._options.session is not None and self.done.sessions:
                raise second_session()
            row["name"] = self._options.session or row["name"]
            self._session = row
            self.done.sessions += 1
            return self._line, ascii(row["name"]), kind, row
        if self._session is None:
            raise BadValue(f"the row comes before any session. {REMEDY}")
        if kind in _COUNTERS and row["id"] > self._session[_COUNTERS[kind]]:
            raise BadValue(f"the id is above its session's {_COUNTERS[kind]}. {REMEDY}")
        if kind == "turns":
            ancestors = [row["parent"] or 0, *map(int, (row["lineage"] or "").split())]
            if max(ancestors) >= row["id"] or (row["reply_slot"] or 0) > self._session["last_message"]:
                raise BadValue(f"the turn refers to something later than itself. {REMEDY}")
        if kind == "sources" and self._session["stamped_at"] is None:
            raise BadValue(f"the source's session has no stamped_at. {REMEDY}")
        if kind == "messages" and row["role"] is not None:
            self.done.known += 1
            if not self._backend.keep_text:
                row["text"] = None
        return self._line, ascii((self.done.sessions, kind, KINDS[kind].key(row))), kind, row


def _diverged(name: str) -> str:
    return (
        f"session {shown(name)} is in the store with another history, and the two cannot be joined. "
        "Delete the store's, or export this one alone and import it under a new id with --session."
    )
