import gzip
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from pydantic import ValidationError

from tests.support.sources import Read, positions, refusal, saved
from twinless.daemon.tables import ids
from twinless.daemon.tables.csv import source as delimited
from twinless.daemon.tables.snapshot import SnapshotSource
from twinless.daemon.tables.spec import ID_JOINER, TableSpec
from twinless.protocol.errors import InputError

PEOPLE = "Id,Name,Home  Phone,mobile,x,X\n1,Ann,12,34,a,b\n"
TIERS = pl.Series(["low", "high", "medium", None], dtype=pl.Enum(["low", "medium", "high"]))


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 16)
    monkeypatch.setattr(delimited, "_TOP_CHARS", 8)


def test_settings_find_columns_as_people_write_them(tmp_path):
    table = Read(
        saved(tmp_path, PEOPLE),
        columns=["MOBILE", "home_phone", "name", "X"],
        bags={"phones": ["home phone", "mobile"]},
        shared_bags={"names": {"columns": ["name"], "with": ["shop"]}},
        clean={"NAME": "case"},
    )
    assert table.snapshot.columns == ("mobile", "Home  Phone", "Name", "X")
    assert table.snapshot.bags == {"phones": ("Home  Phone", "mobile")}
    assert table.snapshot.shared_bags == {"names": ("Name",)}
    assert table.cells == [("34", "12", "ann", "b")]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"columns": ["nmae"]}, "no column 'nmae', which `columns` names. Did you mean 'Name'?"),
        ({"clean": {"zip": "digits"}}, "no column 'zip', which `clean` names"),
        ({"keep": {"least": "age"}}, "no column 'age', which `keep` names"),
        ({"columns": ["x "]}, "may mean any of 'x', 'X'"),
        ({"columns": ["name", "NAME"]}, "twice"),
        ({"columns": ["id", "name"]}, "includes the ID"),
        ({"columns": ["name"], "bags": {"p": ["mobile"]}}, "is not compared"),
        ({"bags": {"p": ["mobile"], "q": ["mobile"]}}, "is in another bag too"),
        ({"clean": {"name": "number"}}, "line 2, column 'Name' is not a number"),
    ],
)
def test_settings_that_do_not_fit_the_table(tmp_path, settings, message):
    error = refusal(saved(tmp_path, PEOPLE), **settings)
    assert message in error
    assert "Ann" not in error


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoding": "hex"}, "not an encoding"),
        ({"separator": "||"}, "one ASCII character"),
        ({"columns": []}, "at least one column"),
        ({"apply": "delete"}, "is for databases"),
        ({"bags": {"p": ["a", "b"]}, "clean": {"a": "digits"}}, "cleaned differently"),
    ],
)
def test_settings_that_fit_no_table(settings, message):
    with pytest.raises(ValidationError, match=message):
        TableSpec(source="/t.csv", id="id", **settings)


def test_terms_count_only_the_kinds_of_cleaning_that_are_compared():
    clean = {"id": "digits", "a": {"date": "%d"}, "b": "date", "c": {"number": ","}}
    shared = {"p": {"columns": ["A", "b"], "with": ["shop"]}}
    spec = TableSpec(source="/t.csv", id="ID", clean=clean, shared_bags=shared)
    assert spec.bag_cleaning("p") == "date"
    assert spec.model_copy(update={"columns": ("a", "b")}).bag_cleaning(None) == "date"
    chained = TableSpec(source="/t.csv", id="id", clean={"a": ["case", {"phone": "GB"}]})
    assert chained.bag_cleaning(None) == "case, phone"
    assert TableSpec(source="/t.csv", id="id", clean={"ID": "digits"}).bag_cleaning(None) == "text"


