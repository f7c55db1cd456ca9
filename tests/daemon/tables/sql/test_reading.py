import csv
import sys
import traceback
from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars as pl
import pytest

from tests.daemon.tables.sql.tables import (
    create_people,
    delete,
    ids,
    kind,
    quoted,
    read,
    removal,
    rows,
    servers,
    source,
    spec,
)
from tests.support.databases import PASSWORD, execute
from twinless.daemon.tables.sql import reading
from twinless.daemon.tables.sql.undo import undo
from twinless.daemon.tables.values import as_text
from twinless.protocol.errors import InputError, TwinlessError

# The column's type, a literal, and the same value as Parquet would hold it.
SHARED = [
    ("BIGINT", "123456789012345678", 123456789012345678),
    ("DECIMAL(12, 3)", "100.500", Decimal("100.500")),
    ("DECIMAL(12, 3)", "100", Decimal("100.000")),
    ("DECIMAL(12, 0)", "100", Decimal("100")),
    ("DOUBLE PRECISION", "1e22", 1e22),
    ("DOUBLE PRECISION", "0.30000000000000004", 0.1 + 0.2),
    ("DOUBLE PRECISION", "-1.5e-7", -1.5e-7),
    ("DOUBLE PRECISION", "20", 20.0),
    ("DATE", "'2020-01-30'", date(2020, 1, 30)),
    ("TIME", "'10:20:30'", time(10, 20, 30)),
    ("VARCHAR(9)", "'007.50'", "007.50"),
    ("VARCHAR(9)", "'é😀'", "é😀"),
]
HALF = datetime(2020, 1, 30, 10, 20, 30, 500000)
TYPED = {
    "postgresql": [
        ("BOOLEAN", "true", True),
        ("BYTEA", r"'\x00ff'", b"\x00\xff"),
        ("REAL", "1234567.9", pl.Series([1234567.9], dtype=pl.Float32)),
        ("FLOAT8", "'-Infinity'", float("-inf")),
        ("FLOAT8", "'NaN'", float("nan")),
        ("MONEY", "1234.50", Decimal("1234.50")),
        ("TIMESTAMP", "'2020-01-30 10:20:30.5'", HALF),
        ("TIMESTAMP", "'2020-01-30'", datetime(2020, 1, 30)),
        ("TIMESTAMPTZ", "'2020-01-30 12:20:30.5+02'", HALF.replace(tzinfo=UTC)),
        ("TIMESTAMPTZ", "'infinity'", "infinity"),
        ("NUMERIC", "1e50", 1e50),
        ("JSONB", """'{"a": [1]}'""", '{"a": [1]}'),
        ("INTEGER[]", "'{1,2}'", "{1,2}"),
    ],
    "mariadb": [
        ("BLOB", "x'00ff'", b"\x00\xff"),
        ("BIT(9)", "257", 257),
        ("INT(6) ZEROFILL", "42", 42),
        ("BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"),
        ("FLOAT", "1234567.9", pl.Series([1234567.9], dtype=pl.Float32)),
        ("DATETIME(6)", "'2020-01-30 10:20:30.5'", HALF),
        ("DATETIME(6)", "'2020-01-30'", datetime(2020, 1, 30)),
        ("TIMESTAMP(3) NULL", "'2020-01-30 10:20:30.5'", HALF.replace(tzinfo=UTC)),
        ("TIME(3)", "'10:20:30'", time(10, 20, 30)),
        ("DATE", "'0000-00-00'", "0000-00-00"),
        ("ENUM('5%', 'a:b')", "'5%'", "5%"),
        ("VARCHAR(9) CHARACTER SET latin1", "'é'", "é"),
    ],
    "sqlite": [
        ("BOOLEAN", "1", True),
        ("BLOB", "x'00ff'", b"\x00\xff"),
        ("DATETIME", "'2020-01-30 10:20:30.500000'", HALF),
        ("DATETIME", "'2020-01-30 00:00:00.000000'", datetime(2020, 1, 30)),
        ("DATETIME", "'30.01.2020'", "30.01.2020"),
    ],
}


def cells(table):
    return pl.concat(table.cells()).rows()


