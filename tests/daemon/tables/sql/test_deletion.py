import numpy as np
import pytest
import sqlalchemy as sa

from tests.daemon.tables.sql.tables import (
    ARCHIVE,
    PEOPLE,
    add_orders,
    create_people,
    delete,
    ids,
    kind,
    read,
    refused,
    removal,
    rows,
    spec,
    write_at_once,
)
from tests.support.databases import execute
from twinless.daemon.tables.sql.undo import undo
from twinless.protocol.errors import InputError, SourceChanged, TwinlessError


def referenced(url, folder, positions, **settings):
    found = read(url, folder, **settings).referenced(np.array(positions))
    return {table: some.tolist() for table, some in found.items()}


def test_nothing_shows_until_the_commit(people, tmp_path):
    table = read(people, tmp_path)
    promise = table.prepare(*removal())
    assert (rows(people), rows(people, ARCHIVE)) == (PEOPLE, [])
    table.commit(promise)
    assert ids(people) == [1, 2, 5]
    query = f"SELECT twinless_format, twinless_run, id, name FROM {ARCHIVE} ORDER BY id"
    assert execute(people, query) == [(1, "one", *PEOPLE[2]), (1, "one", *PEOPLE[3])]


def test_a_writer_waits_while_the_rows_are_held(people, tmp_path):
    table = read(people, tmp_path)
    table.prepare(*removal())
    for statement in "UPDATE people SET name = '' WHERE id = 3", "DELETE FROM people WHERE id = 1":
        with pytest.raises(sa.exc.OperationalError, match=r"(?i)lock"):
            write_at_once(people, statement)
    if kind(people) != "sqlite":
        write_at_once(people, "UPDATE people SET name = NULL WHERE id = 5")
        write_at_once(people, "INSERT INTO people VALUES (0, '')")
    table.roll_back()
    table.roll_back()
    execute(people, "DELETE FROM people WHERE id = 0", "UPDATE people SET name = name")
    assert (rows(people), rows(people, ARCHIVE)) == (PEOPLE, [])


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE people SET name = 'Secret ann' WHERE id = 3",
        "UPDATE people SET name = 'secret ann ' WHERE id = 1",
        "DELETE FROM people WHERE id = 3",
        "DELETE FROM people WHERE id = 2",
        "INSERT INTO people VALUES (3, 'secret ann')",
        "ALTER TABLE people ADD city TEXT",
        "ALTER TABLE people RENAME COLUMN id TO number",
    ],
)
def test_a_change_since_the_read_fails_the_hold(database_url, tmp_path, change):
    url = create_people(database_url, key="")
    table = read(url, tmp_path)
    execute(url, change)
    before = rows(url)
    with pytest.raises(SourceChanged):
        table.prepare(*removal())
    assert rows(url) == before


def test_other_rows_may_change(people, tmp_path):
    table = read(people, tmp_path)
    execute(
        people, "UPDATE people SET name = 'x' WHERE id = 5", "INSERT INTO people VALUES (0, '')"
    )
    table.commit(table.prepare(*removal()))
    assert ids(people) == [0, 1, 2, 5]


def test_a_run_that_removes_nothing_makes_no_archive(people, tmp_path):
    delete(people, tmp_path, removed=[], twins=[])
    assert undo(spec(people), "one") == 0
    execute(people, f"CREATE TABLE {ARCHIVE} (x INTEGER)")