def test_ids_of_several_columns(tmp_path):
    path = saved(tmp_path, "a,b,v\n1,23,x\n12,3,y\n Q ,007,z\n")
    table = Read(path, id=["a", "b"], clean={"a": "case", "b": "number"})
    assert table.ids == [f"1{ID_JOINER}23", f"12{ID_JOINER}3", f"q{ID_JOINER}7"]
    asked = table.source.canonical_ids([["Q", "7.0"], f"12{ID_JOINER}03"])
    assert asked.to_list() == [table.ids[2], table.ids[1]]
    assert table.source.canonical_ids([]).dtype == pl.String
    assert table.source.written_ids(positions(2)).rows() == [(" Q ", "007")]
    for bad, message in {"q": "has 1 part", ("q", "x"): "not a number", ("", "1"): "empty"}.items():
        with pytest.raises(InputError, match=f"ID 2 of the request .*{message}"):
            table.source.canonical_ids([["q", "7"], bad])
    assert "empty at line 2" in refusal(saved(tmp_path, "a,b,v\n1,,x\n"), id=["a", "b"])
    assert "U+001F" in refusal(saved(tmp_path, f"a,b,v\n1{ID_JOINER}2,3,x\n"), id=["a", "b"])


def test_an_unnamed_column_can_be_the_id(tmp_path):
    assert Read(saved(tmp_path, ",a\n7,x\n"), id="column 1").ids == ["7"]


@pytest.mark.parametrize("cells", [("Ann", "Bo"), ("1", "1"), ("5", ""), ("1.5", "2"), ("-1", "0")])
def test_an_unnamed_column_of_data_is_not_left_out(tmp_path, small_chunks, cells):
    path = saved(tmp_path, ",id,v\n{},1,a\n{},2,a\n".format(*cells))
    assert "column 'column 1' has no heading of its own" in refusal(path)
    assert Read(path, columns=["column 1", "v"]).cells == [(cell, "a") for cell in cells]


@pytest.mark.parametrize("cells", [("0", "1"), ("70412", "2"), ("", " ")])
def test_row_numbers_may_have_gaps_and_any_order(tmp_path, small_chunks, cells):
    assert Read(saved(tmp_path, ",id,v\n{},1,a\n{},2,a\n".format(*cells))).cells == [("a",)] * 2


@pytest.mark.parametrize("left", ["0101", "abcd"])
def test_row_numbers_may_start_again_or_repeat_the_id(tmp_path, small_chunks, left):
    rows = "".join(f"{cell},{row_id},x\n" for cell, row_id in zip(left, "abcd", strict=True))
    assert Read(saved(tmp_path, ",id,v\n" + rows)).cells == [("x",)] * 4


def test_rows_are_found_across_chunks(tmp_path, small_chunks):
    text = "id,a\n" + "".join(f"{n},v{n}\n" for n in range(40))
    source = Read(saved(tmp_path, text)).source
    assert source.written_ids(positions(39, 0, 17, 0))["id"].to_list() == ["39", "0", "17", "0"]
    assert source.written_ids(positions()).shape == (0, 1)
    assert source.sample(positions(30)) == [{"id": "30", "a": "v30"}]
    assert "repeated at line 5, line 42" in refusal(saved(tmp_path, text + "3,w\n"))


def test_equal_hashes_alone_are_no_repeat():
    texts = pl.Series(["a", "b", "c"])
    assert ids.repeats(np.zeros(3, np.uint64), texts.gather)[1] == []


