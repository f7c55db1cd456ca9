"""Tables of every type, with extreme and random values, written by the database itself."""

import itertools
import math
import random
import struct
import uuid

import numpy as np
import polars as pl
import pytest

from tests.daemon.tables.sql.tables import ARCHIVE, delete, kind, read, rows, spec
from tests.support.databases import engine_for, execute
from twinless.daemon.tables.sql.undo import undo
from twinless.protocol.errors import InputError

RANDOM = random.Random(11)
ROWS = 60


def integers(low, high):
    return sorted({low, low + 1, 0, high - 1, high, *(RANDOM.randint(low, high) for _ in range(9))})


def floats(code):
    """Pairs of neighbours, from the smallest number to the largest."""
    size, largest = {"f": (4, 0x7F7FFFFF), "d": (8, 0x7FEFFFFFFFFFFFFF)}[code]
    patterns = [1, largest - 1, *(RANDOM.randrange(largest) for _ in range(9))]
    octets = ((bits + step).to_bytes(size) for bits in patterns for step in (0, 1))
    found = [struct.unpack(f">{code}", each)[0] for each in octets]
    return [*found, *(-number for number in found[:8]), 0.0, 16777215.0, 16777216.0]


def words(text):
    return text.split("|")


TEXTS = words('a|A| a|a ||NULL|\\N|\\.|é|e\u0301|😀|😁|"|,|a\nb|a\r\nb|\ufeffa|1|1.0|%s|\x1f|\x7f')
BYTES = [b"", b"\0", b"\0\0", b"\xff", b"a", b"A", bytes(16), bytes(15), RANDOM.randbytes(16)]
UUIDS = [str(uuid.UUID(int=number)) for number in (0, 1, 2**128 - 1)]
DECIMALS = ["0", "1", "10", "100", "0.1", "-0.1", "9" * 35 + "." + "9" * 30, f"0.{1:030}"]
MOMENTS = words(
    "2020-01-30 00:00:00|2020-01-30 00:00:00.000001|2020-01-30 00:00:00.1|2020-01-30 00:00:10|"
    "2020-01-30 10:00:00|1970-01-01 00:00:01|2038-01-19 03:14:07.999999"
)
FAR = ["0001-01-01", "9999-12-31", "2999-12-31", "1582-10-10"]
FARTHER = ["infinity", "-infinity", "4713-01-01 BC", "4713-01-01", "294276-12-31"]
#: Values that differ from each other, by type.
VALUES = {
    "postgresql": {
        "smallint": integers(-(2**15), 2**15 - 1),
        "bigint": integers(-(2**63), 2**63 - 1),
        "numeric": [*DECIMALS, "1e1000", "1e-1000", "NaN", "Infinity"],
        "money": ["-92233720368547758.08", "92233720368547758.07", "0.01", "10", "1"],
        "real": [*floats("f"), math.inf, -math.inf, math.nan],
        "float8": [*floats("d"), math.inf, -math.inf, math.nan],
        "boolean": ["t", "f"],
        "text": TEXTS,
        "char(3)": words("a| a|A"),
        "bytea": BYTES,
        "uuid": UUIDS,
        "date": [*FAR, *FARTHER, "5874897-12-31"],
        "timestamp": [*MOMENTS, *FAR, *FARTHER],
        "timestamptz": [*MOMENTS, *FAR, *FARTHER, "2020-01-30 10:00:00+05:30"],
        "time": ["00:00:00", "24:00:00", "23:59:59.999999"],
        "timetz": ["10:00+00", "10:00+05:30"],
        "interval": ["1 year", "1 day", "-1 day", "0.000001 s", "178000000 years"],
        "json": ["null", '"null"', "{}", "1e400", '{"a": 1, "a": 2}', '{"a": 2}'],
        "jsonb": ["null", '""', "[]", "0.1000000000000000000001", "0.1"],
        "text[]": ["{}", "{NULL}", '{"NULL"}', '{"a,b"}', "{a,b}", "{{a},{b}}", "[0:1]={a,b}"],
        "float8[]": ["{0.1}", "{0.10000000000000002}"],
        "varbit": ["", "0", "00", "1"],
        "inet": ["10.0.0.1", "10.0.0.1/8", "::1"],
        "point": ["(0.1,0)", "(0.10000000000000002,0)"],
        "numrange": ["empty", "(,)", "[1,2)", "[1,2]"],
    },
    "mariadb": {
        "TINYINT": integers(-128, 127),
        "BIGINT": integers(-(2**63), 2**63 - 1),
        "BIGINT UNSIGNED ZEROFILL": integers(0, 2**64 - 1),
        "BIT(64)": integers(0, 2**64 - 1),
        "DECIMAL(65, 30)": DECIMALS,
        "FLOAT": [*floats("f"), 12345.67, 12345.71],
        "FLOAT(12, 2)": [12345.67, 12345.71],
        "DOUBLE": floats("d"),
        "TEXT": [*TEXTS, "a\0", "a\0b"],
        "VARCHAR(9) CHARACTER SET utf16": words("a|A|😀|😁|"),
        "VARCHAR(9) CHARACTER SET latin1": words("é|e|€|?"),
        "VARCHAR(9) CHARACTER SET sjis": words("表|能|?|表?"),
        "LONGBLOB": BYTES,
        "VARBINARY(16)": BYTES,
        "DATE": [*FAR, "0000-00-00", "2020-00-00", "2020-02-30"],
        "DATETIME(6)": [*MOMENTS, *FAR, "0000-00-00"],
        "TIMESTAMP(6) NULL": MOMENTS,
        "TIME(6)": ["-838:59:59", "838:59:59", "00:00:00", "00:00:10", "-00:00:00.000001"],
        "YEAR": [0, 1901, 2000, 2155],
        "ENUM('b', 'a', '')": words("a|b|"),
        "SET('a', 'b')": words("a|b|a,b|"),
        "JSON": ["null", '"null"', "{}", "[0.1]"],
    },
    "sqlite": {
        "INTEGER": integers(-(2**63), 2**63 - 1),
        "REAL": [*floats("d"), math.inf, -math.inf],
        "NUMERIC": [2**63 - 1, 2**53 + 1, 0.5, "n/a"],
        "TEXT": [*TEXTS, "a\0", "a\0b"],
        "BLOB": BYTES,
        "BOOLEAN": [0, 1, 2, -1],
        "DATETIME": [*MOMENTS, *FAR, 1580379630, 2458878.93, "10:00:00.10+01:00"],
    },
}


