"""The timeline, drawn with positioned boxes. Each kind of mark has its own labelled lane and shape."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from since._block import duration_text
from since._time import Span, merge_spans
from since_jupyter._view import words
from since_jupyter._view.scene import Scene
from since_jupyter._view.words import BLUE, BLUE_WASH, GREEN, GREY, LINE, ORANGE, QUIET, Html, Moment, div

# Pixels.
_TOP = 20
_LANE = 22
_LABELS = 34
_GUTTER = 84

_SLOTS_PER_PERCENT = 2  # Marks that would cover each other become one.
_MOST_IN_TOOLTIP = 6
_SMALL = "font-size:11px;line-height:14px;white-space:nowrap"

_SQUARE = "width:6px;height:6px;border:2px solid"
_SHAPES = {
    "user": f"{_SQUARE} {BLUE};border-radius:5px;background-color:{BLUE}",
    "assistant": f"{_SQUARE} {GREEN};border-radius:5px",
    "file read": f"{_SQUARE} {GREY}",
    "file written": f"{_SQUARE} {GREY};background-color:{GREY}",
    "file changed": (
        "width:0;height:0;border-left:5px solid transparent;border-right:5px solid transparent;"
        f"border-bottom:10px solid {ORANGE}"
    ),
}
_FILE_LANES = {"written": "file written", "changed": "file changed"}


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


class _Mark(NamedTuple):
    lane: str
    at: int
    text: str


def draw(scene: Scene, moment: Moment) -> Html:
    """Empty where there is nothing to draw."""
    conversation = scene.conversation
    marks = list(_marks(scene))
    if not marks and not conversation.sittings:
        return Html()
    axis = lay_out(
        conversation.sittings,
        [scene.now, *(mark.at for mark in marks)],
        conversation.sitting_gap,
        older=conversation.totals.sittings > len(conversation.sittings),
    )
    slots: dict[tuple[str, int], list[_Mark]] = defaultdict(list)
    for mark in marks:
        if (x := axis.place(mark.at)) is not None:
            slots[mark.lane, round(x * _SLOTS_PER_PERCENT)].append(mark)
    used = {mark.lane for mark in marks}
    tops = {lane: _TOP + _LANE * n for n, lane in enumerate(lane for lane in _SHAPES if lane in used)}
    height = _LANE * max(len(tops), 1)
    plot = div(
        f"position:relative;margin-left:{_GUTTER}px;height:{_TOP + height + _LABELS}px",
        *_rules(axis, tops),
        *_sittings(scene, axis, moment, height),
        *_folds(scene, axis, height),
        *_dates(axis, moment, height),
        *_now(axis, moment, height),
        *(_dot(together, slot, tops[lane], moment) for (lane, slot), together in slots.items()),
    )
    names = (div(f"position:absolute;left:0;top:{y + 4}px;{_SMALL};{QUIET}", n) for n, y in tops.items())
    # Where it is too narrow for its labels, it scrolls.
    whole = div("position:relative;min-width:640px;overflow:hidden", *names, plot)
    return div("overflow-x:auto;margin:10px 0 6px 0", whole, css_class="since-timeline")


def _marks(scene: Scene) -> Iterator[_Mark]:
    for message in scene.conversation.messages:
        yield _Mark(message.role, words.micros(message.at), f"{message.role}: {words.preview(message)}")
    if scene.report is not None:
        for mark in scene.report.marks:
            text = f"{words.short_path(mark.path, scene.report.folder)} {mark.what}"
            yield _Mark(_FILE_LANES.get(mark.what, "file read"), words.micros(mark.at), words.inert(text))


def _at(left: float, top: int) -> str:
    return f"position:absolute;left:{left:.2f}%;top:{top}px"


def _centred(x: float, top: int, style: str, *lines: str) -> Html:
    box = f"{_at(x, top)};width:100px;margin-left:-50px;text-align:center;{_SMALL};{style}"
    return div(box, *(div("", line) for line in lines))


def _rules(axis: Axis, tops: dict[str, int]) -> Iterator[Html]:
    for stretch in axis.stretches:
        for top in tops.values():
            yield div(f"{_at(stretch.left, top + 10)};width:{stretch.width:.2f}%;border-top:1px solid {LINE}")


def _sittings(scene: Scene, axis: Axis, moment: Moment, height: int) -> Iterator[Html]:
    for sitting in scene.conversation.sittings:
        left, right = axis.place(sitting.start), axis.place(sitting.end)
        if left is not None and right is not None:
            length = duration_text(sitting.end - sitting.start)
            count = words.many(sitting.messages, "message")
            yield div(
                f"{_at(left, _TOP)};width:{right - left:.2f}%;height:{height}px;box-sizing:content-box;"
                f"padding:0 9px;margin-left:-9px;border-radius:5px;background-color:{BLUE_WASH}",
                title=f"Sitting from {moment.when(sitting.start)}: {length}, {count}",
                css_class="since-sitting",
            )
            if (width := right - left) > 10:
                yield _centred((left + right) / 2, 2, QUIET, f"{length}, {count}" if width > 22 else length)


def _folds(scene: Scene, axis: Axis, height: int) -> Iterator[Html]:
    edge = f"1px dashed {GREY}"
    for before, after in pairwise(axis.stretches):
        gap = f"{duration_text(after.start - before.end)} gap"
        middle = after.left - FOLD / 2
        yield div(
            f"{_at(middle, _TOP)};width:8px;margin-left:-5px;height:{height}px;"
            f"border-left:{edge};border-right:{edge}",
            title=gap,
        )
        yield _centred(middle, 2, "font-weight:bold", gap.removesuffix(" gap"))
        yield _centred(middle, _TOP + height + 3, QUIET, "gap")
    if axis.cut:
        conversation = scene.conversation
        shown = sum(sitting.start >= axis.stretches[0].start for sitting in conversation.sittings)
        hidden = conversation.totals.sittings - shown
        lines = (f"{hidden:,} earlier", "sitting" if hidden == 1 else "sittings")
        yield div(f"{_at(0, _TOP)};width:{EARLIER - 1}%;height:{height}px;border-right:{edge}")
        yield _centred(EARLIER / 2 - 1, _TOP + height // 2 - 14, QUIET, *(lines if hidden else ["earlier"]))


def _dates(axis: Axis, moment: Moment, height: int) -> Iterator[Html]:
    """The start of each stretch, and its end where there is room. "Now" has its own label."""
    now = axis.place(moment.now) or 0.0
    for stretch in axis.stretches:
        ends = [stretch.start, stretch.end] if stretch.width > 16 and axis.scale else [stretch.start]
        for at in ends:
            x = axis.place(at) or 0.0
            if abs(x - now) > 7:
                day = [moment.day(at)] if at == stretch.start else []
                yield _centred(x, _TOP + height + 3, QUIET, moment.clock(at), *day)


def _now(axis: Axis, moment: Moment, height: int) -> Iterator[Html]:
    x = axis.place(moment.now) or 0.0
    yield div(f"{_at(x, _TOP - 3)};height:{height + 3}px;border-left:1px solid")
    yield _centred(x, 2, "font-weight:bold", "now")
    yield _centred(x, _TOP + height + 3, "", moment.clock(moment.now), moment.day(moment.now))


def _dot(together: list[_Mark], slot: int, top: int, moment: Moment) -> Html:
    lines = [f"{moment.when(mark.at)}  {mark.text}" for mark in together[-_MOST_IN_TOOLTIP:]]
    if len(together) > len(lines):
        lines.insert(0, f"{len(together) - len(lines)} more, then:")
    shape = _SHAPES[together[0].lane]
    style = f"{_at(slot / _SLOTS_PER_PERCENT, top + 6)};margin-left:-5px;box-sizing:content-box;{shape}"
    return div(style, title="\n".join(lines), css_class="since-mark")
