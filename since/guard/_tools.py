"""`FileTools`, the public face of the guard."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from since._errors import StoreError, UsageError
from since._files.fingerprints import AnyPath
from since._session import Session, reader_of
from since._time import count
from since.guard import _changing, _definitions, _plans, _steps, telemetry
from since.guard._approvals import Approver
from since.guard._copies import Backup, Copies
from since.guard._engine import Engine, Resolver, refusing
from since.guard._reporting import Report
from since.guard._results import Refusal, ToolResult
from since.guard._scope import SENSITIVE, Scope
from since.guard._steps import Steps
from since.guard._viewing import Batch, Viewer
from since.guard._watching import Watch
from since.guard._writing import Writing


class FileTools:
    """File tools for one agent, which never overwrite a change that it has not seen.

    A refusal is a result, not an exception. Calls may run in parallel.

    Args:
        session: The agent's session. A sub-agent needs one of its own.
        root: Relative paths start here, and no path may lead outside.
        approve: Asked before each change, sync or async. Only `True` lets it go ahead.
        merge: Keep viewed versions in the store, and merge a stale `write` three ways.
        resolver: Given a merge's `Conflict`, returns the file's text or None. Sync or async.
        backups: Keep replaced versions in the store, for `history` and `restore`.
        sensitive: Patterns for the files that are never shown or copied. Replaces `SENSITIVE`.
        max_lines: The most lines in one view.
        max_bytes: The most bytes of numbered lines in one view.
        ring_capacity: How many events the store keeps.
    """

    def __init__(
        self,
        session: Session,
        root: AnyPath = ".",
        approve: Approver | None = None,
        merge: bool = False,
        resolver: Resolver | None = None,
        backups: bool = False,
        *,
        sensitive: Iterable[str] = SENSITIVE,
        max_lines: int = 2000,
        max_bytes: int = 50_000,
        ring_capacity: int = telemetry.RING_CAPACITY,
    ) -> None:
        if not isinstance(session, Session):
            raise UsageError(f"FileTools needs a Session, not {session!r}. Get one from store.session(id).")
        for name, callback in (("approve", approve), ("resolver", resolver)):
            if callback is not None and not callable(callback):
                raise UsageError(f"{name} must be a function or None, not {callback!r}.")
        for name, flag in (("merge", merge), ("backups", backups)):
            if not isinstance(flag, bool):
                raise UsageError(f"{name} must be True or False, not {flag!r}.")
        if resolver is not None and not merge:
            raise UsageError("A resolver is only asked about merge conflicts. Pass merge=True with it.")
        if count(max_lines, "max_lines") < 1 or count(max_bytes, "max_bytes") < 100:
            raise UsageError("A view needs room: max_lines must be at least 1, and max_bytes at least 100.")
        handle = session._handle
        self._session = session
        self._engine = Engine(
            handle,
            Scope(root, sensitive),
            approve,
            resolver,
            Copies.bases(handle, merge),
            Copies.backups(handle, backups),
            count(ring_capacity, "ring_capacity"),
        )
        self._viewer = Viewer(self._engine, max_lines, max_bytes)

    def view(self, path: AnyPath, offset: int = 0, limit: int | None = None) -> ToolResult:
        """Show up to `limit` numbered lines, after skipping `offset`. Pages of one version add up."""
        return self.call("view", {"path": path, "offset": offset, "limit": limit})

    def write(self, path: AnyPath, text: str) -> ToolResult:
        """Create a file, or replace one whose current version the model knows in full."""
        return self.call("write", {"path": path, "text": text})

    def edit(self, path: AnyPath, old: str, new: str) -> ToolResult:
        """Replace the one occurrence of `old` in a file that the model has viewed."""
        return self.call("edit", {"path": path, "old": old, "new": new})

    def multiedit(self, edits: Iterable[tuple[AnyPath, str, str]]) -> ToolResult:
        """Make `(path, old, new)` edits in order. On any error no file is changed."""
        return self.call("multiedit", {"edits": list(edits) if isinstance(edits, Iterable) else edits})

    def definitions(self, provider: str) -> list[Any]:
        """The `tools=` of a request, for `"openai"`, `"openai-responses"` or `"anthropic"`."""
        return _definitions.definitions(provider)

    def call(self, name: str, arguments: str | Mapping[str, Any]) -> ToolResult:
        """Run a model's tool call. `arguments` is its JSON text or a mapping."""
        return _steps.run(self._call(name, arguments))

    async def acall(self, name: str, arguments: str | Mapping[str, Any]) -> ToolResult:
        """`call` without blocking the event loop. An async `approve` or `resolver` needs it."""
        undo = partial(self._retract_view, arguments) if name == "view" else None
        return await _steps.arun(self._call(name, arguments), undo)

    def batch(self) -> Batch:
        """Put around the calls of one reply. Its views count only at the end, when the model gets them."""
        return Batch(self._viewer)

    def watch(self, name: str, reobserve: bool = False) -> Watch:
        """Notices around a tool of your own: `with`, `async with`, or a decorator.

        Args:
            name: What the model calls the tool.
            reobserve: Take the changes made while it runs as the model's own.
        """
        return Watch(self._engine, _named(name), reobserve)

    def writing(self, *paths: AnyPath, name: str = "writing", partial: bool = False) -> Writing:
        """Guard a change that your own tool makes, in `with` or `async with`.

        Args:
            paths: Every file that it changes, creates or deletes.
            name: The tool's name in approvals, notices and events.
            partial: It changes only a part, so any view of the current version is enough.

        Raises:
            StaleWrite: The model has not seen a file as it stands.
            WriteRefused: Any other refusal. It is the base of `StaleWrite`.
        """
        if not paths:
            raise UsageError("writing needs the paths of the files that will change.")
        return Writing(self._engine, paths, _named(name), partial)

    def history(self, path: AnyPath) -> list[Backup]:
        """A file's backups, newest first."""
        try:
            return self._engine.backups.listing(self._engine.scope.target(path))
        except Refusal as refusal:
            raise UsageError(refusal.text) from None

    def restore(self, path: AnyPath, backup: Backup | int | None = None) -> ToolResult:
        """Put a backup back, by default the newest, after backing up what it replaces.

        This is for your program, not the model: no approval is asked, and the model is told of a change.
        """
        if not self._engine.backups.enabled:
            raise UsageError("restore needs backups. Pass backups=True to FileTools.")
        number = backup.id if isinstance(backup, Backup) else backup
        number = None if number is None else count(number, "backup")
        report = self._engine.report("restore")
        report.emit(None)
        try:
            with refusing(report):
                return _changing.restore(self._engine, report, self._engine.scope.target(path), number)
        except Refusal as refusal:
            return ToolResult(False, refusal.action.value, refusal.text)
        finally:
            report.save()

    def events(self, limit: int | None = None) -> list[telemetry.Event]:
        """The session's latest events, oldest first."""
        return telemetry.recent(self._session, limit)

    def histogram(self) -> dict[str, int]:
        """How often each action occurs among `events()`."""
        return telemetry.histogram(self.events())

    def status(self) -> str:
        """`idle`, `last: ACTION` or `warn: ACTION`."""
        return telemetry.status(self.events())

    def _call(self, name: str, arguments: object) -> Steps[ToolResult]:
        return self._engine.call(_definitions.tool_name(name), partial(self._dispatch, name, arguments))

    def _retract_view(self, arguments: object) -> None:
        """The model never got this view, so it must not lift a block."""
        with suppress(Refusal, StoreError):
            target = self._engine.scope.target(_definitions.checked("view", arguments)["path"])
            self._viewer.drop_held_back(target)
            reader_of(self._session).invalidate(target.real)

    def _dispatch(self, name: str, arguments: object, report: Report) -> Steps[ToolResult]:
        engine, given = self._engine, _definitions.checked(name, arguments)
        locate = engine.scope.target
        if name == "view":
            return self._viewer.view(
                report, locate(given["path"]), given.get("offset", 0), given.get("limit")
            )
        planner: _changing.Planner
        if name == "write":
            targets = [locate(given["path"])]
            planner = partial(_plans.write, target=targets[0], text=given["text"], bases=engine.bases)
        else:
            edits = [_plans.Edit(locate(e["path"]), e["old"], e["new"]) for e in given.get("edits", [given])]
            targets, planner = [edit.target for edit in edits], partial(_plans.edits, wanted=edits)
        return (yield from _changing.change(engine, report, targets, planner))


def _named(name: object) -> str:
    if not isinstance(name, str) or not name:
        raise UsageError(
            f"A tool's name must be a non-empty string, not {name!r}. Pass one, such as 'shell'."
        )
    return name
