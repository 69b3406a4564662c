"""The view tool, and the batches that hold its effect back."""

import os
import threading

from since._staleness import ABSENT, DriftKind, Fingerprint
from since._threads import off_loop
from since.guard import _disk, _knowledge, _paging
from since.guard._engine import Engine, succeeded
from since.guard._knowledge import Known, View
from since.guard._reporting import Report
from since.guard._results import Action, ToolResult, paragraphs
from since.guard._scope import Target


class Viewer:
    def __init__(self, engine: Engine, max_lines: int, max_bytes: int) -> None:
        self._engine, self._bounds = engine, (max_lines, max_bytes)
        # Not a context variable: the threads of a pool that runs a reply's calls would not see one.
        self._lock = threading.Lock()
        self._open_batches = 0
        self._held_back: list[View] = []

    def view(self, report: Report, target: Target, offset: int, limit: int | None) -> ToolResult:
        known = Known({}, tracking=False)
        with report.surviving(label=target.label):
            known = _knowledge.load(self._engine.handle)
        file = _unopened(target) if target.sensitive else _disk.snapshot(target)
        page = _paging.page_of(file.decoded().text, offset, limit, *self._bounds)
        record, drift, relinked = known.standing(target, file.disk)
        view = View(file, page.spans, page.line_count, known.serial(target))
        with self._lock:
            if held := self._open_batches > 0:
                self._held_back.append(view)
        if not held:
            self._count(report, view)
        if file.data is None:
            raise target.refusal(Action.NO_MATCH, f"{target.name} does not exist.")
        # Once the view is stamped no notice will say this, and the change may lie outside the page.
        news = ""
        untold = record is not None and (record.untold if relinked else record.told != file.disk.version)
        if drift in (DriftKind.CHANGED, DriftKind.CREATED) and untold and not held:
            news = f"[{target.name} has changed since you last looked. This is the current version.]"
        action = Action.TRUNCATED if page.truncated else Action.APPLIED
        return succeeded(report, action, target, paragraphs(page.text, news))

    def drop_held_back(self, target: Target) -> None:
        with self._lock:
            self._held_back = [view for view in self._held_back if view.file.target.real != target.real]

    def open_batch(self) -> None:
        with self._lock:
            self._open_batches += 1

    def close_batch(self, *, failed: bool) -> None:
        views: list[View] = []
        with self._lock:
            self._open_batches -= 1
            if failed:  # The results may never reach the model.
                self._held_back.clear()
            if not self._open_batches:
                views, self._held_back = self._held_back, []
        report = self._engine.report("view")
        for view in views:
            self._count(report, view)
        report.save()

    def _count(self, report: Report, view: View) -> None:
        target, data, _ = view.file
        with report.surviving(label=target.label):
            if _knowledge.note_view(self._engine.handle, view):
                self._engine.bases.keep(report, target, data)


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


def _unopened(target: Target) -> _disk.Snapshot:
    """All that a model may learn of a sensitive file is whether it is there."""
    if os.path.exists(target.real):
        raise target.refusal(Action.REDACTED, f"{target.name} is a sensitive file, so it is not shown.")
    return _disk.Snapshot(target, None, Fingerprint(ABSENT))
