"""`FileTools.writing`: the guard around a writing tool of the user's own."""

import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from since._files import fingerprints
from since._staleness import UNREADABLE
from since._threads import off_loop
from since.guard import _approvals, _disk, _knowledge, _rules, _steps
from since.guard._copies import Copies
from since.guard._engine import Engine, refusing
from since.guard._knowledge import Written
from since.guard._locks import locked
from since.guard._notices import FileWatcher, Run, own_writes
from since.guard._results import Action, Refusal
from since.guard._scope import Target
from since.guard._steps import Steps


class Writing:
    """A context manager, sync or async, for one change."""

    def __init__(self, engine: Engine, paths: Sequence[object], name: str, partial: bool) -> None:
        self._engine, self._paths, self._partial = engine, paths, partial
        self._report, self._run = engine.report(name), Run()
        self._versions: dict[Target, str] = {}
        self._held = ExitStack()
        self._handover = threading.Lock()
        self._abandoned = False

    def __enter__(self) -> Run:
        return _steps.run(self._begin())

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._held:
            if failure is None:
                self._stamp()
            else:  # What it left on disk is unknown to the model, and so stays a change.
                self._report.emit(Action.PHASE_ERROR)
        self._watcher.finish(self._run, tell=failure is None)
        self._report.save()

    async def __aenter__(self) -> Run:
        try:
            return await _steps.arun(self._begin())
        except BaseException:
            # The thread of a cancelled task runs on, and may yet get the locks.
            with self._handover:
                self._abandoned = True
                self._held.close()
            raise

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        await off_loop(lambda: self.__exit__(failure))

    def _begin(self) -> Steps[Run]:
        engine, report = self._engine, self._report
        report.emit(None)
        self._watcher = FileWatcher(engine.handle, engine.scope.root, report)
        try:
            with refusing(report):
                targets = [engine.scope.target(path) for path in self._paths]
                binding, approved = _approvals.Binding(targets if engine.approve else ()), None
                if engine.approve is not None:
                    approved = self._checked(targets)
                    yield from _approvals.ask(engine.approve, report.tool, targets, ())
                yield from self._hold(targets, binding, approved)
        except Refusal as refusal:
            report.save()
            raise refusal.as_error() from refusal.__cause__
        return self._run

    def _hold(
        self, targets: Sequence[Target], binding: _approvals.Binding, approved: dict[Target, str] | None
    ) -> Steps[None]:
        with (yield from locked(targets)) as held:
            binding.require_unmoved()
            for target, version in (approved or {}).items():
                if not _disk.still_holds(target, version):
                    raise _approvals.outdated(target)
            for target in self._checked(targets) if self._engine.backups.enabled else ():
                self._keep(self._engine.backups, target)
            self._versions = self._checked(targets)  # Last, so that the body follows at once.
            held.enter_context(own_writes(self._engine.handle, targets))
            with self._handover:
                if not self._abandoned:
                    self._held = held.pop_all()

    def _checked(self, targets: Sequence[Target]) -> dict[Target, str]:
        known = _knowledge.load(self._engine.handle)
        versions = {}
        for target in targets:
            if os.path.exists(target.real) and not os.path.isfile(target.real):
                raise target.refusal(Action.PATH_REJECTED, f"{target.name} is not a regular file. Name one.")
            if fingerprints.leads_to(target.path) != target.real:
                raise _rules.blocked(target, Action.STALE_REFUSED, "leads to another file now")
            disk = fingerprints.take(target.real)
            _rules.require_current(known, target, disk, in_full=not self._partial)
            versions[target] = disk.version
        return versions

    def _stamp(self) -> None:
        writes = [
            Written(target, version, after, whole=False)
            for target, version in self._versions.items()
            if (after := fingerprints.take(target.real)).version != UNREADABLE
        ]
        known_in_full: set[str] = set()
        with self._report.surviving():
            known_in_full = _knowledge.note_writes(self._engine.handle, writes)
        for target in self._versions:
            self._report.emit(Action.APPLIED, target.label)
            if target.real in known_in_full:
                self._keep(self._engine.bases, target)

    def _keep(self, copies: Copies, target: Target) -> None:
        if copies.enabled and not target.sensitive:
            with suppress(Refusal):
                copies.keep(self._report, target, _disk.snapshot(target).data)
                return
            self._report.emit(copies.failure, target.label)
