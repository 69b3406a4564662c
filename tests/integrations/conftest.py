"""The frameworks take seconds to import, so each is imported by the tests that use it."""

import pytest

from tests.integrations.provider import Provider
from tests.support import OFFLINE


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def provider():
    return Provider()
