import datetime as dt
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.sources import Read, refusal, saved
from twinless.daemon.tables import files, store
from twinless.protocol.errors import SourceChanged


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
    assert "may hold data rather than row numbers" in refusal(path)
    frame.index = pd.Index([5, 0])
    frame.to_parquet(path, index=True)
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
        (pa.array([1], pa.timestamp("ms", "+05:30")), "1970-01-01 00:00:00.001Z"),
        (pa.array([Decimal("1e-40")], pa.decimal256(76, 50)), f"0.{1:040}"),
        (pa.array([Decimal(10**75)], pa.decimal256(76, 0)), str(10**75)),
        (pa.array([86_400_000], pa.time32("ms")), "24:00:00"),
        (pa.array([2**31 - 1], pa.date32()), "+5881580-07-11"),
        (pa.array([2**63 - 1], pa.timestamp("us")), "+294247-01-10 04:00:54.775807"),
        (pa.array([-(2**63)], pa.duration("ns")), "-2562047:47:16.854775808"),
        (pa.array([2], pa.int8()).cast(pa.bool8()), "true"),
        (pa.array(["{}"], pa.json_()), "{}"),
    ],
)
def test_arrow_s_types_keep_their_values(path, values, text):
    pq.write_table(pa.table({"id": [1], "a": values}), path)
    table = Read(path)
    kept, _ = table.write()
    assert table.cells == Read(kept).cells == [(text,)]
    assert pq.read_table(kept).equals(pq.read_table(path))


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


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def int96(path, **columns):
    ids = range(len(columns["a"]))
    return write(path, {"id": ids, **columns}, use_deprecated_int96_timestamps=True)


def test_spark_s_far_dates_stay_apart_and_are_written_back(path):
    days = [dt.datetime(9999, 12, 31), dt.datetime(2999, 12, 31), dt.datetime(1, 1, 1), None]
    table = Read(int96(path, a=days, nested=[[day] for day in days]), columns=["a"])
    assert table.cells == [("9999-12-31",), ("2999-12-31",), ("0001-01-01",), ("",)]
    kept = pq.read_table(table.write()[0]).to_pydict()
    assert (kept["a"], kept["nested"]) == (days, [[day] for day in days])


def test_hive_s_nanoseconds_stay_apart_or_are_refused_by_name(path):
    fine = pa.array([1, 2], pa.timestamp("ns"))
    assert Read(int96(path, a=fine)).cells == [(f"1970-01-01 00:00:00.{n:09}",) for n in (1, 2)]
    both = int96(path, a=fine, b=[dt.datetime(9999, 12, 31)] * 2)
    assert "the INT96 timestamps of 'a' and 'b' cannot be held exactly" in refusal(both)


def test_byte_stream_split(path):
    columns = {"id": [1, 2], "a": pa.array([b"abcde", None], pa.binary(5)), "b": [0.5, 7.0]}
    write(path, columns, use_dictionary=False, use_byte_stream_split=True)
    assert Read(path).cells == [("6162636465", "0.5"), ("", "7")]


@pytest.mark.parametrize("name", ["000000_0", "t.parquet.gzip", "t.parquet.gz", "t.csv"])
def test_any_file_name(tmp_path, name):
    table = Read(write(tmp_path / name, {"id": [1], "a": [2.0]}))
    assert (table.cells, table.write()[0].name) == ([("2",)], "kept.parquet")


def test_what_cannot_be_carried_is_refused_by_name(path):
    long = write(path, {"id": [1], "a": pa.array([2**62], pa.duration("s")), "b": [1]})
    assert "column 'a' holds a duration" in refusal(long)
    assert pq.read_table(Read(long, columns=["b"]).write()[0]).equals(pq.read_table(long))
    latin = write(path, {"id": [1], "a": pa.array([b"caf\xe9"]).view(pa.string())})
    assert "column 'a' holds text that is not UTF-8" in refusal(latin)
    pq.write_table(pa.table([[1], [2], [3]], ["id", "a", "a"]), path)
    assert "2 columns named 'a'" in refusal(path)
    pl.DataFrame({"id": [1], "a": pl.Series([1], dtype=pl.Int128)}).write_parquet(path)
    assert "Integers with more than 64 bits" in refusal(path)


def test_an_interval_is_refused_by_name(path):
    """pyarrow cannot write one, so its mark is added to the footer of 12 plain bytes."""
    columns = {"id": [1], "span": pa.array([bytes(12)], pa.binary(12))}
    whole = write(path, columns, store_schema=False).read_bytes()
    marked = whole[:-8].replace(b"\x18\x04span\x00", b"\x18\x04span\x25\x2a\x00", 1)
    length = int.from_bytes(whole[-8:-4], "little") + 2
    path.write_bytes(marked + length.to_bytes(4, "little") + b"PAR1")
    assert "column 'span' has the type INTERVAL" in refusal(path)


def test_a_damaged_page_is_noticed_by_its_checksum(path):
    write(path, {"id": [1], "a": ["Oxby"]}, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(b"Oxby", b"Oxbz", 1))
    assert "not a complete Parquet file" in refusal(path)


