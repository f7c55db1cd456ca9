import traceback

import polars as pl
import pytest

from tests.daemon.tables.sql.tables import (
    ARCHIVE,
    PEOPLE,
    create_people,
    delete,
    ids,
    kind,
    quoted,
    removal,
    rows,
    source,
    spec,
)
from tests.support.databases import execute
from twinless.daemon.tables.sql.undo import undo
from twinless.protocol.errors import InputError, TwinlessError

# A table whose values are hard to copy, the columns to fill, and one row's values after its ID.
AWKWARD = {
    "sqlite": (
        "(id INTEGER PRIMARY KEY AUTOINCREMENT, a ANY, b ANY, c REAL, d BLOB,"
        " twice INTEGER AS (id * 2)) STRICT",
        "(id, a, b, c, d)",
        "'007', 1.0, 0.1 + 0.2, x'00ff'",
    ),
    "postgresql": (
        "(id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, a json, b numeric, c point, d bytea,"
        " e char(5) NOT NULL, f text DEFAULT 'x', g timestamptz[],"
        " twice int GENERATED ALWAYS AS (id * 2) STORED) PARTITION BY HASH (id);"
        " CREATE TABLE part PARTITION OF people FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
        "(id, a, b, c, d, e, f, g) OVERRIDING SYSTEM VALUE",
        r"""'{"a":  1}', 1.500, '(1,2)', '\x00ff', 'a', NULL, ARRAY[now()]""",
    ),
    "mariadb": (
        "(id INT AUTO_INCREMENT PRIMARY KEY, a ENUM('5%', 'it''s'), b DATE, c FLOAT, d BLOB,"
        " e TIMESTAMP(6) DEFAULT now(6) ON UPDATE now(6), f VARCHAR(9) CHARACTER SET latin1,"
        " g POINT, h JSON, size INT AS (length(d)))",
        "(id, a, b, c, d, f, g, h)",
        "'5%', '0000-00-00', 1234567.9, x'00ff', 'é', POINT(1, 2), '[1,  2]'",
    ),
}


def test_delete_then_undo_gives_the_identical_table(database_url, tmp_path):
    url = database_url
    definition, columns, values = AWKWARD[kind(url)]
    execute(
        url,
        *(["SET sql_mode = NO_AUTO_VALUE_ON_ZERO"] if kind(url) == "mariadb" else []),
        f"CREATE TABLE people {definition}",
        *(f"INSERT INTO people {columns} VALUES ({n}, {values})" for n in range(-2, 3)),
    )
    before = repr(rows(url))
    delete(url, tmp_path)
    assert ids(url) == [-2, -1, 2]
    assert undo(spec(url), "one") == 2
    assert (repr(rows(url)), rows(url, ARCHIVE)) == (before, [])
    assert undo(spec(url), "one") == 0


def test_a_prepared_restore_shows_only_to_its_own_source(people, tmp_path):
    table = source(people, tmp_path, "undo", apply="files")
    assert table.archived("one").schema == {"id": pl.String, "written": pl.String}
    delete(people, tmp_path)
    assert table.archived("one").rows() == [("3", "3"), ("4", "4")]
    assert table.prepare_restore("other", pl.Series(["4"])) == b""
    assert table.read().rows == 3
    promise = table.prepare_restore("one", pl.Series(["4", "9"]))
    table.read()
    assert table.prepare(*removal([], [])) == b""
    assert (pl.concat(table.ids()).to_list(), ids(people)) == (["1", "2", "4", "5"], [1, 2, 5])
    table.commit(promise)
    assert (ids(people), ids(people, ARCHIVE)) == ([1, 2, 4, 5], [3])


def test_some_rows_are_restored_by_their_cleaned_ids(database_url, tmp_path):
    url, settings = database_url, {"id": ["code", "day"], "clean": {"code": "case"}}
    execute(
        url,
        "CREATE TABLE people (id INTEGER PRIMARY KEY, code VARCHAR(9), day DATE)",
        "INSERT INTO people VALUES (1, 'A', '2020-01-01'), (2, ' B', '2020-01-01'),"
        " (3, ' B', '2020-01-02')",
    )
    delete(url, tmp_path, removed=[1, 2], twins=[0], **settings)
    archived = source(url, tmp_path, **settings).archived("one")
    assert archived.row(0) == ("b\x1f2020-01-01", " B\x1f2020-01-01")
    assert undo(spec(url, **settings), "one", []) == 0
    assert undo(spec(url, **settings), "one", [["B", "2020-01-02"], ["A", "2020-01-01"]]) == 1
    assert (ids(url), ids(url, ARCHIVE)) == ([1, 3], [2])


def as_first_released(url):
    """The people 3 and 4 are in an archive as the first release made it."""
    key = ", twinless_row BIGINT AUTO_INCREMENT PRIMARY KEY" * (kind(url) == "mariadb")
    columns = "id, name" if kind(url) == "sqlite" else "id INTEGER, name VARCHAR(40)"
    execute(
        url,
        f"CREATE TABLE {ARCHIVE} (twinless_format INTEGER, twinless_run VARCHAR(255),"
        f" twinless_lacks TEXT, {columns}{key})",
        f"INSERT INTO {ARCHIVE} (twinless_format, twinless_run, twinless_lacks, id, name)"
        " SELECT 1, 'old', '[]', id, name FROM people WHERE id IN (3, 4)",
        "DELETE FROM people WHERE id IN (3, 4)",
    )


def test_an_archive_of_the_first_release_restores_and_takes_more(people, tmp_path):
    as_first_released(people)
    delete(people, tmp_path, removed=[2], twins=[0])
    assert [undo(spec(people), run) for run in ("old", "one")] == [2, 1]
    assert rows(people) == PEOPLE


