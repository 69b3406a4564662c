"""A saved notebook against its records, with no kernel and no IPython."""

import os

from since import Store
from since_jupyter._report import Report
from since_jupyter._tracking import records, saved, survey
from since_jupyter._tracking.stamps import NONE, Disk

__all__ = ["Report", "check"]


def check(path: str, store: Store) -> Report:
    """Raises `FileError` for a missing or malformed notebook."""
    screen, disk = saved.read(path), Disk()
    real = str(screen.path)
    cells = survey.place(screen, [], records.load(store, real, disk).runs, screen)
    survey.check_order(cells)
    for cell in cells:
        cell.origins = cell.run.origins if cell.run else NONE
    found = survey.Survey(cells, {}, NONE, disk, os.path.dirname(real))
    found.look(in_order=True)
    statuses = list(found.statuses())
    return Report(
        found.rows(), found.tracked(), found.unseen(), [], True, found.folder, statuses, "saved", real
    )
