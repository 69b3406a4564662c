"""`%since`, its subcommands and its settings."""

import os
import shlex
from collections.abc import Callable
from pprint import pprint
from typing import Any, ClassVar

from IPython.core.error import UsageError as MagicError
from IPython.core.magic import Magics, line_magic, magics_class
from traitlets import Any as AnyTrait
from traitlets import Bool, List, TraitError, Unicode, observe, validate

from since import SinceError, Store, UsageError
from since._block import counted, escape
from since_jupyter import _rerun, _view
from since_jupyter._notebook import LiveNotebook
from since_jupyter._report import StaleFile
from since_jupyter._tracking.values import matches

_EXTENSION_NAMES = ("since", "since_jupyter")
_COMPLETED = "%?since"
_HELP = """\
%since                    Show the timeline and the files that drifted.
%since stale              Print the drifted files. Its value is the list of rows.
%since block              Print the block that the model would get next.
%since track PATH|GLOB    Count files as read by this cell.
%since accept PATH        Take a file as it now stands.
%since rerun [--yes]      Show what would be reloaded and run again; with --yes, do it.
%since session [ID]       Choose the conversation to show, or list them.
%since off                Pause tracking, nudges, and telling the model.
%since on                 Resume.
%config Since             List the settings: ignore, store and audit_hook."""


