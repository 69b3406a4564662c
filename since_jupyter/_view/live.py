"""A view that keeps itself up to date.

It has two outputs. A widget does not outlive its kernel, and a front end prefers a dead widget to
HTML in the same output, so the snapshot is an output of its own.
"""

import threading
import time
from collections.abc import Callable
from typing import Any
from uuid import uuid4

import ipywidgets as widgets  # type: ignore[import-untyped]

from since._time import SECOND
from since_jupyter._report import Notebook
from since_jupyter._view import page, words
from since_jupyter._view.scene import Scene, failure, look
from since_jupyter._view.words import GREY

_PAUSE = 1.0  # Seconds between looks.
_REST_PER_WORK = 20  # A slow disk or server is asked less often.
_LONGEST_PAUSE = 30.0
_REDRAW_AGES = 15 * SECOND  # Not on every look: a redraw drops the selection and any open tooltip.
_NOTHING = {"text/plain": ""}


class LiveView:
    def __init__(self, shell: Any, notebook: Notebook, scene: Scene) -> None:
        self._shell = shell
        self._notebook = notebook
        self._scene = scene
        self._key = f"since-{uuid4().hex}"
        self._busy = False
        self._closed = threading.Event()
        self._looking = threading.Lock()  # So that an older look is never drawn over a newer one.
        self._drawing = threading.Lock()  # Apart, so that closing never waits for the disk.
        self.panel = Panel(self._key, refresh=self._refresh, accept=self._accept, choose=self._choose)
        self.panel.draw(scene)
        self._publish("widget", {**self.panel.root._repr_mimebundle_(), **_NOTHING})
        self._publish("snapshot", page.snapshot(scene, self._key))
        self._events = {"pre_run_cell": self._cell_started, "post_run_cell": self._cell_ended}
        for event, callback in self._events.items():
            shell.events.register(event, callback)
        threading.Thread(target=self._watch, name="since-view", daemon=True).start()

    def close(self) -> None:
        with self._drawing:
            self._closed.set()
            for event, callback in self._events.items():
                self._shell.events.unregister(event, callback)
            self._publish("widget", _NOTHING, update=True)
            self.panel.close()

    def update(self, *, force: bool = False) -> None:
        """Look, and draw if there is something new to see."""
        with self._looking:
            scene = look(self._notebook)
            with self._drawing:
                news = force or scene != self._scene
                if self._closed.is_set() or not (news or abs(scene.now - self._scene.now) >= _REDRAW_AGES):
                    return
                self._scene = scene
                self.panel.draw(scene)
                if news:  # Time passing must not mark the notebook as unsaved.
                    self._publish("snapshot", page.snapshot(scene, self._key), update=True)

    def _watch(self) -> None:
        pause = _PAUSE
        while not self._closed.wait(pause):
            if self._busy:
                continue
            started = time.monotonic()
            try:
                self.update()
            except Exception as error:  # A traceback from this thread would land in someone's cell.
                self.panel.tell(failure("update the view", error))
            pause = min(max(_PAUSE, _REST_PER_WORK * (time.monotonic() - started)), _LONGEST_PAUSE)

    def _cell_started(self, info: object) -> None:
        self._busy = True

    def _cell_ended(self, result: object) -> None:
        self._busy = False

    def _refresh(self) -> None:
        self._clicked("refresh", lambda: None)

    def _accept(self, path: str) -> None:
        self._clicked("accept the file", lambda: self._notebook.accept(path))

    def _choose(self, session_id: str) -> None:
        self._clicked("show the session", lambda: self._notebook.choose(session_id))

    def _clicked(self, what: str, act: Callable[[], None]) -> None:
        try:
            act()
        except Exception as error:  # Raised from a click, it would reach only the browser's log.
            self.panel.tell(failure(what, error))
        else:
            self.panel.tell(None)
        self.update(force=True)

    def _publish(self, output: str, bundle: dict[str, Any], *, update: bool = False) -> None:
        transient = {"display_id": f"{self._key}-{output}"}
        self._shell.display_pub.publish(data=bundle, metadata={}, transient=transient, update=update)


