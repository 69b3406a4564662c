"""Where the tracker meets IPython. A fault of ours stops here, and never reaches a cell."""

import ast
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from since._block import escape
from since._staleness import FileRecord
from since_jupyter._tracking import audit
from since_jupyter._tracking.lineage import Run
from since_jupyter._tracking.tracker import Statement, Tracker

_log = logging.getLogger("since")


class Hooks:
    """IPython has events for cells and none for statements, so its `run_code` is wrapped as well."""

    def __init__(self, shell: Any, tracker: Tracker, nudge: Callable[[list[FileRecord]], None]) -> None:
        self.tracking = True
        self.audited = True
        self._shell = shell
        self._tracker = tracker
        self._nudge = nudge
        self._run: Run | None = None
        self._thread = 0
        self._numbered = False
        self._statements: list[Statement] = []
        self._depth = 0  # Of cells run by cells, as under `%%capture`. They count as the outer one.
        self._complained = False
        self._shadowed = vars(shell).get("run_code")
        self._inner = shell.run_code

    def attach(self) -> None:
        self._shell.events.register("pre_run_cell", self._before_cell)
        self._shell.events.register("post_run_cell", self._after_cell)
        self._shell.run_code = self._run_code
        with self.contained():
            self._tracker.adopt_earlier_imports()
            # The rest of the cell that loads us is tracked too.
            if (info := _local_of("run_cell_async", "info")) is not None:
                self._before_cell(info)

    def detach(self) -> None:
        self.tracking = False
        self._run = None
        audit.listen(None)
        self._shell.events.unregister("pre_run_cell", self._before_cell)
        self._shell.events.unregister("post_run_cell", self._after_cell)
        if (
            self._shell.run_code == self._run_code
        ):  # Else another wrapper calls ours, which now only passes on.
            del self._shell.run_code
            if self._shadowed is not None:
                self._shell.run_code = self._shadowed

    @property
    def statement(self) -> Statement | None:
        return self._statements[-1] if self._statements else None

    @contextmanager
    def contained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            _log.debug("Tracking failed", exc_info=True)
            if not self._complained:
                self._complained = True
                print(f"since: some files may go untracked after {escape(repr(error))}.", file=sys.stderr)

    def run_again(self, run: Run) -> bool:
        """Run a cell's source as that cell, from inside another one. Says whether it succeeded."""
        outer = self._run, self._numbered
        self._run = again = self._tracker.begin_cell(run.cell, run.source, run.count)
        self._numbered = True
        succeeded = False
        try:
            succeeded = bool(self._shell.run_cell(run.source, store_history=False).success)
        finally:
            self._run, self._numbered = outer
            with self.contained():
                self._tracker.end_cell(again, failed=not succeeded)
        return succeeded

    @contextmanager
    def reloading(self) -> Iterator[None]:
        """Watch a reload as if it were an import in a cell of its own, which is then forgotten."""
        run = self._tracker.begin_cell("", "", self._run.count if self._run else 0)
        try:
            with self._watching(run, ast.Pass()):
                yield
        finally:
            self._tracker.end_cell(run, failed=False)
            self._tracker.forget_cell(run.cell)

    def _before_cell(self, info: Any) -> None:
        if self._depth:
            return
        with self.contained():
            self._finish(failed=True)  # One that was cut short with no event.
            cell = info.cell_id or info.raw_cell.strip()
            for deleted in self._deleted_cells(info):
                self._tracker.forget_cell(deleted)
            self._run = self._tracker.begin_cell(cell, info.raw_cell, self._shell.execution_count)
            self._thread = threading.get_ident()
            self._numbered = False

    def _after_cell(self, result: Any) -> None:
        if not self._depth:
            with self.contained():
                self._finish(failed=result is None or not result.success)

    def _finish(self, *, failed: bool) -> None:
        run, self._run = self._run, None
        if run is not None and (stale := self._tracker.end_cell(run, failed=failed)) and self.tracking:
            self._nudge(stale)

    def _deleted_cells(self, info: Any) -> list[str]:
        metadata = getattr(info, "cell_meta", None) or getattr(self._shell, "parent_header", {}).get(
            "metadata"
        )
        return list((metadata or {}).get("deletedCells") or ())

    async def _run_code(self, code: CodeType, result: Any = None, **options: Any) -> Any:
        run = self._run
        if run is None or threading.get_ident() != self._thread:
            return await self._inner(code, result, **options)
        if not self._numbered and result is not None and result.execution_count:
            run.count, self._numbered = result.execution_count, True
        with self._watching(run, _running_node()) as statement:
            failed = await self._inner(code, result, **options)
            if statement is not None:
                statement.failed = bool(failed)
        return failed

    @contextmanager
    def _watching(self, run: Run, node: ast.AST | None) -> Iterator[Statement | None]:
        statement = None
        if self.tracking:
            with self.contained():
                statement = self._tracker.begin_statement(run, node)
                self._statements.append(statement)
                # Set-up comes first, so that `%config` can still keep the hook out of the process.
                audit.listen(self._hear if self.audited and not statement.facts.setup else None)
        self._depth += 1
        try:
            yield statement
        except BaseException:
            if statement is not None:
                statement.failed = True
            raise
        finally:
            self._depth -= 1
            if statement is not None:
                self._statements.pop()
                if not self._statements:
                    audit.listen(None)
                if self._run is not None:  # Else the statement unloaded us.
                    with self.contained():
                        self._tracker.end_statement(statement)

    def _hear(self, event: str, arguments: tuple[Any, ...], caller: FrameType) -> None:
        with self.contained():
            for statement in self._statements[-1:]:
                statement.accesses.hear(event, arguments, caller)


def _running_node() -> ast.AST | None:
    node = _local_of("run_ast_nodes", "node")
    return node if isinstance(node, ast.AST) else None


def _local_of(function: str, name: str) -> Any:
    """A variable of IPython's nearest call of this function."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name == function and name in frame.f_code.co_varnames:
            return frame.f_locals.get(name)
        frame = frame.f_back
    return None
