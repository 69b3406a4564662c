"""What all calls of one `FileTools` share, and the frame around each."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from since import _block
from since._backend import Handle
from since._errors import StoreError
from since.guard._approvals import Approver
from since.guard._copies import Copies
from since.guard._merging import Conflict
from since.guard._notices import FileWatcher, Run
from since.guard._reporting import Report, log
from since.guard._results import Action, Refusal, ToolResult, paragraphs
from since.guard._scope import Scope, Target
from since.guard._steps import Steps

Resolver = Callable[[Conflict], str | Awaitable[str | None] | None]


@dataclass(frozen=True)
class Engine:
    handle: Handle
    scope: Scope
    approve: Approver | None
    resolver: Resolver | None
    bases: Copies
    backups: Copies
    ring_capacity: int

    def report(self, tool: str) -> Report:
        return Report(self.handle, tool, self.ring_capacity)

    def call(self, tool: str, work: Callable[[Report], Steps[ToolResult]]) -> Steps[ToolResult]:
        """Run a tool between two looks at the files. A refusal becomes its result."""
        report, run = self.report(tool), Run()
        report.emit(None)
        watcher = FileWatcher(self.handle, self.scope.root, report)
        try:
            with refusing(report):
                result = yield from work(report)
        except Refusal as refusal:
            result = ToolResult(False, refusal.action.value, refusal.text)
        if not watcher.all_fresh():
            watcher.finish(run)
        report.save()
        return ToolResult(result.ok, result.action, paragraphs(result.text, run.notice))


def succeeded(report: Report, action: Action, target: Target, text: str) -> ToolResult:
    report.emit(action, target.label)
    return ToolResult(True, action.value, text)


@contextmanager
def refusing(report: Report) -> Iterator[None]:
    """Report a refusal. What cannot be checked is refused too."""
    try:
        yield
    except Refusal as refusal:
        report.emit(refusal.action, refusal.label)
        raise
    except (StoreError, OSError) as error:
        log.debug("A file tool failed", exc_info=True)
        report.emit(Action.PHASE_ERROR)
        cause = "its records are out of reach" if isinstance(error, StoreError) else _block.escape(str(error))
        text = f"The tool cannot check the file: {cause}. Nothing was written. Try again, or tell the user."
        raise Refusal(Action.PHASE_ERROR, text) from error
