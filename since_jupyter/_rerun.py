"""Running the stale cells: in place where the plugin can, and else under the `%since` cell."""

from collections.abc import Callable, Iterator

from since import UsageError
from since_jupyter._notebook import LiveNotebook
from since_jupyter._plugin import Plugin
from since_jupyter._report import Plan
from since_jupyter._view import words

_NAMED = 3


class Rerun:
    """One at a time. `changed` is called when `running` or `problem` has."""

    def __init__(self, notebook: LiveNotebook, plugin: Plugin, changed: Callable[[], None]) -> None:
        self.running = False
        self.problem: str | None = None
        self._notebook = notebook
        self._plugin = plugin
        self._changed = changed

    @property
    def in_place(self) -> bool:
        return self._plugin.can_run

    def plan(self, *, in_place: bool) -> Plan:
        if not self._notebook.tracking:
            raise UsageError("Tracking is off. Run `%since on` first.")
        return self._notebook.plan(in_place=in_place)

    def lines(self, plan: Plan) -> Iterator[str]:
        for name in plan.modules:
            yield f"reload {words.inert(name)}"
        for cell in plan.cells:
            named = ", ".join(map(self._notebook.name_of, cell.writes[:_NAMED]))
            more = f" and {len(cell.writes) - _NAMED:,} more" if len(cell.writes) > _NAMED else ""
            writes = f"  (writes {named}{more})" if cell.writes else ""
            yield f"run {cell.label}: {words.inert(cell.title)}{writes}"
        for cell, reason in plan.skipped:
            yield f"skip {cell.label}: {words.inert(reason)}"

    def run_here(self, plan: Plan) -> None:
        self.running = True
        try:
            self._notebook.reload_modules(plan)
            self._notebook.run_here(plan)
        finally:
            self.running = False

    def run_in_place(self, plan: Plan) -> None:
        """Returns once the page has been asked."""
        self._notebook.reload_modules(plan)
        labels = {cell.id: cell.label for cell in plan.cells if cell.id}

        def finish(stopped: str | None) -> None:
            self.running = False
            if stopped is not None:
                where = f"at {labels[stopped]}, which failed or is gone" if stopped else "by a page reload"
                self.problem = f"The run was stopped {where}. The cells after it were not run."
            self._changed()

        self.running, self.problem = True, None
        self._plugin.run(list(labels), finish)

    def run_after_queue(self, plan: Plan) -> None:
        """Cells that wait behind `%since rerun` run first, on the old values, so plan after them."""
        self._notebook.reload_modules(plan)

        def begin(stopped: str | None) -> None:
            self.running = False
            if stopped is None:
                self.run_in_place(self.plan(in_place=True))

        self.running = True
        self._plugin.run([], begin)
