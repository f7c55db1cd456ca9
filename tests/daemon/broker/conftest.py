import pytest

from twinless.daemon.broker import reconnection


@pytest.fixture(autouse=True)
def reconnect_soon(monkeypatch):
    monkeypatch.setattr(reconnection, "MAX_PAUSE", 0.4)