_STYLE = f"""
.since-live {{ {page.FRAME}; color: var(--jp-content-font-color1, inherit); }}
.since-live .widget-html {{ margin: 0; min-width: 0; }}
.since-live .widget-html-content {{ min-width: 0; }}
.since-live .since-bar {{ align-items: center; overflow: visible; }}
.since-live .since-file {{ {page.ROW_FRAME}; align-items: center; }}
.since-live .since-bar > .widget-html, .since-live .since-file > .widget-html {{ flex: 1 1 0; }}
.since-live .widget-dropdown {{ width: 240px; }}
.since-live .widget-dropdown .widget-label {{ width: auto; }}
.since-live .widget-dropdown select {{
  min-width: 0; border-radius: 4px; appearance: auto; background-image: none; padding-right: 0;
}}
.since-live .widget-button {{
  flex: none; width: 80px; margin-left: 8px; line-height: normal; border: 1px solid {GREY};
  border-radius: 4px; background-color: var(--jp-layout-color1);
}}
"""
_LONGEST_LABEL = 24


class Panel:
    """Draws scenes, and passes clicks on. `root` is the widget to display."""

    def __init__(
        self,
        key: str,
        *,
        refresh: Callable[[], None],
        accept: Callable[[str], None],
        choose: Callable[[str], None],
    ) -> None:
        self._accept = accept
        self._choose = choose
        self._shown: str | None = None
        self._rows: dict[str, Any] = {}
        self._title, self._notice, self._above, self._below = (widgets.HTML() for _ in range(4))
        self._files = widgets.VBox()
        self._picker = widgets.Dropdown(description="Session")
        self._picker.observe(self._picked, "value")
        button = widgets.Button(description="Refresh", tooltip="Look at the files and the conversation now")
        button.on_click(lambda _: refresh())
        bar = widgets.HBox([self._title, self._picker, button]).add_class("since-bar")
        # This rule lives and dies with the widget, so the snapshot shows exactly when the widget does not.
        # In JupyterLab it stays within the cell, since a copy of the notebook may be open in the same page.
        hide_snapshot = (
            f".jp-OutputArea:has(.since-live) .jp-OutputArea-child:has(.{key}), "
            f".{key}:not(.jp-OutputArea *) {{ display: none; }}"
        )
        style = widgets.HTML(f"<style>{_STYLE}{hide_snapshot}</style>", layout={"display": "none"})
        self.root = widgets.VBox([style, bar, self._notice, self._above, self._files, self._below])
        self.root.add_class("since-live")

    def draw(self, scene: Scene) -> None:
        self._title.value = str(page.title(scene))
        self._above.value = str(page.above_files(scene))
        self._draw_rows(scene)
        self._below.value = str(page.below_files(scene))
        self._draw_picker(scene)

    def tell(self, problem: str | None) -> None:
        """Show why a click did nothing, or clear that."""
        self._notice.value = "" if problem is None else str(page.notice(problem))

    def close(self) -> None:
        _close(self.root)

    def _draw_rows(self, scene: Scene) -> None:
        # A file keeps its button, so that a redraw cannot move a click to another file.
        wanted = page.file_rows(scene)
        before = self._rows
        self._rows = {path: before.pop(path, None) or self._new_row(path) for path in wanted}
        for path, html in wanted.items():
            self._rows[path].children[0].value = str(html)
        self._files.children = tuple(self._rows.values())
        for row in before.values():
            _close(row)

    def _new_row(self, path: str) -> Any:
        button = widgets.Button(description="Accept", tooltip="Take this file as it now stands; run nothing")
        button.on_click(lambda _: self._accept(path))
        return widgets.HBox([widgets.HTML(), button]).add_class("since-file")

    def _draw_picker(self, scene: Scene) -> None:
        picker = self._picker
        options = tuple(zip(_labels(scene.choices), scene.choices, strict=True))
        self._shown = scene.conversation.id
        if options != picker.options:
            # New options select the first, which is no choice of the person's.
            picker.unobserve(self._picked, "value")
            with picker.hold_sync():
                picker.options = options
                picker.value = self._shown
            picker.observe(self._picked, "value")
        picker.value = self._shown
        picker.layout.display = None if options else "none"

    def _picked(self, change: Any) -> None:
        if change.new not in (None, self._shown):
            self._choose(change.new)


def _labels(ids: list[str]) -> list[str]:
    """Default ids start with the notebook's path, so their ends are kept where that tells them apart."""
    whole = [words.inert(each) for each in ids]
    short = [each if len(each) <= _LONGEST_LABEL else "…" + each[1 - _LONGEST_LABEL :] for each in whole]
    return [label if short.count(label) == 1 else full for label, full in zip(short, whole, strict=True)]


def _close(widget: Any) -> None:
    """ipywidgets keeps every widget, layout and style until each is closed."""
    for child in getattr(widget, "children", ()):
        _close(child)
    for part in (widget, widget.layout, getattr(widget, "style", None)):
        if part is not None:
            part.close()
