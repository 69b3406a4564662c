"""Carrying out a change: resolve, approve, lock, check, write, stamp."""

from collections.abc import Callable, Sequence
from functools import partial

from since._files import fingerprints
from since._staleness import Fingerprint
from since.guard import _approvals, _disk, _knowledge, _plans, _rules
from since.guard._disk import Replacement
from since.guard._engine import Engine, succeeded
from since.guard._knowledge import Known, Written
from since.guard._locks import locked
from since.guard._notices import own_writes
from since.guard._plans import Change, Unresolved
from since.guard._reporting import Report, log
from since.guard._results import Action, ToolResult
from since.guard._scope import Target
from since.guard._steps import Failed, Steps, run

Planner = Callable[[Known], list[Change] | Unresolved]
_CONFLICT = "changed after you last read it, in lines that your version changes too"


def change(engine: Engine, report: Report, targets: Sequence[Target], planner: Planner) -> Steps[ToolResult]:
    # A plan that needs no callback lands under this lock. Any other is checked again under a second.
    with (yield from locked(targets)):
        binding = _approvals.Binding(targets if engine.approve else ())
        plan = planner(_knowledge.load(engine.handle))
        if engine.approve is None and not isinstance(plan, Unresolved):
            return _land(engine, report, plan)
    if isinstance(plan, Unresolved):
        plan = [(yield from _resolve(engine, report, plan))]
    if engine.approve is not None:
        yield from _approvals.ask(engine.approve, report.tool, targets, plan)
    with (yield from locked(targets)):
        binding.require_unmoved()
        for target, _, disk in (each.before for each in plan):
            if not _disk.still_holds(target, disk.version):
                if engine.approve is not None:
                    raise _approvals.outdated(target)
                raise _rules.blocked(target, Action.STALE_REFUSED, "changed again during the merge")
        return _land(engine, report, plan)


def restore(engine: Engine, report: Report, target: Target, number: int | None) -> ToolResult:
    """Not stamped: to the model this is someone else's change."""
    with run(locked([target])):
        data = engine.backups.content(target, number)
        if data is None:
            raise target.refusal(Action.NO_MATCH, f"{target.name} has no such backup. See its history.")
        before = _disk.snapshot(target)
        if before.data not in (None, data) and not engine.backups.keep(report, target, before.data):
            text = (
                f"{target.name} cannot be backed up as it stands, so it was left alone. Move it away first."
            )
            raise target.refusal(Action.PHASE_ERROR, text)
        _disk.replace_all([Replacement(before, data)])
    return succeeded(report, Action.APPLIED, target, f"Restored {target.name}.")


def _resolve(engine: Engine, report: Report, plan: Unresolved) -> Steps[Change]:
    target = plan.before.target
    if engine.resolver is None:
        raise _rules.blocked(target, Action.STALE_REFUSED, _CONFLICT)
    report.emit(Action.RESOLVER_INVOKED, target.label)
    answer = yield partial(engine.resolver, plan.conflict)
    if isinstance(answer, Failed):
        log.error("resolver raised", exc_info=answer.error)
    if not isinstance(answer, str) or not answer.strip():  # A model's empty reply must not empty the file.
        raise _rules.blocked(target, Action.RESOLVER_FAILED, f"{_CONFLICT}, and that could not be resolved")
    return _plans.resolved(plan.before, answer)


def _land(engine: Engine, report: Report, plan: Sequence[Change]) -> ToolResult:
    """Needs the files' locks."""
    lines, writes = [], []
    for (target, old, disk), data, text, whole, _ in plan:
        lines.append(text)
        writes.append(Written(target, disk.version, Fingerprint(fingerprints.content_version(data)), whole))
        if data != old:
            engine.backups.keep(report, target, old)
            if _disk.is_hard_linked(target):
                lines.append(f"The other hard links to {target.name} keep the old content.")
    known_in_full = None
    with own_writes(engine.handle, [each.target for each in writes]):
        _disk.replace_all([Replacement(each.before, each.data) for each in plan])
        with report.surviving():
            known_in_full = _knowledge.note_writes(engine.handle, writes)
    if known_in_full is None:
        lines.append("The change is on disk but could not be recorded. View the file before the next one.")
    for each in plan:
        target = each.before.target
        report.emit(each.action, target.label)
        if known_in_full and target.real in known_in_full:
            engine.bases.keep(report, target, each.data)
    return ToolResult(True, plan[0].action.value, "\n".join(lines))
