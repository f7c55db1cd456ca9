"""A delete that could not be undone is not made."""

import numpy as np
import pytest

from tests.daemon.tables.sql.tables import (
    ARCHIVE,
    PEOPLE,
    add_trigger,
    create_people,
    delete,
    ids,
    kind,
    read,
    refused,
    rows,
    servers,
    spec,
)
from tests.support.databases import execute
from twinless.daemon.tables.sql.undo import undo
from twinless.protocol.errors import InputError

OVERWRITING = {
    "sqlite": "INSERT OR REPLACE INTO notes VALUES (1, 'lost')",
    "postgresql": "INSERT INTO notes VALUES (1) ON CONFLICT (id) DO UPDATE SET note = 'lost'",
    "mariadb": "INSERT INTO notes VALUES (1, '') ON DUPLICATE KEY UPDATE note = 'lost'",
}


def add_notes(url, ending=""):
    execute(
        url,
        f"CREATE TABLE notes (id INTEGER PRIMARY KEY, note TEXT) {ending}",
        "INSERT INTO notes VALUES (1, 'kept')",
    )


def test_unlisted_triggers_are_named_and_never_run(people, tmp_path):
    add_notes(people)
    for event in "DELETE", "INSERT":
        add_trigger(people, OVERWRITING[kind(people)], event, f"on_{event.lower()}")
    add_trigger(people, "DELETE FROM notes WHERE id = 0", "UPDATE", "on_update")
    message = r"""(?s)back: 'on_delete', 'on_insert'\..*triggers = \["on_delete", "on_insert"\]"""
    table = read(people, tmp_path)
    for step in table.check_privileges, lambda: table.referenced(np.array([2])):
        with pytest.raises(InputError, match=message):
            step()
    refused(people, tmp_path, r"back: 'on_insert'\.", InputError, triggers=["on_delete"])
    assert rows(people, "notes") == [(1, "kept")]


def test_a_refused_delete_leaves_a_table_without_transactions_alone(mariadb_url, tmp_path):
    add_notes(create_people(mariadb_url), "ENGINE = MyISAM")
    add_trigger(mariadb_url, "DELETE FROM notes")
    refused(mariadb_url, tmp_path, "triggers", InputError)
    assert rows(mariadb_url, "notes") == [(1, "kept")]


def test_listed_triggers_take_effect_once(people, tmp_path):
    execute(people, "CREATE TABLE audit (id INTEGER)")
    add_trigger(people, "INSERT INTO audit VALUES (-OLD.id)", "DELETE", "gone")
    add_trigger(people, "INSERT INTO audit VALUES (NEW.id)", "INSERT", "back")
    delete(people, tmp_path, triggers=["gone", "back"])
    assert (ids(people), ids(people, "audit")) == ([1, 2, 5], [-4, -3])
    with pytest.raises(InputError, match=r"back: 'back'\."):
        undo(spec(people), "one")
    assert undo(spec(people, triggers=["back"]), "one") == 2
    assert (rows(people), ids(people, "audit")) == (PEOPLE, [-4, -3, 3, 4])


def test_a_large_object_outlives_a_refused_delete(postgresql_url, tmp_path):
    execute(
        create_people(postgresql_url),
        "CREATE EXTENSION lo",
        "ALTER TABLE people ADD photo lo",
        "UPDATE people SET photo = lo_from_bytea(0, 'face') WHERE id = 3",
        "CREATE TRIGGER photos BEFORE UPDATE OR DELETE ON people"
        " FOR EACH ROW EXECUTE FUNCTION lo_manage(photo)",
    )
    refused(postgresql_url, tmp_path, "'photos'", InputError)
    assert execute(postgresql_url, "SELECT lo_get(photo) FROM people WHERE id = 3") == [(b"face",)]