class _Rows(list[StaleFile]):
    """Shows nothing under the cell that has just printed it."""

    shell: Any
    printed_in: int

    def _ipython_display_(self) -> None:
        if self.shell.execution_count != self.printed_in:
            pprint(list(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


@magics_class
class Since(Magics):
    ignore = List(Unicode(), help="Glob patterns of files and folders to leave untracked.").tag(config=True)
    store = AnyTrait(None, help="The store whose conversations %since offers: a path, a URL or a Store.").tag(
        config=True
    )
    audit_hook = Bool(
        True, help="False sees only the files that cells name, and adds no audit hook to the process."
    ).tag(config=True)

    _TAKES: ClassVar[dict[str, str]] = {
        "stale": "",
        "block": "",
        "track": "PATH|GLOB",
        "accept": "PATH",
        "rerun": "[--yes]",
        "session": "[ID]",
        "off": "",
        "on": "",
        "help": "",
    }

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self.notebook = LiveNotebook(shell)
        self.rerunning = False
        super().__init__(shell)

    @validate("store")
    def _open_store(self, proposal: Any) -> Any:
        target = proposal.value
        try:
            self.notebook.conversations.store = (
                target if target is None or isinstance(target, Store) else Store(target)
            )
        except SinceError as error:
            raise TraitError(str(error)) from None
        return target

    @observe("ignore", "audit_hook")
    def _apply(self, change: Any) -> None:
        self.notebook.tracker.places.patterns = self.ignore
        self.notebook.hooks.audited = self.audit_hook

    @line_magic
    def since(self, line: str) -> object:
        name, _, rest = line.strip().partition(" ")
        name, rest = "help" if name in ("-h", "--help") else name, rest.strip()
        try:
            if not name or name.startswith("#"):
                _view.show(self._shell, self.notebook)
                return None
            if name not in self._TAKES:
                raise UsageError(f"%since has no '{escape(name)}'. Use one of: {', '.join(self._TAKES)}.")
            takes, words = self._TAKES[name], _words(rest)
            if words in (["-h"], ["--help"]):
                return print(
                    next(row for row in f"{_HELP}\n%since help".splitlines() if f"%since {name}" in row)
                )
            if (words and not takes) or (not words and takes[:1].isalpha()):
                raise UsageError(f"Write it as: %since {name} {takes}".strip())
            command: Callable[..., object] = getattr(self, f"_{name}")
            return command(*words)
        except SinceError as error:
            raise MagicError(str(error)) from None

    since.__doc__ = f"Show what changed under this notebook.\n\n{_HELP}"

    def complete(self, _: object, event: Any) -> list[str]:
        words = f"{event.text_until_cursor}_".split()[1:]
        if len(words) <= 1:
            return list(self._TAKES)
        if words[0] == "accept":
            return [os.path.relpath(row.path) for row in self.notebook.report().stale]
        if words[0] == "session":
            return self.notebook.conversation_ids()
        return ["--yes"] if words[0] == "rerun" else []

    def _help(self) -> None:
        print(_HELP)

    def _stale(self) -> list[StaleFile]:
        report = self.notebook.report()
        print(_view.report_text(report))
        rows = _Rows(report.stale)
        rows.shell, rows.printed_in = self._shell, self._shell.execution_count
        return rows

    def _block(self) -> None:
        print(self.notebook.next_block())

    def _track(self, *patterns: str) -> None:
        statement = self.notebook.hooks.statement
        if statement is None:
            raise UsageError("Files are tracked only in a cell, while tracking is on. Run `%since on`.")
        paths = []
        for pattern in _as_paths(patterns):
            found = [pattern] if os.path.lexists(os.path.expanduser(pattern)) else matches(pattern)
            if not found:
                raise UsageError(
                    f"Nothing matches '{escape(pattern)}' from {escape(os.getcwd())}. Check the path."
                )
            paths += found
        for path in paths:
            statement.accesses.declare(path)
        print(f"Tracking {counted(len(set(paths)), 'file')} for this cell.")

    def _accept(self, *paths: str) -> None:
        for path in _as_paths(paths):
            self.notebook.accept(path)
            print(f"Accepted {escape(path)}.")

    def _rerun(self, *words: str) -> None:
        if words not in ((), ("--yes",), ("-y",)):
            raise UsageError("Write it as: %since rerun [--yes]")
        if self.rerunning:
            return
        if not self.notebook.hooks.tracking:
            raise UsageError("Tracking is off. Run `%since on` first.")
        plan = _rerun.plan(self.notebook)
        print("\n".join(plan.lines(self.notebook)) or "Nothing to run again.")
        if not plan.modules and not plan.cells:
            return
        if not words:
            print("Run `%since rerun --yes` to do this.")
            return
        self.rerunning = True
        try:
            _rerun.carry_out(plan, self.notebook, self._shell)
        finally:
            self.rerunning = False
        left = len(self.notebook.report().stale)
        print(
            f"Done. {counted(left, 'file')} still stale: see %since." if left else "Done. Nothing is stale."
        )

    def _session(self, *words: str) -> None:
        if words:
            self.notebook.choose(" ".join(words))
            print(f"Showing session {escape(' '.join(words))}.")
            return
        current = self.notebook.conversation()
        names = self.notebook.conversation_ids()
        lines = [f"{'*' if current and current.id == name else ' '} {escape(name)}" for name in names]
        print("\n".join(lines) or "No sessions yet.")

    def _off(self) -> None:
        self.notebook.hooks.tracking = False
        print("Tracking is off. `%since on` resumes it.")

    def _on(self) -> None:
        if not self.notebook.hooks.tracking:
            self.notebook.tracker.adopt_earlier_imports()
            self.notebook.hooks.tracking = True
        print("Tracking is on.")


def _words(text: str) -> list[str]:
    """As a shell splits them, but a backslash is a path's own."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    try:
        words = list(lexer)
    except ValueError:  # An apostrophe in a name.
        words = text.split()
    return words[: words.index("#")] if "#" in words else words


def _as_paths(words: tuple[str, ...]) -> list[str]:
    """A name with spaces in it needs no quotes."""
    return [" ".join(words)] if os.path.lexists(" ".join(words)) else list(words)


def _is_rerunning(shell: Any) -> bool:
    """A cell that is run again may begin with `%reload_ext since`, which must not forget the rest."""
    return bool(getattr(shell.magics_manager.registry.get("Since"), "rerunning", False))


def install(shell: Any) -> None:
    if _is_rerunning(shell):
        return
    uninstall(shell)
    magics = Since(shell)
    shell.register_magics(magics)
    shell.set_hook("complete_command", magics.complete, re_key=_COMPLETED)
    magics.notebook.start()
    shell.extension_manager.loaded.update(_EXTENSION_NAMES)  # So that either name unloads it.


def uninstall(shell: Any) -> None:
    if _is_rerunning(shell) or (magics := shell.magics_manager.registry.pop("Since", None)) is None:
        return
    _view.close_all()
    magics.notebook.stop()
    shell.magics_manager.magics["line"].pop("since", None)
    shell.strdispatchers["complete_command"].regexs.pop(_COMPLETED, None)
    shell.configurables[:] = [each for each in shell.configurables if each is not magics]
    shell.extension_manager.loaded.difference_update(_EXTENSION_NAMES)