def test_a_table_is_read_in_order_and_left_alone(people, tmp_path):
    table = source(people, tmp_path, apply="files", id="ID")
    snapshot = table.read()
    assert (snapshot.rows, snapshot.columns) == (5, ("name",))
    table.write(removal()[0], tmp_path)
    table.commit(table.prepare(*removal()))
    assert (tmp_path / "kept.csv").read_text() == "id,name\n1,secret ann\n2,secret bob\n5,\n"
    assert (tmp_path / "removed.csv").read_text() == "id,name\n3,secret ann\n4,secret bob\n"
    assert ids(people) == [1, 2, 3, 4, 5]


def test_the_digest_follows_the_cells_and_not_their_place_on_disk(database_url, tmp_path):
    url = create_people(database_url, key="")
    before = source(url, tmp_path).read().digest
    execute(url, "DELETE FROM people WHERE id = 3", "INSERT INTO people VALUES (3, 'secret ann')")
    assert source(url, tmp_path).read().digest == before
    execute(url, "UPDATE people SET name = 'x' WHERE id = 5")
    assert source(url, tmp_path).read().digest != before


def test_the_primary_key_sets_the_order(database_url, tmp_path):
    execute(
        database_url,
        "CREATE TABLE people (id INTEGER, a INTEGER, b INTEGER, PRIMARY KEY (b, a))",
        "INSERT INTO people VALUES (1, 1, 10), (2, 10, 9), (3, 9, 9)",
    )
    assert pl.concat(read(database_url, tmp_path).ids()).to_list() == ["3", "2", "1"]


def test_typed_values_have_the_text_that_they_have_in_a_file(database_url, tmp_path):
    types, literals, values = zip(*SHARED, *TYPED[kind(database_url)], strict=True)
    columns = ", ".join(f"c{index} {type_}" for index, type_ in enumerate(types))
    execute(
        database_url,
        *(["SET time_zone = '+00:00', sql_mode = ''"] if kind(database_url) == "mariadb" else []),
        f"CREATE TABLE people (id INTEGER, {columns})",
        f"INSERT INTO people VALUES (1, {', '.join(literals)})",
        "INSERT INTO people (id) VALUES (2)",
    )
    series = (value if isinstance(value, pl.Series) else pl.Series([value]) for value in values)
    expected = tuple(as_text(value).item() for value in series)
    assert cells(read(database_url, tmp_path)) == [expected, ("",) * len(values)]


def test_the_servers_own_formats_do_not_matter(postgresql_url, tmp_path):
    name = postgresql_url.rpartition("/")[2]
    settings = ["DateStyle = German", "TimeZone = 'Asia/Tokyo'", "extra_float_digits = -9"]
    execute(
        postgresql_url,
        "CREATE DOMAIN price AS numeric(9, 2)",
        "CREATE TABLE people (id int, at timestamptz, x float8, y price)",
        "INSERT INTO people VALUES (1, '2020-01-30 10:00Z', 0.123456789012, 1.5)",
        *(f"ALTER DATABASE {name} SET {setting}" for setting in settings),
    )
    found = cells(read(postgresql_url, tmp_path))
    assert found == [("2020-01-30 10:00:00Z", "0.123456789012", "1.5")]


def test_a_column_of_sqlite_may_mix_types(sqlite_url, tmp_path):
    execute(
        sqlite_url,
        "CREATE TABLE people (id, x)",
        "INSERT INTO people VALUES (1, 123456789012345678), (2, 1.0), (3, '1.0')",
    )
    assert cells(read(sqlite_url, tmp_path)) == [("123456789012345678",), ("1",), ("1.0",)]


@servers
def test_typed_columns_need_no_format_and_rank_by_value(database_url, tmp_path):
    execute(
        database_url,
        "CREATE TABLE people (id INTEGER, x DECIMAL(9, 3), day DATE)",
        "INSERT INTO people VALUES (1, 9.234, '2020-01-30'), (2, 10, NULL)",
    )
    clean = {"X": {"number": ","}, "day": {"date": "%d/%m/%Y"}}
    table = read(database_url, tmp_path, clean=clean, keep={"greatest": "x"})
    assert cells(table) == [("9.234", "2020-01-30"), ("10", "")]
    assert table.preference().tolist() == [1, 0]


