"""What a call to a file tool comes to."""

from dataclasses import dataclass
from enum import StrEnum

from since._errors import SinceError


class Action(StrEnum):
    """An outcome of a call."""

    APPLIED = "applied"
    TRUNCATED = "truncated"
    REDACTED = "redacted"
    CANCELLED = "cancelled"
    STALE_CLEAN_MERGE = "stale_clean_merge"
    RESOLVER_INVOKED = "resolver_invoked"
    STALE_REFUSED = "stale_refused"
    APPROVAL_STALE = "approval_stale"
    NOT_OBSERVED = "not_observed"
    NO_MATCH = "no_match"
    PATH_REJECTED = "path_rejected"
    STALE_SMART_APPLY_FAILED = "stale_smart_apply_failed"
    RESOLVER_FAILED = "resolver_failed"
    BACKUP_FAILED = "backup_failed"
    HISTORY_FAILED = "history_failed"
    PHASE_ERROR = "phase_error"


@dataclass(frozen=True, slots=True)
class ToolResult:
    """A tool's answer.

    Attributes:
        ok: The tool did what was asked.
        action: The outcome, such as `"applied"` or `"stale_refused"`.
        text: For the model, with any notice of changed files at its end.
    """

    ok: bool
    action: str
    text: str

    def __str__(self) -> str:
        return self.text


class WriteRefused(SinceError):
    """`FileTools.writing` did not let a change begin. The message is for the model.

    Attributes:
        action: Why, as in `ToolResult.action`.
    """

    def __init__(self, text: str, action: str = Action.PHASE_ERROR.value) -> None:
        super().__init__(text)
        self.action = action


class StaleWrite(WriteRefused):
    """The model has not seen the file as it stands now."""


class Refusal(Exception):
    """Ends a call early, and becomes its result. `label` is the file's name in telemetry."""

    def __init__(self, action: Action, text: str, label: str | None = None) -> None:
        super().__init__(text)
        self.action, self.text, self.label = action, text, label

    def as_error(self) -> WriteRefused:
        stale = self.action in (Action.STALE_REFUSED, Action.APPROVAL_STALE, Action.NOT_OBSERVED)
        return (StaleWrite if stale else WriteRefused)(self.text, self.action.value)


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