def test_a_folder_of_parts_with_hive_partitions(path, tmp_path):
    write(path / "shop=007/part.10.parquet", {"a": pa.array(["y"], pa.large_string()), "id": [2]})
    write(path / "shop=007/part.2.parquet", {"id": [1], "a": ["x"]})
    write(path / "shop=__HIVE_DEFAULT_PARTITION__/0", {"id": [3], "a": [None]})
    write(path / "shop=a%2Fb/0", {"id": [4], "a": ["z"]})
    for name in ("_SUCCESS", ".part.2.parquet.crc", "shop=007_$folder$"):
        saved(path, "", name)
    table = Read(path)
    assert table.cells == [("x", "007"), ("y", "007"), ("", ""), ("z", "a/b")]
    kept, removed = (pq.read_table(file).to_pydict() for file in table.write(1))
    assert kept == {"id": [1, 3, 4], "a": ["x", None, "z"], "shop": ["007", None, "a/b"]}
    assert removed == {"id": [2], "a": ["y"], "shop": ["007"]}
    table.source.prepare(None, None)
    (path / "shop=007").rename(path / "shop=008")
    with pytest.raises(SourceChanged, match="has changed"):
        table.source.prepare(None, None)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("2", {"id": [2, 1], "a": ["x", "y"]}, "repeated at row 1 of 1, row 2 of 2"),
        ("2", {"id": [2], "a": ["x"], "b": [1]}, "only one of 1 and 2 has the column 'b'"),
        ("2", {"id": [2.0], "a": ["x"]}, "column 'id' is double in 2, but int64"),
        ("notes.txt", "hello", "notes.txt is not Parquet"),
        ("part-0000.csv", "id,a\n2,y\n", "only folders of Parquet files are read"),
        ("2", "PAR1", "2 is not a complete Parquet file"),
        ("2", "", "2 is empty"),
        ("_delta_log", "", "a table of Delta"),
    ],
)
def test_folders_that_are_no_table(path, name, content, message):
    path.mkdir()
    assert "no Parquet file" in refusal(path)
    write(path / "1", {"id": [1], "a": ["x"]})
    saved(path, content, name) if isinstance(content, str) else write(path / name, content)
    assert message in refusal(path)


def test_ordered_categories_give_keep_their_order(path):
    def part(name, ids, tiers, order):
        tier = pd.Categorical(tiers, order, ordered=True)
        write(path / name, pd.DataFrame({"id": ids, "tier": tier}))

    part("1", [1, 2], ["medium", None], ["low", "medium", "high"])
    part("2", [3, 4], ["low", "high"], ["low", "medium", "high"])
    assert Read(path, keep={"greatest": "tier"}).source.preference().tolist() == [3, 0, 2, 1]
    part("3", [5], ["low"], ["high", "low"])
    assert "are not the same throughout" in refusal(path, keep={"greatest": "tier"})


def test_parts_may_have_more_categories_than_one_part_s_type_can_count(path):
    for part in (0, 100):
        ids = range(part, part + 100)
        write(path / str(part), pd.DataFrame({"id": ids, "a": pd.Categorical(map(str, ids))}))
    aligned = pq.read_table(Read(path).write_aligned(*range(200)))
    assert aligned["a"].to_pylist() == sorted(map(str, range(200)))


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        (str, {}),
        (lambda text: [text], {}),
        (lambda text: {"inner": text}, {}),
        (str, {"use_dictionary": False, "column_encoding": {"a": "DELTA_BYTE_ARRAY"}}),
        (str, {"use_dictionary": False, "compression": "zstd"}),
    ],
    ids=["dictionary", "list", "record", "prefixes", "compression"],
)
def test_a_file_that_expands_is_refused_before_it_is_copied(path, monkeypatch, cell, options):
    monkeypatch.setattr(files, "FREE_BYTES", 0)
    monkeypatch.setattr(files, "MAX_EXPANSION", 20)

    def table(texts):
        return write(
            path, {"id": range(200), "a": list(map(cell, texts)), "b": [1] * 200}, **options
        )

    assert "unpacks to more than the limit" in refusal(table(["x" * 9000] * 200), columns=["b"])
    assert not list(path.parent.glob("work/*/*"))
    assert len(Read(table(["x" * 9000] + ["y"] * 199), columns=["b"]).ids) == 200


@pytest.mark.slow
def test_a_text_file_is_read_without_pyarrow(tmp_path):
    script = (
        "import sys, pathlib; from tests.support.sources import Read;"
        "table = Read(pathlib.Path(sys.argv[1])); table.write(0); table.write_aligned(0, 1);"
        "print(sorted({'pyarrow', 'polars'} & sys.modules.keys()))"
    )
    command = [sys.executable, "-c", script, saved(tmp_path, "id,a\n2,x\n1,x\n")]
    assert subprocess.check_output(command, cwd=Path(__file__).parents[3]) == b"['polars']\n"


@pytest.mark.parametrize("ids", [range(10, 120, 10), range(5, -6, -1)])
def test_a_named_range_index_is_a_column(path, monkeypatch, ids):
    monkeypatch.setattr(store, "CHUNK_CELLS", 4)
    frame = pd.DataFrame({"a": 1}, index=pd.RangeIndex.from_range(ids, name="id"))
    frame.to_parquet(path)
    table = Read(path)
    assert table.ids == list(map(str, ids))
    kept, removed = map(pd.read_parquet, table.write(0, 1, 5))
    pd.testing.assert_frame_equal(removed, frame.iloc[[0, 1, 5]])
    pd.testing.assert_frame_equal(kept, frame.drop(removed.index))


def test_a_range_index_of_other_rows_gives_no_ids(path):
    frame = pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}, index=pd.RangeIndex(2, name="id"))
    frame.to_parquet(path, partition_cols=["b"])
    assert "lacks the values of the pandas index 'id'" in refusal(path)
    assert Read(path, id="a").cells == [("x",), ("y",)]
    frame.to_parquet(path.with_name("again"), partition_cols=["b"], index=True)
    assert Read(path.with_name("again")).ids == ["0", "1"]
