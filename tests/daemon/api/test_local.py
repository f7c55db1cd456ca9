import asyncio
import os
import signal
from datetime import date, datetime
from xml.etree import ElementTree

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from twinless.daemon.api import InputError, Table, TwinlessError, local
from twinless.daemon.api.dataframes import as_input
from twinless.daemon.api.portal import block
from twinless.daemon.control.asking import id_texts
from twinless.daemon.tables.spec import TableSpec

FRAME = pl.DataFrame({"id": [1, 2], "value": ["x", "x"]})


@pytest.mark.slow
async def test_frames_come_back_as_they_went_in_even_inside_a_running_loop(tmp_path, capfd):
    index = pd.MultiIndex.from_tuples([("b", 1), ("a", 1), ("a", 2), ("c", 9)], names=["Site", "n"])
    clinic = pd.DataFrame(
        {
            "mixed": [7, "7", "seven", None],
            "kind": pd.Categorical(["x", "x", "x", "y"]),
            0: [float("nan"), None, 1.5, 2],
            "seen": pd.to_datetime(["2020-01-01", "2021-01-01", "2019-01-01", None]),
        },
        index=index,
    )
    lab = pl.DataFrame(
        {"site": ["a", "a", "b"], "n": ["2", "1", "1"], "on": [date(2020, 1, 1)] * 3}
    )
    stages = []
    result = local(
        {"clinic": Table(clinic, columns=["mixed", "kind", "0"]), "lab": lab},
        id=["site", "n"],
        match="ordered",
        keep={"greatest": "seen"},
        aligned=True,
        on_report=lambda report: stages.append(report.stage),
    )
    pd.testing.assert_frame_equal(result.kept["clinic"], clinic.iloc[1:])
    pd.testing.assert_frame_equal(result.removed["clinic"], clinic.iloc[:1])
    assert_frame_equal(result.kept["lab"], lab[:2])
    assert_frame_equal(result.removed["lab"], lab[2:])
    pd.testing.assert_frame_equal(result.aligned["clinic"], clinic.iloc[[1, 2]])
    assert_frame_equal(result.aligned["lab"], lab[[1, 0]])
    assert result.groups.values.tolist() == [["b", "1", "a", "1"]]
    assert (result.summary.common, result.summary.output) == (3, None)
    assert "tagging" in stages
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_a_dry_run_with_a_shared_bag_protected_rows_and_an_ordered_category():
    tiers = pd.Categorical(["silver", "gold", "gold", None], ["silver", "gold"], ordered=True)
    ids = ["a", "<b>", 'c,"', "d"]
    bank = pd.DataFrame({"id": ids, "home": ["1", "2", "1", "1"], "tier": tiers})
    shop = pl.DataFrame({"id": ids, "phone": ["2", "1", "2", "3"]})
    result = local(
        {
            "bank": Table(bank, columns=["home"], bags={"phones": ["home"]}),
            "shop": Table(shop, bags={"Phones": ["phone"]}),
        },
        id="id",
        match="ordered",
        keep={"greatest": "tier"},
        protect=['c,"'],
        dry_run=True,
    )
    assert result.groups.values.tolist() == [["a", "<b>"]]
    assert (result.summary.protected, result.kept, result.removed, result.aligned) == (
        1,
        {},
        {},
        {},
    )
    (frame,) = ElementTree.fromstring(f"<p>{result._repr_html_()}</p>")
    assert (frame.tag, frame.get("sandbox")) == ("iframe", "")
    assert frame.get("srcdoc").split() == result.reports["bank"].split()
    assert "&lt;b&gt;" in result.reports["shop"]


def test_a_bag_that_spans_tables_must_be_cleaned_alike():
    bags = {"phones": ["value"]}
    tables = {"a": Table(FRAME, bags=bags), "b": Table(FRAME, bags=bags, clean={"value": "digits"})}
    with pytest.raises(InputError, match="cleaned as text in a, as digits in b"):
        local(tables, id="id", match="ordered")


