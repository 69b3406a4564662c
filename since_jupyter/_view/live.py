"""A view that keeps itself up to date.

It has two outputs. A widget does not outlive its kernel, and a front end prefers a dead widget to
HTML in the same output, so the snapshot is an output of its own.
"""

import threading
import time
from collections.abc import Callable
from typing import Any
from uuid import uuid4

from since._time import SECOND
from since_jupyter._report import Notebook
from since_jupyter._view import page
from since_jupyter._view.panel import Panel
from since_jupyter._view.scene import Scene, failure, look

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
