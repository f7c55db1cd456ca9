"""Accounts with few privileges, and the examples of the manual."""

import re
import tomllib
from pathlib import Path

import pytest

from tests.daemon.tables.sql.tables import (
    ARCHIVE,
    PEOPLE,
    add_orders,
    create_people,
    delete,
    ids,
    kind,
    read,
    rows,
    spec,
)
from tests.support.databases import PASSWORD, execute
from twinless.daemon.settings.config import Job
from twinless.daemon.tables.sql.undo import undo
from twinless.protocol.errors import TwinlessError

MANUAL = (Path(__file__).parents[4] / "docs" / "databases.md").read_text()
servers = pytest.mark.parametrize("database_url", ["postgresql", "mariadb"], indirect=True)


def examples(language):
    return re.findall(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)


def account(url, *grants):
    """The URL for a new account, which is named after the database."""
    name = url.rpartition("/")[2]
    secret = "PASSWORD" if kind(url) == "postgresql" else "IDENTIFIED BY"
    execute(url, f"CREATE USER {name} {secret} '{PASSWORD}'")
    execute(url, *(f"GRANT {grant} TO {name}".replace("crm", name) for grant in grants))
    return url.replace("admin", name, 1)


def account_of_the_manual(url):
    grants = examples("sql")[kind(url) != "postgresql"].replace("customers", "people")
    return account(url, *re.findall("GRANT (.*) TO dedup;", grants))


def test_the_job_of_the_manual(postgresql_url, tmp_path):
    execute(
        create_people(postgresql_url),
        "CREATE TABLE customers AS SELECT id AS customer_id, name FROM people",
    )
    job = tomllib.loads(examples("toml")[0])["jobs"]["customers"]
    settings = Job(**job).model_dump(include={"table", "id", "apply"})
    delete(postgresql_url, tmp_path, **settings)
    assert rows(postgresql_url, "customers") == [*PEOPLE[:2], PEOPLE[4]]


@servers
def test_reading_takes_one_privilege_and_deleting_more(people, tmp_path):
    reader = account(people, "SELECT ON people")
    assert read(reader, tmp_path, apply="files").store.rows == 5
    with pytest.raises(TwinlessError, match="lacks a privilege"):
        delete(reader, tmp_path)


@servers
def test_the_grants_of_the_manual_are_enough(people, tmp_path):
    add_orders(people, "ON DELETE CASCADE", person=3)
    url = account_of_the_manual(people)
    with pytest.raises(TwinlessError, match="orders"):
        delete(url, tmp_path)
    execute(people, "DELETE FROM orders", "ALTER TABLE people ADD city TEXT")
    delete(url, tmp_path)
    assert undo(spec(url), "one") == 2


@pytest.mark.parametrize("action", ["ON DELETE CASCADE", ""])
def test_mariadb_loses_nothing_to_a_key_that_it_hides(mariadb_url, tmp_path, action):
    add_orders(create_people(mariadb_url), action, person=3)
    url = account(
        mariadb_url,
        "SELECT, INSERT, DELETE ON people",
        f"CREATE, SELECT, INSERT ON {ARCHIVE}",
        "CREATE TEMPORARY TABLES ON crm.*",
    )
    if action:
        delete(url, tmp_path)
        assert (ids(url), rows(mariadb_url, "orders")) == ([1, 2, 5], [(3,)])
    else:
        with pytest.raises(TwinlessError, match="foreign key"):
            delete(url, tmp_path)
        assert rows(url) == PEOPLE
