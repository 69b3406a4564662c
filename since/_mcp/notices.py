"""The lists that end every reply: stale sources, then stale files."""

from collections.abc import Sequence

from since import _block
from since._files import ledger
from since._files.reader import MODEL
from since._mcp.workspace import Workspace
from since._staleness import Drift


def brief(workspace: Workspace) -> str:
    """Names as many files as a block does; empty where nothing is stale."""
    stale = ledger.scan(workspace.handle, MODEL)
    lines, named = ledger.describe(stale, workspace.now(), workspace.root)
    hint = ["check_staleness lists all the changed files."] if len(named) < len(stale) else []
    return "\n".join([*_sources(workspace), *hint, *lines])


def page(workspace: Workspace, shown: Sequence[Drift], total: int, number: int, pages: int) -> str:
    """Names every file on one page of the whole list."""
    lines = _sources(workspace)
    if pages > 1:
        lines.append(f"Page {number} of {pages}, of {total} changed files.")
    if number < pages:
        lines[-1] += f" Ask for page={number + 1} next, or for page 1 again once you have stamped any."
    if shown:
        now = workspace.now()
        lines += [_block.FILES_LABEL, *(f"- {_block.drift_text(d, now, workspace.root)}" for d in shown)]
    return "\n".join(lines)


def _sources(workspace: Workspace) -> list[str]:
    stale = workspace.session.sources.stale()
    now = workspace.now()
    items = [_block.source_text(source, now) for source in stale[-_block.MOST_NAMED :]]
    return _block.listing(_block.SOURCES_LABEL, items, len(stale))
