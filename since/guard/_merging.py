"""Comparing texts by lines, and merging them three ways.

The comparison is Myers's, with bounded effort. `difflib` finds no shortest script, which misplaces
merged lines, and takes minutes where lines repeat.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

_MOST_STEPS = 1_000_000
_CONTEXT = 3


class Hunk(NamedTuple):
    """Old lines from `start` up to `end`, and what takes their place."""

    start: int
    end: int
    lines: tuple[str, ...]


class _Run(NamedTuple):
    """Equal lines that end at these positions, and the run before them."""

    old_end: int
    new_end: int
    length: int
    earlier: "_Run | None"


def hunks(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    """Where the texts are too unlike to compare, all between their equal head and tail is one hunk."""
    shorter = min(len(old), len(new))
    head = next((i for i in range(shorter) if old[i] != new[i]), shorter)
    tail = next((i for i in range(shorter - head) if old[-1 - i] != new[-1 - i]), shorter - head)
    # A line that only one side has cannot match, and leaving it out makes most rewrites cheap.
    shared = set(old) & set(new)
    in_old = [i for i in range(head, len(old) - tail) if old[i] in shared]
    in_new = [i for i in range(head, len(new) - tail) if new[i] in shared]
    pairs = _matches([old[i] for i in in_old], [new[i] for i in in_new])
    found, start, first = [], head, head
    for end, last in [*((in_old[x], in_new[y]) for x, y in pairs), (len(old) - tail, len(new) - tail)]:
        if end > start or last > first:
            found.append(Hunk(start, end, tuple(new[first:last])))
        start, first = end + 1, last + 1
    return found


def unified(old: Sequence[str], new: Sequence[str], name: str) -> Iterator[str]:
    """The lines of a unified diff."""
    groups: list[list[Hunk]] = []
    for hunk in hunks(old, new):
        if not groups or hunk.start - groups[-1][-1].end > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(hunk)
    if groups:
        yield from (f"--- {name}", f"+++ {name}")
    shift = 0
    for group in groups:
        first, last = max(0, group[0].start - _CONTEXT), min(len(old), group[-1].end + _CONTEXT)
        growth = sum(len(lines) - (end - start) for start, end, lines in group)
        yield f"@@ -{_range(first, last - first)} +{_range(first + shift, last - first + growth)} @@"
        shift += growth
        for start, end, lines in [*group, Hunk(last, last, ())]:
            for sign, part in ((" ", old[first:start]), ("-", old[start:end]), ("+", lines)):
                yield from (sign + line for line in part)
            first = end


def _range(start: int, length: int) -> str:
    return str(start + 1) if length == 1 else f"{start + bool(length)},{length}"


def _matches(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The positions of a longest common subsequence, or none once the effort is spent."""
    furthest = {1: _Run(0, -1, 0, None)}  # By diagonal: the old position less the new.
    steps = changes = 0
    while old and new and steps < _MOST_STEPS:
        for diagonal in range(-changes, changes + 1, 2):
            left, right = furthest.get(diagonal - 1), furthest.get(diagonal + 1)
            if left is not None and (right is None or left.old_end >= right.old_end):
                earlier, start = left, left.old_end + 1
            else:
                earlier = furthest[diagonal + 1]
                start = earlier.old_end
            x, y = start, start - diagonal
            while x < len(old) and y < len(new) and old[x] == new[y]:
                x, y = x + 1, y + 1
            steps += 4 + x - start
            furthest[diagonal] = run = _Run(x, y, x - start, earlier)
            if x >= len(old) and y >= len(new):
                return _positions(run)
        changes += 1
    return []


def _positions(run: _Run | None) -> list[tuple[int, int]]:
    pairs = []
    while run is not None:
        pairs += [(run.old_end - back, run.new_end - back) for back in range(1, run.length + 1)]
        run = run.earlier
    return pairs[::-1]


def merged(base: Sequence[str], proposed: Sequence[str], current: Sequence[str]) -> str | None:
    """Both sides' changes, or None where they overlap or touch."""
    lines = list(base)
    ours, theirs = set(hunks(lines, proposed)), set(hunks(lines, current))
    # A change that both made is a side of its own: beside another, it may only look like the same.
    reached: dict[tuple[bool, bool], int] = {}
    for (start, end), hunk in sorted((_reach(lines, hunk), hunk) for hunk in ours | theirs):
        side = hunk in ours, hunk in theirs
        if any(start <= far for other, far in reached.items() if other != side):
            return None
        reached[side] = max(reached.get(side, 0), end)
    for hunk in sorted(ours | theirs, reverse=True):
        lines[hunk.start : hunk.end] = hunk.lines
    # A last line without an end must stay last, or it would fuse with the next.
    return "".join(lines) if all(line.endswith("\n") for line in lines[:-1]) else None


def _reach(base: Sequence[str], hunk: Hunk) -> tuple[int, int]:
    """All the lines that a change may mean: among lines that repeat, an insertion or deletion can slide."""
    start, end, added = hunk
    if added and start < end:
        return start, end
    block = added or base[start:end]
    up = down = 0
    while up < start and base[start - 1 - up] == block[(-1 - up) % len(block)]:
        up += 1
    while end + down < len(base) and base[end + down] == block[down % len(block)]:
        down += 1
    return start - up, end + down