def test_exactly_the_rows_that_were_read_go(database_url, tmp_path):
    blurred = {"sqlite": "NOCASE", "postgresql": "blurred", "mariadb": "utf8mb4_general_ci"}
    if kind(database_url) == "postgresql":
        execute(
            database_url,
            "CREATE COLLATION blurred (provider = icu, locale = 'und-u-ks-level1',"
            " deterministic = false)",
        )
    execute(
        database_url,
        f"CREATE TABLE people (n INTEGER PRIMARY KEY,"
        f" id VARCHAR(9) COLLATE {blurred[kind(database_url)]}, part VARCHAR(9))",
        "INSERT INTO people VALUES (1, 'a', 'x'), (2, 'á', 'x'), (3, 'A', 'x'), (4, ' b ', 'x'),"
        " (5, 'A', 'y')",
    )
    table = read(database_url, tmp_path, id=["id", "part"])
    execute(database_url, "INSERT INTO people VALUES (6, 'A ', 'x'), (7, 'b', 'x')")
    table.commit(table.prepare(*removal()))
    assert [row[0] for row in rows(database_url)] == [1, 2, 5, 6, 7]


@pytest.mark.parametrize(
    "action", ["", "ON DELETE CASCADE", "ON DELETE SET NULL", "DEFERRABLE INITIALLY DEFERRED"]
)
def test_a_foreign_key_stops_the_hold_only_if_a_row_uses_it(people, tmp_path, action):
    add_orders(people, "" if kind(people) == "mariadb" and "DEFER" in action else action, person=3)
    assert referenced(people, tmp_path, [1, 2, 3]) == {"orders": [2]}
    assert referenced(people, tmp_path, [1, 2, 3], apply="files") == {}
    refused(people, tmp_path, "foreign key.*orders")
    assert rows(people, "orders") == [(3,)]
    execute(people, "UPDATE orders SET person = 1")
    delete(people, tmp_path)
    assert (ids(people), rows(people, "orders")) == ([1, 2, 5], [(1,)])


def test_a_key_within_the_table(database_url, tmp_path):
    execute(
        database_url,
        "CREATE TABLE people (id INTEGER PRIMARY KEY, boss INTEGER,"
        " FOREIGN KEY (boss) REFERENCES people (id) ON DELETE CASCADE)",
        "INSERT INTO people VALUES (1, NULL), (2, NULL), (3, 3), (4, 3), (5, 4)",
    )
    assert referenced(database_url, tmp_path, [1, 2, 3, 4]) == {"people": [2, 3]}
    refused(database_url, tmp_path, "foreign key")
    execute(database_url, "UPDATE people SET boss = 1 WHERE id > 3")
    assert referenced(database_url, tmp_path, [1, 2, 3, 4]) == {}
    before = rows(database_url)
    delete(database_url, tmp_path)
    assert ids(database_url) == [1, 2, 5]
    assert (undo(spec(database_url), "one"), rows(database_url)) == (2, before)


def test_every_key_of_every_table_counts(database_url, tmp_path):
    execute(
        database_url,
        "CREATE TABLE people (id INTEGER PRIMARY KEY, a INTEGER, b INTEGER, UNIQUE (a, b))",
        "INSERT INTO people VALUES (1, 1, 1), (2, 1, 2), (3, 2, 1), (4, 2, 2)",
        "CREATE TABLE gifts (giver INTEGER, x INTEGER, y INTEGER,"
        " FOREIGN KEY (giver) REFERENCES people (id), FOREIGN KEY (x, y) REFERENCES people (a, b))",
        "INSERT INTO gifts VALUES (4, 1, 2), (4, NULL, 1), (2, NULL, NULL)",
    )
    add_orders(database_url, "", person=1)
    assert referenced(database_url, tmp_path, [0, 1, 2, 3]) == {"gifts": [1, 3], "orders": [0]}
    assert referenced(database_url, tmp_path, [2]) == {}


def test_keys_between_partitioned_tables_and_schemas(postgresql_url, tmp_path):
    halves = "CREATE TABLE {0}{1} PARTITION OF {0} FOR VALUES WITH (MODULUS 2, REMAINDER {1})"
    execute(
        postgresql_url,
        "CREATE TABLE people (id int PRIMARY KEY, name text) PARTITION BY HASH (id)",
        "CREATE SCHEMA shop",
        "CREATE TABLE shop.orders (person int REFERENCES people) PARTITION BY HASH (person)",
        *(halves.format(table, n) for table in ("people", "shop.orders") for n in (0, 1)),
        "INSERT INTO people SELECT generate_series(1, 5), 'x'",
        "INSERT INTO shop.orders VALUES (1), (5)",
    )
    assert referenced(postgresql_url, tmp_path, [0, 1, 4]) == {"shop.orders": [0, 4]}
    delete(postgresql_url, tmp_path)
    assert ids(postgresql_url) == [1, 2, 5]


