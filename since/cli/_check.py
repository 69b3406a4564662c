"""`since check`: whether notebooks' saved outputs still match the files that they came from."""

from typing import TYPE_CHECKING

import click

from since import SinceError
from since.cli import _options, _output

if TYPE_CHECKING:
    from since_jupyter._check import Report

_NOT_CHECKED = 3


@click.command(epilog=_options.examples("since check analysis.ipynb", "since check *.ipynb --json"))
@click.argument("notebooks", nargs=-1, required=True, type=click.Path(), metavar="NOTEBOOK...")
@_options.db
@_options.as_json
def check(notebooks: tuple[str, ...], db: str | None, as_json: bool) -> None:
    """Say which saved outputs of notebooks are stale.

    It starts no kernel. Exits with 0 if all are fresh, 1 if some are stale, and 3 if none is stale
    but some could not be checked.
    """
    from since_jupyter import _check

    reports, failed = {}, False
    with _options.existing_store(db, unused_is_empty=True) as store:
        for path in notebooks:
            try:
                reports[path] = _check.check(path, store)
            except SinceError as error:
                _output.report(error)
                failed = True
    if as_json:
        _output.document([_document(report) for report in reports.values()])
    else:
        for path, report in reports.items():
            click.echo("\n".join(map(_output.field, _lines(path, report))))
    states = set(map(_state, reports.values()))
    if failed or states - {"fresh"}:
        raise SystemExit(_output.FAILED if failed else _output.STALE if "stale" in states else _NOT_CHECKED)


def _state(report: "Report") -> str:
    states = {cell.state for cell in report.cells}
    return next((state for state in ("stale", "not checked") if state in states), "fresh")


def _lines(path: str, report: "Report") -> list[str]:
    states = [cell.state for cell in report.cells]
    counts = [
        f"{states.count(state)} {state}" for state in ("stale", "not checked", "fresh") if state in states
    ]
    return [
        f"{path}: {', '.join(counts) or 'no saved outputs'}",
        *(f"  {c.label} ({c.title}): {c.state}: {c.reason}" for c in report.cells if c.state != "fresh"),
    ]


def _document(report: "Report") -> dict[str, object]:
    cell_fields = ("id", "count", "title", "state", "reason", "files")
    return {
        "path": report.path,
        "state": _state(report),
        "cells": [{name: getattr(cell, name) for name in cell_fields} for cell in report.cells],
        "files": [{"path": row.path, "kind": row.kind, "cells": row.cells} for row in report.stale],
    }
