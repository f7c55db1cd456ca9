"""Whole runs, with the parties on different kinds of source."""

import csv
import os
from pathlib import Path

import polars as pl
import pytest
import sqlalchemy as sa

from tests.daemon.tables.sql.tables import (
    PEOPLE,
    add_orders,
    add_trigger,
    create_people,
    ids,
    rows,
    spec,
)
from tests.support.databases import engine_for, execute
from twinless.daemon.local.run import run_local
from twinless.daemon.tables.spec import TableSpec
from twinless.daemon.tables.sql.undo import undo
from twinless.protocol.errors import TwinlessError

DATA = os.environ.get("TWINLESS_DATA")
#: The files are not in the order of their IDs, so "first" would mean another row in a database.
SETTINGS = {"id": "id", "keep": {"least": "id"}}


def records(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def stored_as(form, original, request, folder):
    """A CSV file's table in another form, with its numbers as numbers."""
    if form == "csv":
        return TableSpec(source=str(original), **SETTINGS)
    frame = pl.read_csv(original, infer_schema_length=None)
    if form in ("parquet", "xlsx"):
        path = folder / f"{original.stem}.{form}"
        (frame.write_parquet if form == "parquet" else frame.write_excel)(path)
        return TableSpec(source=str(path), **SETTINGS)
    url = request.getfixturevalue(f"{form}_url")
    columns = (sa.Column(c.name, sa.Double if c.dtype.is_float() else sa.Integer) for c in frame)
    table = sa.Table("credit", sa.MetaData(), *columns)
    with engine_for(url, isolation_level="SERIALIZABLE").begin() as connection:
        table.create(connection)
        connection.execute(table.insert(), frame.to_dicts())
    return TableSpec(source=url, table="credit", **SETTINGS)


@pytest.mark.slow
@pytest.mark.skipif(not DATA, reason="TWINLESS_DATA names no folder of public tables")
@pytest.mark.parametrize(
    "forms", [("postgresql", "csv"), ("parquet", "mariadb"), ("sqlite", "xlsx")], ids="-".join
)
async def test_the_credit_tables_give_the_same_removals_in_any_form(forms, request, tmp_path):
    files = {party: Path(DATA, f"credit_{party}.csv") for party in ("guest", "host")}
    hosts = {row.pop("id"): tuple(row.values()) for row in records(files["host"])}
    kept, expected = {}, {}
    for row in sorted(records(files["guest"]), key=lambda row: int(row["id"])):
        key = row.pop("id")
        if (twin := kept.setdefault((*row.values(), *hosts[key]), key)) != key:
            expected[key] = twin
    tables = {
        party: stored_as(form, path, request, tmp_path)
        for form, (party, path) in zip(forms, files.items(), strict=True)
    }
    out = tmp_path / "out"
    await run_local(tables, out, match="ordered")
    assert len(expected) == 35
    assert {row["id"]: row["kept_id"] for row in records(out / "groups.csv")} == expected
    readers = {".csv": pl.read_csv, ".parquet": pl.read_parquet}
    readers[".xlsx"] = lambda path: pl.read_excel(path, engine="openpyxl")
    for party in tables:
        [removed] = (out / party).glob("removed.*")
        assert set(map(str, readers[removed.suffix](removed)["id"])) == set(expected)


async def test_both_parties_delete_or_neither_does(postgresql_url, mariadb_url, tmp_path):
    urls = {"bank": create_people(mariadb_url), "shop": create_people(postgresql_url)}
    tables = {party: spec(url) for party, url in urls.items()}
    add_trigger(postgresql_url, "RAISE 'no'")
    listed = tables | {"shop": spec(postgresql_url, triggers=["t"])}
    with pytest.raises(TwinlessError, match="P0001"):
        await run_local(listed, tmp_path, match="ordered")
    assert [rows(url) for url in urls.values()] == [PEOPLE, PEOPLE]

    execute(postgresql_url, "DROP TRIGGER t ON people")
    add_orders(postgresql_url, "ON DELETE CASCADE", person=3)
    report = await run_local(tables, tmp_path, match="ordered")
    assert (report.summary.awaiting, report.summary.awaiting_at) == (1, ["shop"])
    assert "orders" in (tmp_path / "shop" / "report.html").read_text()
    assert rows(postgresql_url, "orders") == [(3,)]
    for url in urls.values():
        assert ids(url) == [1, 2, 3, 5]
        assert undo(spec(url), report.run) == 1
        assert rows(url) == PEOPLE
