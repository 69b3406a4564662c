"""Where an instant falls on the timeline: activity to one scale, with long gaps folded."""

from collections.abc import Sequence
from typing import NamedTuple

from since._time import Span, merge_spans

# Widths, in percent of the axis.
FOLD = 3.0
EARLIER = 10.0
_MARGIN = 3.5  # On each side of a stretch, so that a short one has room for its label.

MOST_STRETCHES = 6


class Stretch(NamedTuple):
    """A time with no long gap in it, and the part of the axis that it has."""

    start: int
    end: int
    left: float
    width: float


class Axis(NamedTuple):
    stretches: list[Stretch]
    scale: float  # Percent per microsecond, the same in every stretch.
    cut: bool  # Something happened before the first stretch.

    def place(self, at: int) -> float | None:
        """None for an instant that is not on the axis."""
        for stretch in self.stretches:
            if stretch.start <= at <= stretch.end:
                middle = (stretch.start + stretch.end) / 2
                return stretch.left + stretch.width / 2 + (at - middle) * self.scale
        return None


def lay_out(sittings: Sequence[Span], instants: Sequence[int], long_gap: int, *, older: bool) -> Axis:
    """`instants` has at least "now". `older` says that there are sittings before the given ones."""
    if older and sittings:
        # Else a gap would be drawn where there were sittings.
        instants = [max(at, sittings[0].start) for at in instants]
    busy = list(merge_spans(sorted([*sittings, *(Span(at, at, 0) for at in instants)]), long_gap))
    shown = busy[-MOST_STRETCHES:]
    cut = older or len(shown) < len(busy)
    left = EARLIER if cut else 0.0
    room = 100 - left - FOLD * (len(shown) - 1) - 2 * _MARGIN * len(shown)
    elapsed = sum(span.end - span.start for span in shown)
    scale = room / elapsed if elapsed else 0.0
    stretches = []
    for span in shown:
        width = 2 * _MARGIN + ((span.end - span.start) * scale if elapsed else room / len(shown))
        stretches.append(Stretch(span.start, span.end, left, width))
        left += width + FOLD
    return Axis(stretches, scale, cut)