@pytest.mark.parametrize("run", ["old", "one"])
def test_a_publication_of_all_tables_does_not_stop_an_undo(postgresql_url, tmp_path, run):
    execute(create_people(postgresql_url), "CREATE PUBLICATION everything FOR ALL TABLES")
    if run == "old":
        as_first_released(postgresql_url)
    else:
        delete(postgresql_url, tmp_path)
    assert (undo(spec(postgresql_url), run), rows(postgresql_url)) == (2, PEOPLE)


def test_odd_names_are_only_names(database_url, tmp_path):
    url, table = database_url, """Odd "`' 100% :x ? {y}; -- 表 and very long indeed, yes so"""
    names = ["""I"`d""", "select", "%s", ":a ?", "%(b)s", "{c}", "mark", "seal", "digest", "*"]
    columns = ", ".join(f"{quoted(url, name)} INTEGER" for name in names)
    execute(
        url,
        f"CREATE TABLE {quoted(url, table)} ({columns})",
        *(f"INSERT INTO {quoted(url, table)} VALUES ({n}{', 7' * 9})" for n in range(5)),
    )
    before = rows(url, table)
    delete(url, tmp_path, table=table, id=names[0])
    assert rows(url, table) == [before[0], before[1], before[4]]
    assert undo(spec(url, table=table, id=names[0]), "one") == 2
    assert rows(url, table) == before


def test_a_wide_table(database_url, tmp_path):
    execute(
        database_url,
        f"CREATE TABLE people (id INTEGER, {', '.join(f'c{n} INTEGER' for n in range(300))})",
        "INSERT INTO people (id, c299) VALUES (1, 1), (2, 1), (3, 1), (4, 1)",
    )
    before = rows(database_url)
    delete(database_url, tmp_path)
    assert undo(spec(database_url), "one") == 2
    assert rows(database_url) == before


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_a_clash_changes_nothing(database_url, tmp_path, key):
    url = create_people(database_url, key)
    delete(url, tmp_path)
    execute(url, "INSERT INTO people VALUES (4, 'secret new')")
    with pytest.raises(TwinlessError, match="same ID") as caught:
        undo(spec(url), "one")
    assert "secret" not in "".join(traceback.format_exception(caught.value))
    assert (ids(url), ids(url, ARCHIVE)) == ([1, 2, 4, 5], [3, 4])


def test_undo_replaces_no_row(sqlite_url, tmp_path):
    delete(create_people(sqlite_url, "PRIMARY KEY ON CONFLICT REPLACE"), tmp_path)
    execute(sqlite_url, "INSERT INTO people VALUES (4, 'new')")
    with pytest.raises(TwinlessError, match="same ID"):
        undo(spec(sqlite_url), "one")
    assert (4, "new") in rows(sqlite_url)


def test_the_archive_keeps_rows_that_a_trigger_would_alter(mariadb_url, tmp_path):
    delete(create_people(mariadb_url), tmp_path)
    execute(mariadb_url, "CREATE TRIGGER t BEFORE INSERT ON people FOR EACH ROW SET NEW.name = ''")
    with pytest.raises(TwinlessError, match="trigger that alters"):
        undo(spec(mariadb_url, triggers=["t"]), "one")
    assert (ids(mariadb_url), ids(mariadb_url, ARCHIVE)) == ([1, 2, 5], [3, 4])


@pytest.mark.parametrize("order", [("one", "two"), ("two", "one")])
def test_each_run_is_undone_alone_across_a_new_column(people, tmp_path, order):
    delete(people, tmp_path, "one", removed=[2], twins=[0])
    execute(
        people,
        "ALTER TABLE people ADD city VARCHAR(9) DEFAULT 'Oslo'",
        "UPDATE people SET city = NULL WHERE id = 4",
    )
    delete(people, tmp_path, "two", removed=[2], twins=[1])
    assert [undo(spec(people), run) for run in order] == [1, 1]
    assert rows(people) == [(*row, None if row[0] == 4 else "Oslo") for row in PEOPLE]


def test_a_column_added_after_the_last_run_gets_its_default(people, tmp_path):
    delete(people, tmp_path)
    execute(people, "ALTER TABLE people ADD city VARCHAR(9) NOT NULL DEFAULT 'Oslo'")
    assert undo(spec(people), "one") == 2
    assert rows(people) == [(*row, "Oslo") for row in PEOPLE]


def test_a_renamed_column_must_be_renamed_in_the_archive_too(people, tmp_path):
    delete(people, tmp_path)
    execute(people, "ALTER TABLE people RENAME COLUMN name TO title")
    with pytest.raises(InputError, match=r"'name'.*Alter the archive"):
        undo(spec(people), "one")
    execute(people, f"ALTER TABLE {ARCHIVE} RENAME COLUMN name TO title")
    assert undo(spec(people), "one") == 2
    assert rows(people) == PEOPLE


def test_an_archive_that_would_round_values_is_refused(postgresql_url, tmp_path):
    url = create_people(postgresql_url)
    execute(url, "ALTER TABLE people ADD pay numeric(9, 2)")
    delete(url, tmp_path, removed=[2], twins=[0])
    execute(url, "ALTER TABLE people ALTER pay TYPE numeric(9, 4)")
    with pytest.raises(InputError, match=r"'pay'.*Alter the archive"):
        delete(url, tmp_path, "two", removed=[2], twins=[1])


def test_an_archive_of_another_format_is_refused(people, tmp_path):
    delete(people, tmp_path)
    execute(people, f"UPDATE {ARCHIVE} SET twinless_format = 2")
    with pytest.raises(InputError, match="not an archive of format 1"):
        undo(spec(people), "one")
