import pytest

from tests.daemon.tables.sql.tables import create_people
from twinless.daemon.tables.sql import database


@pytest.fixture
def people(database_url):
    return create_people(database_url)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(database, "WAIT_SECONDS", 1)
