"""Working out what a write or an edit would put on disk. Nothing here writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from since._files import fingerprints
from since._staleness import DriftKind
from since._text import decode
from since.guard import _disk, _rules, _text
from since.guard._copies import Copies
from since.guard._disk import Snapshot
from since.guard._knowledge import Known, Standing
from since.guard._merging import Conflict, merged
from since.guard._results import Action
from since.guard._scope import Target

_UNSEEN = "View it before you write the whole file again."


class Edit(NamedTuple):
    target: Target
    old: str
    new: str


class Change(NamedTuple):
    """A file's new content, and what the model is told once it is there."""

    before: Snapshot
    data: bytes
    text: str
    whole: bool = False  # The model supplied all of it.
    action: Action = Action.APPLIED


class Unresolved(NamedTuple):
    before: Snapshot
    conflict: Conflict


def write(known: Known, target: Target, text: str, bases: Copies) -> list[Change] | Unresolved:
    before = _disk.snapshot(target)
    current = before.decoded()
    if current.mark:
        text = text.removeprefix("\ufeff")
    base = _base(known.standing(target, before.disk), target, bases)
    if base is None:
        _rules.require_current(known, target, before.disk)
        done = f"{'Created' if before.data is None else 'Wrote'} {target.name}."
        return [Change(before, _rewritten(before, text), done, whole=True)]
    result = merged(base, text, current.text)
    if result is None:
        return Unresolved(before, Conflict(Path(target.path), *map(_text.plain, (base, text, current.text))))
    done = f"{target.name} had changed after you read it. Your version was merged with those changes."
    return [Change(before, _rewritten(before, result), f"{done} {_UNSEEN}", action=Action.STALE_CLEAN_MERGE)]


def resolved(before: Snapshot, text: str) -> Change:
    done = f"{before.target.name} had changed in conflict with your version. A resolver merged the two."
    return Change(before, _rewritten(before, text), f"{done} {_UNSEEN}")


def edits(known: Known, wanted: Sequence[Edit]) -> list[Change]:
    """Edits of one file apply in order, each to the result of the one before."""
    by_file: dict[str, list[tuple[str, Edit]]] = {}
    for number, edit in enumerate(wanted, 1):
        place = f"Edit {number} of {len(wanted)}: " if len(wanted) > 1 else ""
        by_file.setdefault(edit.target.real, []).append((place, edit))
    return [_edited(known, group) for group in by_file.values()]


def _edited(known: Known, group: Sequence[tuple[str, Edit]]) -> Change:
    before = _disk.snapshot(max((edit.target for _, edit in group), key=lambda each: each.sensitive))
    text, stale = before.decoded().text, False
    for place, (target, old, new) in group:
        stale = _rules.require_viewed(known, target, before.disk)
        found = _text.occurrences(text, old) if old or text else 1
        if found != 1:
            action = Action.STALE_SMART_APPLY_FAILED if stale else Action.NO_MATCH
            raise target.refusal(action, place + _mismatch(target.name, old, found, stale))
        text = _text.replaced(text, old, new)
    done = f"Edited {before.target.name}."
    if stale:
        done += f" It has also changed since you last read it, and those changes were kept. {_UNSEEN}"
    return Change(before, _encoded(before, text), done)


def _mismatch(name: str, old: str, found: int, stale: bool) -> str:
    problem = f"The old text occurs {found} times in {name}" if found else f"The old text is not in {name}"
    remedy = "Include more of the lines around it." if found else "Copy it exactly, without line numbers."
    if not old:
        problem, remedy = "The old text is empty", "Give the text to replace."
    elif stale:
        problem, remedy = f"{problem}, which changed after you last read it", "View it again."
    return f"{problem}. Nothing was written. {remedy}"


def _base(standing: Standing, target: Target, bases: Copies) -> str | None:
    """The text to merge from, where the model wrote from a version that it knew in full."""
    record, drift, relinked = standing
    if not bases.enabled or target.sensitive or relinked or drift is not DriftKind.CHANGED:
        return None
    if record is None or not record.complete or record.invalidated:
        return None
    data = bases.content(target)
    if data is None or fingerprints.content_version(data) != record.seen:
        return None
    decoded = decode(data)
    return None if decoded is None else decoded.text


def _rewritten(before: Snapshot, text: str) -> bytes:
    return _encoded(before, _text.with_ends_of(before.decoded().text, text))


def _encoded(before: Snapshot, text: str) -> bytes:
    _, encoding, mark = before.decoded()
    try:
        if "\0" not in text:
            return mark + text.encode(encoding)
        character = "\0"  # It would make the file binary, and so beyond these tools.
    except UnicodeEncodeError as error:
        character = text[error.start]
    raise before.target.refusal(
        Action.PHASE_ERROR,
        f"{before.target.name} is {encoding} text, which cannot hold U+{ord(character):04X}. "
        "Nothing was written. Leave that character out, or write it as an escape.",
    )