def create(url, table, records):
    columns = ", ".join(f"c{n} {type_}" for n, type_ in enumerate(VALUES[kind(url)]))
    slots = ", ".join(["?" if kind(url) == "sqlite" else "%s"] * len(records[0]))
    with engine_for(url).connect() as connection:
        if kind(url) == "mariadb":
            connection.exec_driver_sql("SET sql_mode = ALLOW_INVALID_DATES, time_zone = '+00:00'")
        connection.exec_driver_sql(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, {columns})")
        connection.exec_driver_sql(f"INSERT INTO {table} VALUES ({slots})", records)


def exactly(url, table):
    """Every value in a form that keeps all of it, and does not pass through twinless."""

    def whole(name, type_):
        if kind(url) == "postgresql":
            return f"CAST({f'trim_scale({name})' if type_ == 'numeric' else name} AS text)"
        return f"{name} + 0e0" if type_.startswith("FLOAT") else name

    cells = (whole(f"c{n}", type_) for n, type_ in enumerate(VALUES[kind(url)]))
    return repr(execute(url, f"SELECT id, {', '.join(cells)} FROM {table} ORDER BY id"))


def parsed(text, type_, values):
    """What a person would load into a column from an output's text."""
    if text is None:
        return None
    if isinstance(values[0], bytes):
        return bytes.fromhex(text.replace("-", ""))
    if type_.startswith("FLOAT"):
        return float(np.float32(text))
    if type_ in ("REAL", "DOUBLE"):
        return float(text)
    if type_ == "BOOLEAN":
        return {"true": 1, "false": 0}.get(text, text)
    if type_ in ("BIT(64)", "YEAR"):
        return int(text)
    if type_ == "DATETIME" and text == "2020-01-30":
        return MOMENTS[0]
    return text.removesuffix("Z") if type_.startswith("TIMESTAMP") else text


