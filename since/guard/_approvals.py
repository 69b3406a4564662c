"""Asking before a change, and holding the answer to the files as they stood."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from since._files import fingerprints
from since._staleness import Signature
from since._text import decode
from since.guard import _diffing, _rules
from since.guard._plans import Change
from since.guard._reporting import log
from since.guard._results import Action, Refusal
from since.guard._scope import Target
from since.guard._steps import Failed, Steps
from since.guard._text import lines_of


@dataclass(frozen=True, slots=True)
class ApprovalRequest:
    """A change that waits for a yes.

    Attributes:
        tool: The tool's name.
        paths: The files, as absolute paths.
        diff: A unified diff that is safe to print, without sensitive files' content.
            Empty for `FileTools.writing`, whose change is not known beforehand.
    """

    tool: str
    paths: tuple[Path, ...]
    diff: str = ""


Approver = Callable[[ApprovalRequest], bool | Awaitable[bool]]


class Binding:
    """The files' metadata at one moment. It reads no content."""

    def __init__(self, targets: Iterable[Target]) -> None:
        self._marks = {target: _mark(target) for target in targets}

    def require_unmoved(self) -> None:
        for target, mark in self._marks.items():
            if _mark(target) != mark:
                raise outdated(target)


def outdated(target: Target) -> Refusal:
    reason = "was changed or touched while the change waited for approval"
    return _rules.blocked(target, Action.APPROVAL_STALE, reason, "Read it again, then retry.")


def ask(approve: Approver, tool: str, targets: Sequence[Target], changes: Sequence[Change]) -> Steps[None]:
    paths = tuple(dict.fromkeys(Path(target.path) for target in targets))
    answer = yield partial(approve, ApprovalRequest(tool, paths, "".join(map(_diff, changes))))
    if isinstance(answer, Failed):
        log.error("approve raised", exc_info=answer.error)
        text = "Asking for approval failed. Nothing was written. Tell the user."
        raise targets[0].refusal(Action.PHASE_ERROR, text)
    if answer is not True:  # The "no" that someone typed is truthy too.
        text = "The change was not approved. Nothing was written. Ask the user how to go on."
        raise targets[0].refusal(Action.CANCELLED, text)


def _mark(target: Target) -> tuple[str, Signature | None]:
    return fingerprints.leads_to(target.path), fingerprints.signature(target.path)


def _diff(change: Change) -> str:
    target = change.before.target
    if target.sensitive:
        return f"--- {target.name}\n+++ {target.name}\n[A sensitive file: its content is not shown.]\n"
    after = decode(change.data)
    old, new = lines_of(change.before.decoded().text), lines_of(after.text if after else "")
    lines = (line.removesuffix("\n") for line in _diffing.unified(old, new, target.name))
    return "".join(_printable(line) + "\n" for line in lines)


def _printable(line: str) -> str:
    return "".join(c if c == "\t" or c.isprintable() else ascii(c)[1:-1] for c in line)
