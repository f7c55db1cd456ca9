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
    quoted,
    read,
    rows,
    spec,
)
from tests.support.databases import PASSWORD, execute
from twinless.daemon.settings.config import Job
from twinless.daemon.tables.sql.undo import undo
from twinless.protocol.errors import InputError, TwinlessError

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


def grants_of_the_manual(url):
    grants = examples("sql")[kind(url) != "postgresql"].replace("customers", "people")
    return re.findall("GRANT (.*) TO dedup;", grants)


def account_of_the_manual(url):
    return account(url, *grants_of_the_manual(url))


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
@pytest.mark.parametrize("withheld", ["DELETE", "CREATE", "(CREATE )?TEMPORARY( TABLES)?"])
def test_a_rehearsal_finds_a_missing_privilege(people, tmp_path, withheld):
    if kind(people) == "postgresql":
        execute(people, f"REVOKE TEMPORARY ON DATABASE {people.rpartition('/')[2]} FROM PUBLIC")
    grants = []
    for grant in grants_of_the_manual(people):
        privileges, _, target = grant.partition(" ON ")
        left = [it for it in privileges.split(", ") if not re.fullmatch(withheld, it)]
        # MariaDB grants nothing on a missing table without CREATE.
        if left and ("CREATE" in left or ARCHIVE not in target):
            grants.append(f"{', '.join(left)} ON {target}")
    with pytest.raises(TwinlessError, match="lacks a privilege"):
        read(account(people, *grants), tmp_path).check_privileges()


def test_a_rehearsal_changes_nothing_and_finds_an_archive_that_does_not_fit(people, tmp_path):
    execute(people, f"ALTER TABLE people ADD {quoted(people, 'a %s :b')} TEXT")
    url = people if kind(people) == "sqlite" else account_of_the_manual(people)
    before = rows(url)
    read(url, tmp_path).check_privileges()
    assert rows(url) == before
    with pytest.raises(InputError, match="no table"):
        read(people, tmp_path, table=ARCHIVE, apply="files")

    delete(url, tmp_path)
    read(url, tmp_path).check_privileges()
    assert (ids(url), len(rows(url, ARCHIVE))) == ([1, 2, 5], 2)
    execute(people, "ALTER TABLE people DROP COLUMN name")
    with pytest.raises(InputError, match="Alter the archive"):
        read(url, tmp_path).check_privileges()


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
