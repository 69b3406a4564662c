import os
import shutil

import pytest

from since_jupyter._view import scene, words
from tests.docs.pages import ROOT
from tests.widget.fakes import FakeNotebook


@pytest.fixture
def notebook(store, session, clock, monkeypatch):
    monkeypatch.setattr(scene, "wall_clock", lambda: words.micros(clock.now))
    return FakeNotebook(store, session)


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """A copy of the shipped notebooks, with Jupyter's and IPython's own folders made private."""
    for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    copy = tmp_path.resolve() / "notebooks"
    return shutil.copytree(ROOT / "notebooks", copy, ignore=shutil.ignore_patterns("scratch", ".*"))
