"""Accounts with few privileges, and the examples of the manual."""

import re
import tomllib
from pathlib import Path

import pytest
import sqlalchemy as sa

from tests.daemon.tables.sql.tables import (
    ARCHIVE,
    PEOPLE,
    add_orders,
    add_trigger,
    create_people,
    delete,
    ids,
    kind,
    quoted,
    read,
    rows,
    servers,
    spec,
)
from tests.support.databases import account, execute, fresh_database
from twinless.daemon.settings.config import Job
from twinless.daemon.tables.sql.mysql_access import granted
from twinless.daemon.tables.sql.undo import undo
from twinless.protocol.errors import InputError, TwinlessError

MANUAL = (Path(__file__).parents[4] / "docs" / "databases.md").read_text()


def examples(language):
    return re.findall(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)


def grants_of_the_manual(url):
    grants = examples("sql")[kind(url) != "postgresql"].replace("customers", "people")
    found = re.findall("GRANT (.*) TO dedup;", grants)
    return [grant for grant in found if "orders" not in grant]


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
@pytest.mark.parametrize(
    "withheld", ["DELETE", "INSERT", "CREATE", "(CREATE )?TEMPORARY( TABLES)?"]
)
def test_check_finds_a_missing_privilege(people, tmp_path, withheld):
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


def test_check_changes_nothing_and_finds_an_archive_that_does_not_fit(people, tmp_path):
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
    url = account(people, *grants_of_the_manual(people), "SELECT (person) ON orders")
    with pytest.raises(TwinlessError, match="orders"):
        delete(url, tmp_path)
    execute(people, "DELETE FROM orders", "ALTER TABLE people ADD city TEXT")
    delete(url, tmp_path)
    assert undo(spec(url), "one") == 2


def found_by_check(url, folder, message):
    with pytest.raises(TwinlessError, match=message):
        read(url, folder).check_privileges()
    with pytest.raises(TwinlessError, match=message):
        delete(url, folder)


def test_grants_on_some_columns_would_lose_the_others(mariadb_url, tmp_path):
    execute(create_people(mariadb_url), "ALTER TABLE people ADD pay INT DEFAULT 7")
    url = account(
        mariadb_url,
        "SELECT (id, name), INSERT (id, name), DELETE, TRIGGER ON people",
        f"ALL ON {ARCHIVE}",
        "CREATE TEMPORARY TABLES ON crm.*",
    )
    found_by_check(url, tmp_path, r"(?s)hide columns.*SELECT ON")
    assert rows(mariadb_url) == [(*row, 7) for row in PEOPLE]


def test_triggers_that_mysql_may_hide_are_not_taken_for_absent(mariadb_url, tmp_path):
    add_trigger(create_people(mariadb_url), "SET @x = 1")
    grants = (grant.replace(", TRIGGER", "") for grant in grants_of_the_manual(mariadb_url))
    found_by_check(account(mariadb_url, *grants), tmp_path, r"(?s)hide triggers.*TRIGGER ON")


def test_privileges_may_come_through_a_role(mariadb_url, tmp_path):
    name = create_people(mariadb_url).rpartition("/")[2]
    execute(mariadb_url, f"CREATE ROLE r{name}", f"GRANT ALL ON {name}.* TO r{name}")
    url = account(mariadb_url, "rcrm")
    execute(mariadb_url, f"SET DEFAULT ROLE r{name} FOR {name}")
    delete(url, tmp_path)
    assert ids(url) == [1, 2, 5]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["GRANT ALL PRIVILEGES ON *.*"], True),
        (["GRANT INSERT, SELECT, CREATE VIEW ON `my\\_db`.*"], True),
        (["GRANT SELECT ON `my%`.*"], True),
        (["GRANT INSERT (`a`, `b`), SELECT ON `my_db`.`t`"], True),
        (["GRANT SELECT (`a`, `b`), INSERT ON `my_db`.`t`"], False),
        (["GRANT INSERT (`a, SELECT, b`) ON `my_db`.`t`"], False),
        (["GRANT SELECT ON `my_db`.`other`", "GRANT SELECT ON `my`.*", "GRANT `role`"], False),
        (["GRANT SELECT ON *.*", "REVOKE SELECT ON `my_db`.*"], False),
    ],
)
def test_grants_are_read_as_the_server_means_them(lines, expected):
    assert granted([f"{line} TO `me`@`%`" for line in lines], "SELECT", "my_db", "t") == expected


