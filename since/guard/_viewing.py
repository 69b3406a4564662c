"""The view tool: bounded pages of a file, and the batches that hold their effect back."""

import os
import threading
from typing import NamedTuple

from since._files.guard import BASE, Known, Span, View
from since._staleness import ABSENT, DriftKind, Fingerprint
from since._threads import off_loop
from since.guard import _disk
from since.guard._calls import Action, Call, NewCall, ToolResult, paragraphs
from since.guard._disk import Snapshot, Target
from since.guard._text import lines_of

_SHOWN_OF_LONG_LINE = 2000


class Viewer:
    def __init__(self, new_call: NewCall, merge: bool, max_lines: int, max_bytes: int) -> None:
        self._new_call, self._merge, self._bounds = new_call, merge, (max_lines, max_bytes)
        # Not a context variable: the threads of a pool that runs a reply's calls would not see one.
        self._lock = threading.Lock()
        self._open_batches = 0
        self._held_back: list[tuple[Snapshot, View]] = []

    def view(self, call: Call, target: Target, offset: int, limit: int | None) -> ToolResult:
        known = Known({}, tracking=False)
        with call.surviving(label=target.label):
            known = call.records.known()
        file = _unopened(target) if target.sensitive else _disk.snapshot(target)
        page = page_of(file.decoded().text, offset, limit, *self._bounds)
        record, drift, relinked = known.standing(target.path, target.real, file.disk)
        view = View(
            target.path, target.real, file.disk, page.spans, page.line_count, known.serial(target.real)
        )
        with self._lock:
            if held := self._open_batches > 0:
                self._held_back.append((file, view))
        if not held:
            self._count(call, file, view)
        if file.data is None:
            raise target.refusal(Action.NO_MATCH, f"{target.name} does not exist.")
        # Once the view is stamped no notice will say this, and the change may lie outside the page.
        news = ""
        untold = record is not None and (record.untold if relinked else record.told != file.disk.version)
        if drift in (DriftKind.CHANGED, DriftKind.CREATED) and untold and not held:
            news = f"[{target.name} has changed since you last looked. This is the current version.]"
        action = Action.TRUNCATED if page.truncated else Action.APPLIED
        return call.succeeded(action, target.label, paragraphs(page.text, news))

    def drop_held_back(self, target: Target) -> None:
        with self._lock:
            self._held_back = [each for each in self._held_back if each[1].real != target.real]

    def open_batch(self) -> None:
        with self._lock:
            self._open_batches += 1

    def close_batch(self, *, failed: bool) -> None:
        views: list[tuple[Snapshot, View]] = []
        with self._lock:
            self._open_batches -= 1
            if failed:  # The results may never reach the model.
                self._held_back.clear()
            if not self._open_batches:
                views, self._held_back = self._held_back, []
        call = self._new_call("view")
        for file, view in views:
            self._count(call, file, view)
        call.save()

    def _count(self, call: Call, file: Snapshot, view: View) -> None:
        target, data, _ = file
        with call.surviving(label=target.label):
            if call.records.note_view(view) and self._merge:
                _disk.keep_copy(call, BASE, target, data)


class Batch:
    """A context manager, sync or async."""

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer

    def __enter__(self) -> None:
        self._viewer.open_batch()

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._viewer.close_batch(failed=failure is not None)

    async def __aenter__(self) -> None:
        self._viewer.open_batch()

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        await off_loop(lambda: self.__exit__(failure))


def _unopened(target: Target) -> Snapshot:
    """All that a model may learn of a sensitive file is whether it is there."""
    if os.path.exists(target.real):
        raise target.refusal(Action.REDACTED, f"{target.name} is a sensitive file, so it is not shown.")
    return Snapshot(target, None, Fingerprint(ABSENT))


class Page(NamedTuple):
    text: str
    spans: list[Span]  # The lines shown whole.
    line_count: int  # Of the file.
    truncated: bool  # It shows less than was asked for.


def page_of(text: str, offset: int, limit: int | None, max_lines: int, max_bytes: int) -> Page:
    lines = lines_of(text)
    total = len(lines)
    if offset >= total:
        words = f"[The file ends at line {total}. Use a smaller offset.]" if total else "[The file is empty.]"
        return Page(words, [], total, False)
    wanted = total if limit is None else min(total, offset + limit)
    shown: list[str] = []
    whole: list[Span] = []
    room = max_bytes
    for index in range(offset, min(wanted, offset + max_lines)):
        row = f"{index + 1}\t{lines[index]}".removesuffix("\n").encode()
        cut = len(row) >= max_bytes
        if cut:
            kept = row[: min(_SHOWN_OF_LONG_LINE, max_bytes // 2)].decode(errors="ignore")
            row = f"{kept} [the rest of this line is too long to show]".encode()
        room -= len(row) + 1
        if room < 0 and shown:
            break
        shown.append(row.decode())
        if not cut:
            whole.append((index, index + 1))
    end = offset + len(shown)
    truncated = end < wanted or len(whole) < len(shown)
    if offset or end < total:
        more = f" Continue with offset={end}." if end < total else ""
        shown.append(f"[Lines {offset + 1}-{end} of {total}.{more}]")
    if end == total and not lines[-1].endswith("\n"):
        shown.append("[No newline at the end of the file.]")
    return Page("\n".join(shown), whole, total, truncated)
