"""What `%since` shows: a live widget over a static snapshot in a notebook, and text in a terminal."""

from typing import TYPE_CHECKING, Any

from since_jupyter._report import Notebook
from since_jupyter._view import page
from since_jupyter._view.scene import look
from since_jupyter._view.words import report_text, scene_text

if TYPE_CHECKING:
    from since_jupyter._view.live import LiveView

__all__ = ["close_all", "report_text", "show"]

_live: list["LiveView"] = []


def show(shell: Any, notebook: Notebook) -> None:
    """Only the newest view is live, so the cost of watching does not grow with each `%since`."""
    close_all()
    scene = look(notebook)
    if getattr(shell, "kernel", None) is None:
        print(scene_text(scene))
        return
    try:
        from since_jupyter._view.live import LiveView
    except ImportError:
        shell.display_pub.publish(page.snapshot(scene))
        print("The live view needs ipywidgets: install it, or the `jupyter` extra, and restart the kernel.")
        return
    _live.append(LiveView(shell, notebook, scene))


def close_all() -> None:
    """Stop watching, and leave the snapshot in the widget's place."""
    while _live:
        _live.pop().close()
