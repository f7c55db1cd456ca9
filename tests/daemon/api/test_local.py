import asyncio
import os
import signal
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from twinless.daemon.api import InputError, Table, TwinlessError, local
from twinless.daemon.api.dataframes import as_input
from twinless.daemon.api.portal import block
from twinless.daemon.control.asking import id_texts
from twinless.daemon.tables.opening import open_source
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
def test_too_many_duplicates_fail_with_the_limit_that_was_given():
    with pytest.raises(TwinlessError, match=r"up to 50% .* allows 25% of a's rows\. C") as caught:
        local({"a": FRAME, "b": FRAME}, id="id", match="ordered", max_removed=0.25)
    assert (caught.value.reason, caught.value.culprit) == ("refused", "a")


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
        ("b.csv", {"dry_run": True}, "in a dry run too"),
        (Table(FRAME, id="key"), {}, r'\nHere, write `id` as Table\(data, id="COLUMN"\)\.$'),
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


def compared(frame, folder, **settings):
    """The texts that a run compares, by column."""
    spec = TableSpec(source=str(folder / "a.parquet"), id="id", **settings)
    as_input(frame, spec, spec.path)
    source = open_source(spec, "run", folder)
    source.read()
    return pl.concat(source.cells()).to_dict(as_series=False)


def objects(values):
    return pd.DataFrame({"id": range(len(values)), "v": pd.Series(values, dtype=object)})


EAST = timezone(timedelta(hours=5, minutes=30))
TEXTS = [
    (None, ""),
    ("7.0", "7.0"),
    (7, "7"),
    (7.0, "7"),
    (np.float32(0.1), "0.1"),
    (1e-7, "0.0000001"),
    (10**40 + 1, f"1{'0' * 39}1"),
    (Decimal("10.50"), "10.5"),
    (Decimal("1E+45"), f"1{'0' * 45}"),
    (True, "true"),
    (b"a", "61"),
    (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    (date(2024, 3, 1), "2024-03-01"),
    (datetime(2024, 3, 1), "2024-03-01"),
    (datetime(9999, 3, 1, 10), "9999-03-01 10:00:00"),
    (datetime(2024, 3, 1, 10, tzinfo=EAST), "2024-03-01 04:30:00Z"),
    (datetime(2024, 3, 1, 10, tzinfo=UTC), "2024-03-01 10:00:00Z"),
    (pd.Timestamp("2024-03-01 00:00:00.000000001"), "2024-03-01 00:00:00.000000001"),
    (pd.Timestamp("9999-03-01"), "9999-03-01"),
    (pd.Timestamp("2024-03-01 10:00", tz=EAST), "2024-03-01 04:30:00Z"),
    (np.datetime64("2024-03-01T10:00:00"), "2024-03-01 10:00:00"),
    (np.datetime64("2024-03-01T10:00:00.5"), "2024-03-01 10:00:00.5"),
    (time(23, 59), "23:59:00"),
    (timedelta(hours=100), "100:00:00"),
    (pd.Timedelta(1), "00:00:00.000000001"),
]


def test_each_value_of_a_mixed_column_has_the_text_of_its_own_type(tmp_path):
    values, texts = map(list, zip(*TEXTS, strict=True))
    assert compared(objects(values), tmp_path) == {"v": texts}


@pytest.mark.parametrize(("value", "text"), TEXTS)
def test_a_value_has_the_same_text_in_a_column_of_one_type(tmp_path, value, text):
    assert compared(objects([None, value, None]), tmp_path) == {"v": ["", text, ""]}


@pytest.mark.parametrize(
    ("column", "texts"),
    [
        ([1.234, "1.234,00", Decimal("1.234"), "1,234"], ["1.234", "1234", "1.234", "1.234"]),
        (pd.Categorical([1.234, 1234], ordered=True), ["1.234", "1234"]),
    ],
)
def test_a_decimal_comma_does_not_change_a_real_number(tmp_path, column, texts):
    frame = pd.DataFrame({"id": range(len(column)), "v": column})
    assert compared(frame, tmp_path, clean={"v": {"number": ","}}) == {"v": texts}


@pytest.mark.parametrize(
    "values",
    [
        [time(10, tzinfo=UTC)],
        [np.arange(2000), "x"],
        ["a\udc80"],
        [object()],
        [{}],
        [pd.DateOffset(months=1)],
    ],
)
def test_a_value_without_a_text_is_refused_only_where_it_is_used(tmp_path, values):
    frame = objects(values).assign(w="x")
    with pytest.raises(InputError, match="column 'v' holds"):
        compared(frame, tmp_path)
    assert compared(frame, tmp_path, columns=["w"]) == {"w": ["x"] * len(values)}


def test_a_mixed_column_hides_neither_a_misread_date_nor_an_inexact_id(tmp_path):
    frame = objects([datetime(2024, 3, 1), "01/03/2024"])
    assert compared(frame, tmp_path, clean={"v": {"date": "%d/%m/%Y"}}) == {"v": ["2024-03-01"] * 2}
    with pytest.raises(InputError, match="column 'v' holds real dates"):
        compared(frame, tmp_path, clean={"v": {"date": "%Y-%d-%m"}})
    with pytest.raises(InputError, match="column 'id' holds an ID too long"):
        compared(frame.assign(id=["a", 2.0**53]), tmp_path)


def test_a_named_level_of_the_index_is_a_column(tmp_path):
    frame = pd.DataFrame({"id": [1, 2], "name": ["Ann", "Bo"], "v": "x"})
    texts = {"v": ["x", "x"], "name": ["Ann", "Bo"]}
    assert compared(frame.set_index(["id", "name"]), tmp_path) == texts
    assert compared(frame.set_index(["id", "name"], drop=False), tmp_path) == texts
    assert compared(frame.set_index("name"), tmp_path, columns=["v"]) == {"v": ["x", "x"]}
    assert compared(frame.set_index("id", drop=False).convert_dtypes(), tmp_path) == texts


@pytest.mark.parametrize(
    ("column", "texts"),
    [
        (pd.cut([1, 5, 9], [0, 2, 6]), ["(0, 2]", "(2, 6]", ""]),
        (pd.cut([1, 5, 9], [0, 2, 6]).as_unordered(), ["(0, 2]", "(2, 6]", ""]),
        (pd.arrays.IntervalArray.from_breaks([0, 1, 2, 3]), ["(0, 1]", "(1, 2]", "(2, 3]"]),
        (pd.Categorical([7.0, "x", None]), ["7", "x", ""]),
        (pd.Categorical([None] * 3, ordered=True), [""] * 3),
    ],
)
def test_categories_and_intervals_are_compared_by_their_labels(tmp_path, column, texts):
    frame = pd.DataFrame({"id": [1, 2, 3], "v": column, "w": "x"})
    assert compared(frame, tmp_path)["v"] == texts
    assert compared(frame, tmp_path, columns=["w"]) == {"w": ["x"] * 3}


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