def test_awkward_text_survives_any_cut_between_chunks(database_url, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "CHUNK_BYTES", 1)
    monkeypatch.setattr(reading, "FETCH_ROWS", 1)
    texts = ["\ufeffa", "x^a", 'a,"b"\r\nc', "", " ", "NULL", "\\N", "\\.", "#a", "a\r"]
    slash = "\\\\" if kind(database_url) == "mariadb" else "\\"
    values = (f"('{text}', {n})".replace("\\", slash) for n, text in enumerate(texts))
    execute(
        database_url,
        "CREATE TABLE people (name TEXT, id INTEGER)",
        f"INSERT INTO people VALUES {', '.join(values)}",
    )
    table = read(database_url, tmp_path, clean={"name": "none"})
    assert len(list(table.cells())) > len(texts) // 2
    assert cells(table) == [(text,) for text in texts]
    table.write(removal([])[0], tmp_path)
    with (tmp_path / "kept.csv").open(newline="") as kept:
        assert [row[0] for row in csv.reader(kept)] == ["name", *texts]


def test_an_invisible_column_is_compared_only_if_it_is_named(mariadb_url, tmp_path):
    url = create_people(mariadb_url, key="")
    key = "my_row_id BIGINT UNSIGNED AUTO_INCREMENT INVISIBLE PRIMARY KEY"
    execute(url, f"ALTER TABLE people ADD {key} FIRST")
    assert source(url, tmp_path).read().columns == ("name",)
    assert source(url, tmp_path, columns=["my_row_id"]).read().columns == ("my_row_id",)
    before = execute(url, query := "SELECT my_row_id, id, name FROM people ORDER BY 1")
    delete(url, tmp_path)
    assert (undo(spec(url), "one"), execute(url, query)) == (2, before)


def test_an_empty_table_and_a_view_can_be_read(people, tmp_path):
    execute(people, "CREATE VIEW nobody AS SELECT * FROM people WHERE id > 9")
    assert source(people, tmp_path, table="nobody", apply="files").read().rows == 0
    with pytest.raises(InputError, match="it is a view"):
        read(people, tmp_path, table="nobody")


def test_a_table_may_be_named_with_its_schema(people, tmp_path):
    schema = {"sqlite": "main", "postgresql": "public"}.get(kind(people), people.split("/")[-1])
    execute(people, f"CREATE TABLE {quoted(people, 'a.b')} AS SELECT * FROM people")
    for name in f"{schema}.people", "a.b", f"{schema}.a.b":
        assert source(people, tmp_path, table=name).read().rows == 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"table": "people; DROP TABLE people"}, "no table"),
        ({"id": "key"}, "no column 'key'"),
        ({"id": "name", "columns": ["id"]}, r"empty at row 5 by id"),
    ],
)
def test_bad_settings_are_explained(people, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        read(people, tmp_path, **settings)
    assert len(rows(people)) == 5


@pytest.mark.filterwarnings("error")
def test_a_refusal_halfway_through_lets_go_of_the_table(people, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "CHUNK_BYTES", 1)
    monkeypatch.setattr(reading, "FETCH_ROWS", 1)
    with pytest.raises(InputError, match="row 1 by id, column 'name'"):
        read(people, tmp_path, clean={"name": "number"})
    execute(people, "DROP TABLE people")


def test_a_missing_file_is_not_created(tmp_path):
    with pytest.raises(InputError, match=r"cannot open the database .*absent\.db"):
        read(f"sqlite:///{tmp_path}/absent.db", tmp_path)
    assert not (tmp_path / "absent.db").exists()


def test_text_that_is_not_utf8_is_refused_unquoted(sqlite_url, tmp_path):
    execute(create_people(sqlite_url), "UPDATE people SET name = name || CAST(x'ff' AS TEXT)")
    with pytest.raises(TwinlessError, match="not UTF-8") as caught:
        read(sqlite_url, tmp_path, apply="files")
    assert "secret" not in "".join(traceback.format_exception(caught.value))


@servers
@pytest.mark.parametrize("wrong", ["hunter2", "a@hunter2?"])
def test_no_error_shows_the_password(database_url, tmp_path, wrong):
    with pytest.raises(InputError, match="`source`") as caught:
        read(database_url.replace(PASSWORD, wrong), tmp_path)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_other_names_of_the_schemes_work(postgresql_url, mariadb_url, tmp_path):
    for url, scheme in (postgresql_url, "postgres"), (mariadb_url, "mysql"):
        create_people(url)
        assert source(url.replace(kind(url), scheme, 1), tmp_path).read().rows == 5


def test_a_missing_driver_names_its_extra(postgresql_url, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(InputError, match=r"pip install .\.\[postgresql\]"):
        read(postgresql_url, tmp_path)