@pytest.mark.parametrize(
    ("cells", "cleaning", "least"),
    [
        (["c2", "C1", "3f9a-dec1"], None, [2, 1, 0]),
        (["10", "", "9", "-1.5", "9.0"], None, [3, 2, 4, 0, 1]),
        (["90071992547409931", "90071992547409930.5", "1"], None, [2, 1, 0]),
        (["2020-01-10T12:00:00+09:00", "2020-01-10T04:00:00Z", "2019-12-31"], None, [2, 0, 1]),
        (["", "Bob", "ann", "Cy"], None, [2, 1, 3, 0]),
        (["2020-02", "2020-01-31", "2020"], "date", [2, 1, 0]),
        (["10:30", "09:15"], None, [1, 0]),
        (["10:30", "", "9:15", "0:00"], {"date": "%H:%M"}, [3, 2, 0, 1]),
        (["1/10", "29/2", "3/1"], {"date": "%d/%m"}, [2, 1, 0]),
        (["10", "9"], {"date": "%d"}, [1, 0]),
        (["1/2024", "12/2023"], {"date": "%m/%Y"}, [1, 0]),
        (["01/02/2020", "31/01/2020"], {"date": "%d/%m/%Y"}, [1, 0]),
        (["10,5", "9,5"], {"number": ","}, [1, 0]),
        (["9", "A", "10"], "text", [2, 0, 1]),
    ],
)
def test_least(tmp_path, small_chunks, cells, cleaning, least):
    text = "id;a;k\n" + "".join(f"{n};x;{cell}\n" for n, cell in enumerate(cells))
    clean = {"k": cleaning} if cleaning else {}
    table = Read(saved(tmp_path, text), columns=["a"], keep={"least": "k"}, clean=clean)
    assert table.source.preference().tolist() == least


@pytest.mark.parametrize(
    ("keep", "order"),
    [("first", [0, 1, 2, 3]), ("last", [3, 2, 1, 0]), ({"greatest": "k"}, [2, 1, 3, 0])],
)
def test_ties_go_by_source_order_and_empty_cells_come_last(tmp_path, keep, order):
    frame = pl.DataFrame({"id": range(4), "k": [float("nan"), 9, 10, 9]})
    frame.write_parquet(tmp_path / "t.parquet")
    frame.fill_nan(None).write_csv(tmp_path / "t.csv")
    for name in ("t.parquet", "t.csv"):
        assert Read(tmp_path / name, keep=keep).source.preference().tolist() == order


@pytest.mark.parametrize(
    "cells",
    [["1", "NA"], ["NA", "1"], ["Ann", "01MAR2024"], ["c1", "1-Mar-24"]]
    + [["", it] for it in ("31/12/2020", "9,5", "$9", "2 May 20", "9. März 2024", "EUR 9.00")],
)
def test_an_order_in_doubt_is_refused(tmp_path, small_chunks, cells):
    path = saved(tmp_path, f"id;k\n1;{cells[0]}\n2;{cells[1]}\n")
    assert "line 3, column 'k' leaves it unclear" in refusal(path, keep={"greatest": "k"})


def test_words_for_no_value_come_last(tmp_path):
    path = saved(tmp_path, "id,v,t\n1,p,2020-01-01\n2,p,NULL\n3,p,2021-01-01\n")
    assert "list them in `empty`" in refusal(path, keep={"greatest": "t"})
    table = Read(path, keep={"greatest": "t"}, empty=["NULL"])
    assert table.source.preference().tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("cells", "settings", "order"),
    [
        (TIERS, {}, [1, 2, 0, 3]),
        (TIERS, {"empty": ["high"]}, [2, 0, 1, 3]),
        (TIERS, {"clean": {"k": "text"}}, [2, 0, 1, 3]),
        (pl.Series([1, 999, 2]), {"empty": ["999"]}, [2, 0, 1]),
    ],
)
def test_a_typed_column_has_its_own_order(tmp_path, cells, settings, order):
    pl.DataFrame({"id": range(len(cells)), "k": cells}).write_parquet(tmp_path / "t.parquet")
    table = Read(tmp_path / "t.parquet", keep={"greatest": "k"}, **settings)
    assert table.source.preference().tolist() == order


@pytest.mark.slow
def test_the_digest_follows_content_and_settings_but_not_the_process(tmp_path):
    path = saved(tmp_path, "id,a\n1,x\n2,y\n")
    script = (
        "import sys, pathlib; from tests.support.sources import Read;"
        "print(Read(pathlib.Path(sys.argv[1])).snapshot.digest.hex())"
    )
    root = Path(__file__).parents[3]
    other = subprocess.check_output([sys.executable, "-c", script, path], cwd=root, text=True)
    digests = [Read(path).snapshot.digest, Read(path, clean={"a": "case"}).snapshot.digest]
    assert other.strip() == digests[0].hex()
    digests.append(Read(saved(tmp_path, "id,a\n2,y\n1,x\n")).snapshot.digest)
    assert len(set(digests)) == 3


