import pytest

from since import Store
from since._db import messages
from since._transfer.exports import export_to
from since._transfer.importing import import_from
from since._transfer.logs import Options


@pytest.fixture
def load(store, tmp_path):
    """Imports text or bytes into the test's store."""

    def load_(content, into=store, progress=lambda *_: None, **options):
        path = tmp_path / "input"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return import_from(into._backend, str(path), Options(**options), progress)

    return load_


@pytest.fixture
def dump(tmp_path):
    def dump_(store, *names):
        export_to(store._backend, str(tmp_path / "dump"), names)
        return (tmp_path / "dump").read_text()

    return dump_


@pytest.fixture
def origin(tmp_path, clock):
    """An SQLite store to move from, whatever the test's own store is."""
    with Store(tmp_path / "origin.db", clock=clock) as opened:
        yield opened


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(messages, "MOST_ROWS", 3)