def test_every_kind_of_trigger_and_rule_in_postgresql(postgresql_url, tmp_path):
    run = "EXECUTE FUNCTION f()"
    execute(
        postgresql_url,
        "CREATE TABLE people (id int PRIMARY KEY, boss int REFERENCES people)"
        " PARTITION BY LIST (id)",
        "CREATE TABLE part PARTITION OF people DEFAULT",
        "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'",
        f"CREATE TRIGGER a AFTER DELETE ON part FOR EACH ROW {run}",
        f"CREATE TRIGGER b AFTER INSERT ON people FOR EACH STATEMENT {run}",
        f"CREATE CONSTRAINT TRIGGER c AFTER DELETE ON people FOR EACH ROW {run}",
        "CREATE RULE d AS ON DELETE TO people DO ALSO NOTIFY gone",
        f"CREATE TRIGGER disabled AFTER DELETE ON people FOR EACH ROW {run}",
        "ALTER TABLE people DISABLE TRIGGER disabled",
    )
    with pytest.raises(InputError, match=r"back: 'a', 'b', 'c', 'd'\."):
        read(postgresql_url, tmp_path).check_privileges()


def test_the_event_of_a_trigger_in_sqlite_is_not_taken_from_its_name(sqlite_url, tmp_path):
    execute(
        create_people(sqlite_url),
        'CREATE TRIGGER "update" /* update */ delete ON PEOPLE BEGIN UPDATE people SET id = 0; END',
        "CREATE TRIGGER [delete] -- insert\n AFTER UPDATE ON people BEGIN SELECT 1; END",
    )
    refused(sqlite_url, tmp_path, r"back: 'update'\.", InputError)


def test_a_trigger_that_keeps_the_rows_is_noticed(sqlite_url, postgresql_url, tmp_path):
    for url, body in (sqlite_url, "SELECT RAISE(IGNORE)"), (postgresql_url, "RETURN NULL"):
        add_trigger(create_people(url), body)
        refused(url, tmp_path, "keeps rows from being deleted", triggers=["t"])


def test_a_triggers_own_error_is_not_repeated(postgresql_url, tmp_path):
    add_trigger(create_people(postgresql_url), "RAISE 'not %', OLD.name")
    refused(postgresql_url, tmp_path, "P0001", triggers=["t"])


@servers
def test_a_listed_trigger_may_not_alter_the_returning_rows(people, tmp_path):
    add_trigger(people, "SET " * (kind(people) == "mariadb") + "NEW.name = ''", "INSERT")
    refused(people, tmp_path, "could not put the rows back.*trigger that alters", triggers=["t"])


def test_a_row_that_breaks_a_check_could_not_be_put_back(database_url, tmp_path):
    check = "CONSTRAINT not_three CHECK (id <> 3)"
    table = "CREATE TABLE people (id INTEGER, name TEXT{})".format
    fill = "INSERT INTO people VALUES (1, 'secret'), (2, 'secret'), (3, 'secret'), (4, 'secret')"
    statements = {
        "sqlite": [table(f", {check}"), "PRAGMA ignore_check_constraints = ON", fill],
        "postgresql": [table(""), fill, f"ALTER TABLE people ADD {check} NOT VALID"],
        "mariadb": [table(f", {check}"), "SET check_constraint_checks = 0", fill],
    }
    execute(database_url, *statements[kind(database_url)])
    refused(database_url, tmp_path, "could not put the rows back.*not_three")
    delete(database_url, tmp_path, removed=[3], twins=[0])
    assert ids(database_url, ARCHIVE) == [4]


def test_an_orphan_could_not_be_put_back(database_url, tmp_path):
    unchecked = {
        "sqlite": "PRAGMA foreign_keys = OFF",
        "postgresql": "SET session_replication_role = replica",
        "mariadb": "SET foreign_key_checks = 0",
    }
    deferred = "DEFERRABLE INITIALLY DEFERRED" * (kind(database_url) != "mariadb")
    execute(
        database_url,
        "CREATE TABLE towns (id INTEGER PRIMARY KEY)",
        "CREATE TABLE people (id INTEGER PRIMARY KEY, town INTEGER,"
        f" CONSTRAINT in_towns FOREIGN KEY (town) REFERENCES towns (id) {deferred})",
        unchecked[kind(database_url)],
        "INSERT INTO people VALUES (1, NULL), (2, 7), (3, 7), (4, NULL)",
    )
    refused(database_url, tmp_path, "could not put the rows back.*towns")
    delete(database_url, tmp_path, removed=[3], twins=[0])
    assert undo(spec(database_url), "one") == 1