@pytest.mark.slow
def test_too_few_common_rows_fail():
    with pytest.raises(TwinlessError) as caught:
        local({"a": FRAME, "b": FRAME[:1]}, id="id", match="ordered", min_common=0.9)
    assert (caught.value.reason, caught.value.culprit) == ("few_common", "a")


@pytest.mark.slow
def test_a_frame_and_a_file_can_meet(tmp_path):
    (tmp_path / "b.tsv").write_text("id\tvalue\n1\tx\n2\ty\n")
    result = local({"a": FRAME, "b": tmp_path / "b.tsv"}, id="id", match="ordered", out=tmp_path)
    assert_frame_equal(result.kept["a"], FRAME)
    assert result.removed["a"].is_empty()
    assert result.removed["b"].read_text() == "id\tvalue\n"
    assert result.groups.columns == ["id", "kept_id"]


@pytest.mark.slow
def test_an_error_in_a_frame_names_its_party_and_no_scratch_file():
    with pytest.raises(InputError, match=r"^b: the same ID \(id\) is repeated at row 1, row 2"):
        local({"a": FRAME, "b": FRAME.with_columns(id=1)}, id="id", match="ordered")


@pytest.mark.parametrize(
    ("other", "options", "complaint"),
    [
        ("b.csv", {}, "Name a folder"),
        ([1, 2], {}, "b: give a path or a pandas or Polars DataFrame, not a list"),
        (Table(FRAME, clean={"value": "lower"}), {}, "b: clean.value: should be"),
        (pd.DataFrame([[1, 2, 3]], columns=["id", "x", "x"]), {}, "same name"),
        (FRAME.with_columns(thing=pl.Series([{1}, {2}], dtype=pl.Object)), {}, "'thing'"),
        (FRAME, {"match": "sorted"}, "match: should be 'ordered' or 'unordered'"),
        (FRAME, {"max_removed": 5}, "max_removed: should be"),
        (FRAME, {"blank_rows": "drop"}, "blank_rows: should be"),
        (FRAME, {"protect": [1.5]}, "texts or whole numbers"),
        (FRAME, {"protect": 2}, "a list of texts"),
        (FRAME, {"protect": pd.Series([False, True])}, "a list of texts"),
        (FRAME, {"protect": pd.DataFrame({"id": [2]})}, "not a DataFrame. Give the ID column"),
        (FRAME, {"protect": {"id": [2]}}, "not a dict"),
        (FRAME, {"ids": pd.DataFrame({"id": [2]})}, "not a DataFrame"),
        (FRAME, {"ids": FRAME}, "not a DataFrame"),
        (FRAME, {"ids": []}, "leave the list out"),
    ],
)
def test_bad_arguments_are_refused(other, options, complaint):
    with pytest.raises(InputError, match=complaint):
        local({"a": FRAME, "b": other}, **{"id": "id", "match": "ordered"} | options)


def test_mixed_values_are_not_forced_into_one_type(tmp_path):
    frame = pd.DataFrame({"id": [1, 2], "at": [date(2020, 1, 1), datetime(2020, 1, 1, 5)]})
    given = as_input(frame, TableSpec(source="", id="id"), tmp_path / "a.parquet")
    assert pl.read_parquet(given.source)["at"].n_unique() == 2


def test_ids_are_texts_or_whole_numbers():
    assert id_texts(pd.Series([1, 2]).to_numpy(), 1) == ["1", "2"]
    assert id_texts([("a", 1)], 2) == [["a", "1"]]
    for ids, width in [("12", 1), ([1.5], 1), ([None], 1), (["a"], 2)]:
        with pytest.raises(InputError):
            id_texts(ids, width)


def test_ctrl_c_waits_for_the_work_to_tidy_up():
    steps = []
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it

    async def work():
        try:
            await asyncio.sleep(0.05)
            os.kill(os.getpid(), signal.SIGINT)
            await asyncio.Future()
        finally:
            await asyncio.sleep(0.05)
            steps.append("tidied")

    with pytest.raises(KeyboardInterrupt):
        block(work())
    assert steps == ["tidied"]