def test_every_value_is_carried(database_url, tmp_path):
    url, types, shuffler = database_url, VALUES[kind(database_url)], random.Random(11)
    columns = []
    for values in types.values():
        assert len(values) < ROWS
        column = list(itertools.islice(itertools.cycle([None, *values]), ROWS))
        shuffler.shuffle(column)
        columns.append(column)
    create(url, "people", list(zip(range(ROWS), *columns, strict=True)))
    before = exactly(url, "people")

    table = read(url, tmp_path, clean={f"c{n}": "none" for n in range(len(types))})
    for type_, column, texts in zip(types, columns, pl.concat(table.cells()), strict=True):
        # An empty value and a null are both an empty cell.
        given = [repr(None if value in ("", b"") else value) for value in column]
        assert len(set(zip(given, texts, strict=True))) == len(set(given)) == texts.n_unique(), (
            type_
        )

    table.write(np.array(sorted(shuffler.sample(range(ROWS), ROWS // 2))), tmp_path)
    outputs = (pl.read_csv(tmp_path / f"{n}.csv", infer_schema=False) for n in ("kept", "removed"))
    records = [
        (int(id_), *(parsed(text, *about) for text, about in zip(row, types.items(), strict=True)))
        for id_, *row in pl.concat(outputs).rows()
    ]
    create(url, "copied", records)
    assert exactly(url, "copied") == before

    delete(url, tmp_path, removed=range(ROWS), twins=[])
    assert (rows(url), undo(spec(url), "one"), rows(url, ARCHIVE)) == ([], ROWS, [])
    assert exactly(url, "people") == before


def test_two_large_blobs_stay_different(mariadb_url, tmp_path):
    size = 9 * 10**6
    execute(
        mariadb_url,
        "CREATE TABLE people (id INT PRIMARY KEY, name TEXT, scan LONGBLOB)",
        f"INSERT INTO people VALUES (1, 'x', repeat('a', {size})), (2, 'x', repeat('b', {size}))",
    )
    with pytest.raises(InputError, match="column 'scan' is larger than the limit"):
        read(mariadb_url, tmp_path)
    read(mariadb_url, tmp_path, columns=["name"]).write(np.array([1]), tmp_path)
    assert (tmp_path / "removed.csv").read_text() == f"id,name,scan\n2,x,{'62' * size}\n"


def test_a_cell_that_the_server_would_not_send_is_refused_by_name(mariadb_url, tmp_path):
    execute(
        mariadb_url,
        "CREATE TABLE people (id INT, name TEXT, story LONGTEXT)",
        "INSERT INTO people VALUES (1, 'x', repeat('a', 100000))",
        "SET GLOBAL max_allowed_packet = 65536",
    )
    try:
        with pytest.raises(InputError, match=r"column 'story'.*max_allowed_packet"):
            read(mariadb_url, tmp_path)
    finally:
        execute(mariadb_url, "SET GLOBAL max_allowed_packet = DEFAULT")


def test_bytes_that_are_no_character_are_refused_by_name(mariadb_url, tmp_path):
    execute(
        mariadb_url,
        "CREATE TABLE people (id INT, town TEXT, name VARCHAR(9) CHARACTER SET cp1250)",
        "INSERT INTO people VALUES (1, 'x', x'81'), (2, 'x', x'83')",
    )
    with pytest.raises(InputError, match="column 'name' holds bytes that are not text"):
        read(mariadb_url, tmp_path)


def test_blobs_among_other_values_are_refused_by_name(sqlite_url, tmp_path):
    execute(
        sqlite_url,
        "CREATE TABLE people (id, name, code)",
        "INSERT INTO people VALUES (1, x'12', 12), (2, NULL, x'12')",
    )
    with pytest.raises(InputError, match="column 'code' mixes blobs"):
        read(sqlite_url, tmp_path)
    assert read(sqlite_url, tmp_path, columns=["name"]).store.rows == 2
