import traceback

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
    removal,
    rows,
    spec,
    write_at_once,
)
from tests.support.databases import execute
from twinless.daemon.tables.sql.undo import undo
from twinless.protocol.errors import InputError, SourceChanged, TwinlessError


def add_trigger(url, body):
    if kind(url) == "postgresql":
        execute(
            url,
            "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql"
            f" AS $$ BEGIN {body}; RETURN OLD; END $$",
        )
    action = "EXECUTE FUNCTION f()" if kind(url) == "postgresql" else f"BEGIN {body}; END"
    execute(url, f"CREATE TRIGGER t BEFORE DELETE ON people FOR EACH ROW {action}")


def refused(url, folder, message, error=TwinlessError):
    before = rows(url)
    with pytest.raises(error, match=message) as caught:
        delete(url, folder)
    assert "secret" not in "".join(traceback.format_exception(caught.value))
    assert rows(url) == before
    write_at_once(url, "UPDATE people SET id = id")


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
        "INSERT INTO people VALUES (1, NULL), (2, NULL), (3, 1), (4, 3), (5, 4)",
    )
    refused(database_url, tmp_path, "foreign key")
    execute(database_url, "DELETE FROM people WHERE id = 5")
    if kind(database_url) == "mariadb":
        refused(database_url, tmp_path, "foreign key")
    else:
        delete(database_url, tmp_path)
        assert ids(database_url) == [1, 2]
        assert undo(spec(database_url), "one") == 2


def test_sqlite_keys_need_not_name_their_columns_exactly(sqlite_url, tmp_path):
    for target in "People", "PEOPLE (ID)":
        execute(
            create_people(sqlite_url),
            f"CREATE TABLE orders (person REFERENCES {target} ON DELETE CASCADE)",
            "INSERT INTO orders VALUES (3)",
        )
        refused(sqlite_url, tmp_path, "foreign key.*orders")
        execute(sqlite_url, "DROP TABLE orders", "DROP TABLE people")


def test_a_trigger_may_add_rows(people, tmp_path):
    execute(people, "CREATE TABLE audit (id INTEGER)")
    add_trigger(people, "INSERT INTO audit VALUES (OLD.id)")
    delete(people, tmp_path)
    assert (ids(people), ids(people, "audit")) == ([1, 2, 5], [3, 4])


@pytest.mark.parametrize("change", ["DELETE FROM notes", "UPDATE notes SET id = NULL"])
def test_a_trigger_may_not_cost_data(people, tmp_path, change):
    execute(people, "CREATE TABLE notes (id INTEGER)", "INSERT INTO notes VALUES (3)")
    add_trigger(people, f"{change} WHERE id = OLD.id")
    refused(people, tmp_path, "would change other rows")
    assert ids(people, "notes") == [3]


def test_a_trigger_that_keeps_the_rows_is_noticed(sqlite_url, postgresql_url, tmp_path):
    for url, body in (sqlite_url, "SELECT RAISE(IGNORE)"), (postgresql_url, "RETURN NULL"):
        add_trigger(create_people(url), body)
        refused(url, tmp_path, "keeps rows from being deleted")


def test_a_triggers_own_error_is_not_repeated(postgresql_url, tmp_path):
    add_trigger(create_people(postgresql_url), "RAISE 'not %', OLD.name")
    refused(postgresql_url, tmp_path, "P0001")


def test_tables_that_could_lose_data_are_refused(mariadb_url, postgresql_url, tmp_path):
    execute(create_people(mariadb_url), "ALTER TABLE people ENGINE = MyISAM")
    execute(create_people(postgresql_url), "CREATE TABLE staff (pay int) INHERITS (people)")
    for url in mariadb_url, postgresql_url:
        refused(url, tmp_path, "cannot be deleted safely", InputError)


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
