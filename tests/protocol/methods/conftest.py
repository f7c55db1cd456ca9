import pytest

from tests.support.scripts import either_library  # noqa: F401


@pytest.fixture
def sound(request, monkeypatch):
    if request.param:
        request.param(monkeypatch)
    return not request.param