def test_a_key_of_sqlite_may_have_another_type_than_its_target(sqlite_url, tmp_path):
    execute(
        sqlite_url,
        "CREATE TABLE people (id TEXT PRIMARY KEY, name)",
        "CREATE TABLE orders (person REFERENCES people ON DELETE CASCADE)",
        "INSERT INTO people VALUES ('1', 'x'), ('2', 'x')",
        "INSERT INTO orders VALUES (2)",
    )
    assert referenced(sqlite_url, tmp_path, [0, 1]) == {"orders": [1]}


def test_sqlite_keys_need_not_name_their_columns_exactly(sqlite_url, tmp_path):
    for target in "People", "PEOPLE (ID)":
        execute(
            create_people(sqlite_url),
            f"CREATE TABLE orders (person REFERENCES {target} ON DELETE CASCADE)",
            "INSERT INTO orders VALUES (3)",
        )
        refused(sqlite_url, tmp_path, "foreign key.*orders")
        execute(sqlite_url, "DROP TABLE orders", "DROP TABLE people")


def test_a_float_that_changes_in_its_last_digits_has_changed(mariadb_url, tmp_path):
    execute(create_people(mariadb_url), "ALTER TABLE people ADD pay FLOAT DEFAULT 12345.67")
    table = read(mariadb_url, tmp_path)
    execute(mariadb_url, "UPDATE people SET pay = 12345.71 WHERE id = 3")
    with pytest.raises(SourceChanged):
        table.prepare(*removal())


def test_sqlite_can_be_read_while_more_rows_are_prepared_than_its_cache_holds(sqlite_url, tmp_path):
    execute(
        sqlite_url,
        "CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT)",
        "WITH n (id) AS (VALUES (1) UNION ALL SELECT id + 1 FROM n LIMIT 1001)"
        " INSERT INTO people SELECT id, hex(zeroblob(2000)) FROM n",
    )
    table = read(sqlite_url, tmp_path)
    table.prepare(*removal(range(1, 1001), [0]))
    assert execute(sqlite_url, "PRAGMA busy_timeout = 0", "SELECT count(*) FROM people") == [
        (1001,)
    ]
    table.roll_back()


def test_a_run_may_not_share_its_id_with_one_in_the_archive(people, tmp_path):
    delete(people, tmp_path, removed=[2], twins=[0])
    refused(people, tmp_path, "another ID", InputError, removed=[2], twins=[1])
    delete(people, tmp_path, "ONE", removed=[2], twins=[1])
    assert (undo(spec(people), "ONE"), ids(people)) == (1, [1, 2, 4, 5])


def test_tables_that_could_lose_data_are_refused(mariadb_url, postgresql_url, tmp_path):
    execute(create_people(mariadb_url), "ALTER TABLE people ENGINE = MyISAM")
    execute(create_people(postgresql_url), "CREATE TABLE staff (pay int) INHERITS (people)")
    for url in mariadb_url, postgresql_url:
        refused(url, tmp_path, "cannot be deleted safely", InputError)


@pytest.mark.slow
def test_of_two_runs_that_keep_opposite_rows_only_one_deletes(people, tmp_path, impatient):
    first, second = read(people, tmp_path), read(people, tmp_path, run="two")
    opposite = removal(removed=(0, 1), twins=(2, 3))
    promise = first.prepare(*removal())
    with pytest.raises(TwinlessError, match="locked"):
        second.prepare(*opposite)
    first.commit(promise)
    with pytest.raises(SourceChanged):
        second.prepare(*opposite)
    assert ids(people) == [1, 2, 5]