class Frames(SnapshotSource):
    """The least that a format must supply."""

    label = "frames"

    def __init__(self, frame, size, work):
        super().__init__(TableSpec(source="/frames", id="id"), "run", work)
        self.frame, self.size = frame, size

    def chunks(self):
        yield from self.frame.iter_slices(self.size)

    def prepare(self, removal):
        raise NotImplementedError


def test_the_defaults_do_not_depend_on_where_chunks_are_cut(tmp_path):
    frame = pl.DataFrame({"id": [1, 2, 3], "a": ["", None, "x,y"], "b": [7.0, 0.5, None]})
    changed = frame.with_columns(b=7.0)
    sources = [Frames(f, size, tmp_path) for f, size in ((changed, 2), (frame, 3), (frame, 1))]
    digests = [source.read().digest for source in sources]
    assert digests[0] != digests[1] == digests[2]
    sources[2].write(positions(1), tmp_path)
    assert (tmp_path / "kept.csv").read_text() == 'id,a,b\n1,"",7\n3,"x,y",\n'
    assert (tmp_path / "removed.csv").read_text() == "id,a,b\n2,,0.5\n"


@pytest.mark.skipif("TWINLESS_DATA" not in os.environ, reason="needs the public tables")
def test_the_credit_tables_read_alike_from_every_format(tmp_path):
    joint = {}
    for party in ("guest", "host"):
        path = Path(os.environ["TWINLESS_DATA"], f"credit_{party}.csv")
        typed = pl.read_csv(path, infer_schema_length=None)
        typed.write_parquet(tmp_path / "t.parquet")
        text, parquet = Read(path, tmp_path / "work"), Read(tmp_path / "t.parquet")
        assert text.ids == parquet.ids
        pairs = set(zip(text.cells, parquet.cells, strict=True))
        assert len(pairs) == len(set(text.cells)) == len(set(parquet.cells))
        with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"constant_memory": True}) as book:
            page = book.add_worksheet()
            for number, row in enumerate([typed.columns, *typed.rows()]):
                page.write_row(number, 0, row)
        sheet = Read(tmp_path / "t.xlsx")
        assert (sheet.ids, sheet.cells) == (parquet.ids, parquet.cells)
        for one, row in zip(sheet.ids, sheet.cells, strict=True):
            joint[one] = joint.get(one, ()) + row
    assert len(joint) - len(set(joint.values())) == 35


@pytest.mark.parametrize("form", ["{}", "2020-01-0{}", "09:0{}"])
@pytest.mark.parametrize("rule", ["greatest", "least"])
def test_many_ties_stay_in_source_order(tmp_path, form, rule):
    values = np.random.default_rng(1).integers(0, 5, 3000).tolist()
    lines = [f"{n},{form.format(value) if value else ''}\n" for n, value in enumerate(values)]
    table = Read(saved(tmp_path, "id,k\n" + "".join(lines)), keep={rule: "k"})
    sign = -1 if rule == "greatest" else 1
    expected = sorted(range(3000), key=lambda n: (not values[n], sign * values[n]))
    assert table.source.preference().tolist() == expected


def test_a_keep_column_without_values_leaves_the_source_order(tmp_path):
    table = Read(saved(tmp_path, "id,k\n1,\n2,\n"), keep={"least": "k"})
    assert table.source.preference().tolist() == [0, 1]


def test_the_example_in_the_manual(tmp_path):
    page = (Path(__file__).parents[3] / "docs/values.md").read_text(encoding="utf-8")
    settings = tomllib.loads(page.split("```toml")[1].split("```")[0])
    text = page.split("```text\n")[1].split("```")[0]
    table = Read(saved(tmp_path, gzip.compress(text.encode()), settings.pop("source")), **settings)
    assert table.cells == [("alvarez jose", "1955-02-01", "1200.5", "+442079460001", "")] * 2
    assert table.source.preference().tolist() == [1, 0]
