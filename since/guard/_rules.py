"""When a change is refused, and the words that tell the model what to do instead."""

from since._staleness import ABSENT, DriftKind, Fingerprint
from since.guard._knowledge import Known
from since.guard._results import Action, Refusal
from since.guard._scope import Target

_HAPPENED = {
    DriftKind.CHANGED: "changed after you last read it",
    DriftKind.DELETED: "was deleted after you last read it",
    DriftKind.CREATED: "was created after you found it missing",
    DriftKind.UNREADABLE: "can no longer be read",
    DriftKind.INVALIDATED: "was marked as out of date after you last read it",
}
_VIEW_ALL = "View all of it, then make your change to what is there now."


def blocked(target: Target, action: Action, reason: str, remedy: str = _VIEW_ALL) -> Refusal:
    if target.sensitive and reason != _HAPPENED[DriftKind.DELETED]:
        remedy = "It is a sensitive file that you cannot view, so ask the user to make the change."
    return target.refusal(action, f"WRITE BLOCKED: {target.name} {reason}. Nothing was written. {remedy}")


def stale(target: Target, drift: DriftKind) -> Refusal:
    if drift is DriftKind.DELETED:
        remedy = "If it should exist again, view it to confirm that it is gone, then write it."
        return blocked(target, Action.STALE_REFUSED, _HAPPENED[drift], remedy)
    return blocked(target, Action.STALE_REFUSED, _HAPPENED[drift])


def require_current(known: Known, target: Target, disk: Fingerprint, *, in_full: bool = True) -> None:
    """The model must have seen the file as it stands."""
    record, drift, _ = known.standing(target, disk)
    if drift is not None:
        raise stale(target, drift)
    if disk.version == ABSENT or not (known.tracking or target.sensitive):
        return
    if record is None:
        raise unread(target)
    if in_full and not record.complete:
        remedy = "View all of it first, in pages if need be, or use edit to change a part."
        raise blocked(target, Action.NOT_OBSERVED, "holds content that you have not seen", remedy)


def require_viewed(known: Known, target: Target, disk: Fingerprint) -> bool:
    """The model must have seen some version of the file. Says whether that version is stale."""
    record, drift, relinked = known.standing(target, disk)
    if target.sensitive:  # Whether a text matches would give the content away.
        require_current(known, target, disk)
    if drift is not None and (relinked or drift in (DriftKind.DELETED, DriftKind.CREATED)):
        raise stale(target, drift)
    if disk.version == ABSENT:
        raise target.refusal(Action.NO_MATCH, f"{target.name} does not exist. Use write to create it.")
    if record is None and known.tracking:
        raise unread(target)
    return drift is not None


def unread(target: Target) -> Refusal:
    remedy = "View it first. A view counts once you have received its result."
    return blocked(target, Action.NOT_OBSERVED, "exists, and you have not read it", remedy)
