import os
from pathlib import Path

import pytest

from tests.daemon.tables.sql.tables import create_people
from twinless.daemon.tables.sql import database


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Every test here that needs a server is slow."""
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            given = item.callspec.params.get("database_url") if hasattr(item, "callspec") else None
            if {given, *item.fixturenames} & {"postgresql", "mariadb"}:
                item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def no_system_certificates(monkeypatch):
    """PyMySQL loads them for every connection, which takes longer than most of these tests."""
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)


@pytest.fixture
def people(database_url):
    return create_people(database_url)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(database, "WAIT_SECONDS", 1)
