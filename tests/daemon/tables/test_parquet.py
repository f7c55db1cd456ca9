import datetime as dt
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.sources import Read, refusal, saved
from twinless.daemon.tables import store


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.parquet"


def test_outputs_keep_rows_and_types(path, monkeypatch):
    monkeypatch.setattr(store, "CHUNK_CELLS", 24)
    rows = range(11)
    frame = pl.DataFrame(
        {
            " ID": pl.Series(rows, dtype=pl.UInt16),
            "*": [" x "] * 11,
            "money": [Decimal("1.50")] * 11,
            "when": [dt.datetime(2020, 1, 2, tzinfo=dt.UTC)] * 11,
            "kind": pl.Series(["a"] * 11, dtype=pl.Categorical),
            "grade": pl.Series(["b"] * 11, dtype=pl.Enum(["b", "a"])),
            "small": pl.Series([0.1] * 11, dtype=pl.Float32),
            "blob": [b"\xff"] * 11,
            "nothing": [None] * 11,
            "tags": [[{"n": n}] for n in rows],
        }
    )
    frame.write_parquet(path)
    assert "column 'tags' holds lists or records" in refusal(path)
    table = Read(path, columns=frame.columns[1:-1])
    assert table.ids == list(map(str, rows))
    assert set(table.cells) == {("x", "1.5", "2020-01-02 00:00:00Z", "a", "b", "0.1", "ff", "")}
    kept, removed = map(pl.read_parquet, table.write(0, 9))
    assert kept.schema == removed.schema == frame.schema
    assert kept.rows() == frame[[1, 2, 3, 4, 5, 6, 7, 8, 10]].rows()
    assert removed.rows() == frame[[0, 9]].rows()


def test_a_pandas_index_is_kept_but_not_compared(path):
    frame = pd.DataFrame({"id": [1, 2], "a": pd.array([7, None], "Int64")}, index=["p", "q"])
    frame.to_parquet(path)
    table = Read(path)
    assert table.cells == [("7",), ("",)]
    pd.testing.assert_frame_equal(pd.read_parquet(table.write()[0]), frame)


@pytest.mark.parametrize(
    ("values", "text"),
    [
        (pa.array([b"\xab" * 16], pa.uuid()), "abababab-abab-abab-abab-abababababab"),
        (pa.array([dt.time(1)], pa.time32("ms")), "01:00:00"),
        (pa.array([1], pa.timestamp("s", "+08:00")), "1970-01-01 00:00:01Z"),
        (pa.array([1], pa.duration("s")), "00:00:01"),
        (pa.array([Decimal("1.50")], pa.decimal128(5, 2)), "1.5"),
        (pa.array([1.5], pa.float16()), "1.5"),
        (pa.array(["x"]).dictionary_encode(), "x"),
        (pa.array(["{}"], pa.json_()), "{}"),
    ],
)
def test_arrow_s_types_keep_their_values(path, values, text):
    pq.write_table(pa.table({"id": [1], "a": values}), path)
    table = Read(path)
    kept, _ = table.write()
    assert table.cells == Read(kept).cells == [(text,)]
    stored = values.storage if values.type == pa.uuid() else values
    assert pq.read_table(kept)["a"].to_pylist() == stored.to_pylist()


def test_a_table_without_rows(path):
    pl.DataFrame(schema={"id": pl.Int64, "a": pl.Date}).write_parquet(path)
    table = Read(path)
    assert table.snapshot.rows == 0
    assert [pl.read_parquet(out).schema["a"] for out in table.write()] == [pl.Date] * 2


def test_float_ids(path):
    def ids(*values, dtype=pl.Float64):
        pl.DataFrame({"id": pl.Series(values, dtype=dtype), "a": "x"}).write_parquet(path)
        return path

    assert Read(ids(7.0, 2.0**53 - 1)).ids == ["7", "9007199254740991"]
    assert "row 2, column 'id' holds an ID too long" in refusal(ids(7.0, 2.0**53))
    assert "an ID too long" in refusal(ids(2.0**24, dtype=pl.Float32))
    assert "is empty at row 1, row 3" in refusal(ids(None, 1.0, float("nan")))


def test_broken_files(path):
    pl.DataFrame({"id": range(99), "a": "x"}).write_parquet(path)
    whole = path.read_bytes()
    for content in (b"id,a\n1,x\n", whole[:-20], whole[:4] + bytes(60) + whole[64:]):
        assert "not a complete Parquet file" in refusal(saved(path.parent, content, path.name))