def add_hidden_orders(server, url, action):
    name, other = create_people(url).rpartition("/")[2], fresh_database(server)
    execute(
        other,
        "CREATE TABLE orders (person INT,"
        f" FOREIGN KEY (person) REFERENCES {name}.people (id) {action})",
        "INSERT INTO orders VALUES (3)",
    )
    return other


def test_a_key_that_mariadb_hides_still_forbids_the_delete(mariadb, mariadb_url, tmp_path):
    add_hidden_orders(mariadb, mariadb_url, "ON DELETE RESTRICT")
    with pytest.raises(TwinlessError, match="a foreign key forbids it"):
        delete(account_of_the_manual(mariadb_url), tmp_path)
    assert ids(mariadb_url) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("action", ["ON DELETE CASCADE", "ON DELETE SET NULL"])
def test_mariadb_loses_nothing_to_a_key_that_it_hides(mariadb, mariadb_url, tmp_path, action):
    other = add_hidden_orders(mariadb, mariadb_url, action)
    delete(account_of_the_manual(mariadb_url), tmp_path)
    assert (ids(mariadb_url), rows(other, "orders")) == ([1, 2, 5], [(3,)])


def test_child_rows_that_postgresql_hides_stop_the_delete(postgresql_url, tmp_path):
    add_orders(create_people(postgresql_url), "ON DELETE CASCADE", person=3)
    url = account_of_the_manual(postgresql_url)
    found_by_check(url, tmp_path, "cannot see every row of 'public.orders'")
    execute(
        postgresql_url,
        "GRANT SELECT ON orders TO PUBLIC",
        "ALTER TABLE orders ENABLE ROW LEVEL SECURITY",
    )
    found_by_check(url, tmp_path, "cannot see every row of 'public.orders'")
    assert rows(postgresql_url, "orders") == [(3,)]


def test_a_policy_that_only_lets_the_account_read(postgresql_url, tmp_path):
    execute(
        create_people(postgresql_url),
        "ALTER TABLE people ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY reading ON people FOR SELECT USING (true)",
    )
    url = account_of_the_manual(postgresql_url)
    found_by_check(url, tmp_path, "no row-level policy .* DELETE, INSERT, UPDATE")
    execute(postgresql_url, "CREATE POLICY changing ON people USING (id < 4)")
    with pytest.raises(TwinlessError, match="policy of 'people' keeps rows"):
        delete(url, tmp_path)
    execute(postgresql_url, "ALTER POLICY changing ON people USING (true)")
    delete(url, tmp_path)
    assert (undo(spec(url), "one"), rows(url)) == (2, PEOPLE)


def test_only_its_owner_reads_a_new_archive(postgresql_url, tmp_path):
    url = create_people(postgresql_url)
    other = account(url)
    name = url.rpartition("/")[2]
    execute(
        url,
        f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC, {name}",
        "ALTER TABLE people ENABLE ROW LEVEL SECURITY",
    )
    delete(url, tmp_path)
    with pytest.raises(sa.exc.ProgrammingError, match="permission denied"):
        rows(other, ARCHIVE)
    execute(url, f"GRANT pg_read_all_data TO {name}")
    assert (rows(other), rows(other, ARCHIVE), ids(url, ARCHIVE)) == ([], [], [3, 4])


def test_a_table_near_the_limit_of_a_rows_size(mariadb_url, tmp_path):
    url = create_people(mariadb_url)
    execute(url, "ALTER TABLE people ADD wide VARCHAR(65360) CHARACTER SET latin1")
    found_by_check(url, tmp_path, "no room for the archive's own columns")
    execute(url, "ALTER TABLE people MODIFY wide VARCHAR(65300) CHARACTER SET latin1")
    read(url, tmp_path).check_privileges()
    delete(url, tmp_path)
    assert ids(url) == [1, 2, 5]


def test_a_published_table_needs_a_replica_identity(postgresql_url, tmp_path):
    execute(create_people(postgresql_url, key=""), "CREATE PUBLICATION everything FOR ALL TABLES")
    found_by_check(postgresql_url, tmp_path, "REPLICA IDENTITY")
