"""`%since rerun`: which modules to reload and which cells to run, and doing so."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from since import UsageError
from since._block import escape
from since._staleness import ABSENT
from since_jupyter._notebook import LiveNotebook
from since_jupyter._tracking import databases, modules
from since_jupyter._tracking.lineage import Run, Variable
from since_jupyter._tracking.places import working_folder
from since_jupyter._view.words import inert

_PREVIEW = 60
_NAMED = 3


@dataclass(frozen=True)
class Plan:
    modules: list[str]
    cells: list[Run]
    skipped: dict[Run, str]  # With the reason.
    reused: dict[str, Variable]

    def lines(self, notebook: LiveNotebook) -> Iterator[str]:
        for name in self.modules:
            yield f"reload {escape(name)}"
        for run in self.cells:
            first, _, rest = run.source.strip().partition("\n")
            cut = " ..." if rest or len(first) > _PREVIEW else ""
            files = sorted(set(map(databases.file_of, run.written)))
            named = ", ".join(map(notebook.name_of, files[:_NAMED]))
            more = f" and {len(files) - _NAMED:,} more" if len(files) > _NAMED else ""
            writes = f"  (writes {named}{more})" if files else ""
            yield f"run {run.label}: {inert(first[:_PREVIEW])}{cut}{writes}"
        for run, reason in self.skipped.items():
            yield f"skip {run.label}: {reason}"


def plan(notebook: LiveNotebook) -> Plan:
    holdings, stale = notebook.survey()
    tracker = notebook.tracker
    keys = {record.key for record in stale}
    edited = {r.real_path for r in stale if r.cause is None and r.disk.version != ABSENT}
    running = {run.cell for run in tracker.running}
    cells = _in_order(
        [
            run
            for run, origins in holdings.cells.items()
            if run.cell not in running and not origins.isdisjoint(keys)
        ]
    )
    affected = {run.cell for run in cells}
    # A stale value that no cell would renew, as after saving it over its source, is better replaced.
    worth_keeping = {
        name: variable
        for name, variable in tracker.lineage.variables().items()
        if variable.cell in affected or keys.isdisjoint(holdings.variables.get(name, ()))
    }
    skipped = {}
    # Leaving one cell out can make another unsafe.
    while hazard := next(_hazards(cells, _reused(cells, worth_keeping), edited, notebook), None):
        run, skipped[run] = hazard
        cells.remove(run)
    return Plan(tracker.modules.to_reload(keys), cells, skipped, _reused(cells, worth_keeping))


def carry_out(plan: Plan, notebook: LiveNotebook, shell: Any) -> None:
    """Raises `UsageError` at the first step that fails."""
    for name in plan.modules:
        try:
            with notebook.hooks.reloading():
                modules.reload(name)
        except Exception as error:
            raise UsageError(f"Stopped: reloading {escape(name)} raised {escape(repr(error))}.") from error
    tracker = notebook.tracker
    values = {name: shell.user_ns[name] for name in plan.reused}

    def put_back(before: float) -> None:
        with tracker.lock:
            for name, variable in plan.reused.items():
                if variable.serial < before:
                    tracker.lineage.restore(name, values[name], variable)

    try:
        for run in plan.cells:
            awaits = shell.should_run_async(run.source, transformed_cell=shell.transform_cell(run.source))
            if awaits and hasattr(shell, "kernel"):  # The kernel's event loop is busy with this very cell.
                raise UsageError(
                    f"Stopped at {run.label}, which uses await. Run it yourself, then rerun again."
                )
            put_back(before=run.serial)
            if not notebook.hooks.run_again(run):
                raise UsageError(f"Stopped at {run.label}, which failed. Mend it, then rerun again.")
    finally:
        put_back(before=float("inf"))


def _reused(runs: list[Run], variables: dict[str, Variable]) -> dict[str, Variable]:
    """Names that these cells bind, and that a later cell has given a value which would be lost."""
    cells = {run.cell for run in runs}
    return {
        name: variable
        for run in runs
        for name in run.binds
        if (variable := variables.get(name)) and variable.cell not in cells and variable.serial > run.serial
    }


def _hazards(
    runs: list[Run], reused: dict[str, Variable], edited: Collection[str], notebook: LiveNotebook
) -> Iterator[tuple[Run, str]]:
    """The cells that would destroy data if these ran in turn, and how."""
    binders = {name: variable.cell for name, variable in notebook.tracker.lineage.variables().items()}
    cells = {run.cell for run in runs}
    for run in runs:
        binders.update((name, each.cell) for name, each in reused.items() if each.serial < run.serial)
        for real in sorted(run.overwrites):
            name, made = notebook.name_of(real), notebook.tracker.products.get(real)
            if real in edited:
                yield run, f"it would overwrite the change to {name} (%since accept allows that)"
            elif os.path.isfile(real) and (made is None or made.run.cell not in cells):
                whose = f"what {made.run.label} wrote to {name}" if made else name
                yield run, f"it would overwrite or delete {whose}. Run it yourself if you mean to."
        if run.written:
            moved = [name for name, cell in run.inputs.items() if binders.get(name) not in (cell, run.cell)]
            if moved or run.folder != working_folder():
                what = min(moved, default="the working directory")
                yield run, f"it writes files, and {what} is not what it was. Run it yourself if you mean to."
        binders.update(dict.fromkeys(run.binds, run.cell))


def _in_order(runs: list[Run]) -> list[Run]:
    """As they last ran, but each after the cells whose results it used."""
    waiting = sorted(runs, key=lambda run: run.serial)
    ordered = []
    while waiting:
        cells = {run.cell for run in waiting}
        ready = next((run for run in waiting if cells.isdisjoint(run.follows - {run.cell})), waiting[0])
        waiting.remove(ready)
        ordered.append(ready)
    return ordered
