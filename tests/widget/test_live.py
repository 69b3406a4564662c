import sys
import threading
from queue import Queue
from types import SimpleNamespace

import pytest
from IPython.core.events import EventManager, available_events
from ipywidgets import Button, Dropdown, Widget
from ipywidgets.widgets.widget import _instances

from since import StoreError
from since_jupyter import _view
from tests.widget.fakes import Parsed, stale

WIDGET = "application/vnd.jupyter.widget-view+json"


class Shell:
    """Keeps outputs as a notebook's front end does."""

    def __init__(self):
        self.kernel = object()
        self.events = EventManager(self, available_events)
        self.display_pub = self
        self.outputs = {}
        self.updates = Queue()

    def publish(self, data, metadata=None, transient=None, update=False):
        self.outputs[transient and transient["display_id"]] = data
        if update:
            self.updates.put(data)

    def widgets(self, kind=Widget):
        def walk(widget):
            yield widget
            for child in getattr(widget, "children", ()):
                yield from walk(child)

        (root,) = (_instances[data[WIDGET]["model_id"]] for data in self.outputs.values() if WIDGET in data)
        return [widget for widget in walk(root) if isinstance(widget, kind)]

    def buttons(self, label):
        return [button for button in self.widgets(Button) if button.description == label]

    def text(self):
        return "".join(Parsed(w.value).text for w in self.widgets() if type(w).__name__ == "HTML")


@pytest.fixture
def shell(notebook):
    yield Shell()
    _view.close_all()
    for thread in threading.enumerate():
        if thread.name == "since-view":
            thread.join(60)
            assert not thread.is_alive()


def test_a_change_reaches_the_widget_and_the_snapshot_unasked(shell, notebook, clock):
    _view.show(shell, notebook)
    notebook.set(stale=[stale("sales.csv", clock.now)])
    assert "sales.csv" in shell.updates.get(timeout=60)["text/html"]
    assert "sales.csv" in shell.text()


def test_time_alone_redraws_the_ages_and_not_the_snapshot(shell, notebook, session, clock):
    session.record("user", "Hello")
    _view.show(shell, notebook)
    for seconds, expected in ((5, "last 0s ago"), (15, "last 20s ago")):
        clock.advance(seconds=seconds)
        _view._live[0].update()
        assert expected in shell.text()
    assert shell.updates.empty()


def test_a_button_stays_with_its_file(shell, notebook, clock):
    notebook.set(stale=[stale("b.csv", clock.now)])
    _view.show(shell, notebook)
    (button,) = shell.buttons("Accept")
    notebook.set(stale=[stale("a.csv", clock.now), stale("b.csv", clock.now)])
    shell.buttons("Refresh")[0].click()
    assert len(shell.buttons("Accept")) == 2
    button.click()
    assert "a.csv" in shell.text()
    assert "b.csv" not in shell.text()


def test_a_failed_click_says_why(shell, notebook, clock):
    def fail(path):
        raise StoreError("The disk is full.")

    notebook.set(stale=[stale("a.csv", clock.now)])
    notebook.accept = fail
    _view.show(shell, notebook)
    shell.buttons("Accept")[0].click()
    assert "Could not accept the file: The disk is full." in shell.text()
    shell.buttons("Refresh")[0].click()
    assert "Could not" not in shell.text()


def test_only_a_person_picks_a_session(shell, notebook, store, session, clock):
    _view.show(shell, notebook)
    clock.advance(minutes=1)
    store.session("bob").record("user", "From Bob")
    shell.buttons("Refresh")[0].click()
    (picker,) = shell.widgets(Dropdown)
    assert notebook.session is session
    assert (picker.value, len(picker.options)) == ("alice", 2)
    picker.value = "bob"
    assert "From Bob" in shell.text()


def test_older_views_become_snapshots_and_closing_leaves_nothing(shell, notebook, clock):
    before = set(_instances)
    notebook.set(stale=[stale("a.csv", clock.now)])
    _view.show(shell, notebook)
    _view.show(shell, notebook)
    assert [WIDGET in data for data in shell.outputs.values()] == [False, False, True, False]
    shell.buttons("Accept")[0].click()
    _view.close_all()
    assert ["text/html" in data for data in shell.outputs.values()] == [False, True, False, True]
    assert set(_instances) == before
    assert not any(shell.events.callbacks.values())


def test_a_terminal_gets_text(notebook, capsys):
    _view.show(SimpleNamespace(), notebook)
    assert "No drift: 3 files tracked." in capsys.readouterr().out


def test_without_ipywidgets_there_is_a_snapshot_and_one_line(shell, notebook, monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "since_jupyter._view.live", raising=False)
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    _view.show(shell, notebook)
    assert "No drift" in shell.outputs[None]["text/html"]
    (line,) = capsys.readouterr().out.splitlines()
    assert "needs ipywidgets" in line
