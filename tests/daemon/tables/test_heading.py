"""Text files and sheets have one rule for the header."""

import pandas as pd
import pytest

from tests.support.sources import Read, refusal


@pytest.mark.parametrize(
    ("rows", "ids"),
    [
        (["Statement,March", "ID,998877", "", "id,v,w", "1,a,b"], ["1"]),
        (["Sorted by,id,", ",,", "id,v,w", "1,a,b"], ["1"]),
        (["id,country,", "1,DE,", "2,ID,check this"], ["1", "2"]),
        (["id,country", "", "1,DE", "", "2,ID"], ["1", "2"]),
        (["id,state", "WA,Washington", "ID,Idaho"], ["WA", "ID"]),
        (["id,country,2024", "1,DE,5", "2,ID,6"], ["1", "2"]),
    ],
)
def test_a_title_or_a_row_may_name_the_id(lines, rows, ids):
    assert Read(lines(*rows)).ids == ids


@pytest.mark.parametrize(
    ("rows", "first", "second"),
    [
        (["Account,123", "ID,998877", "", "id,v", "1,a"], 2, 4),
        (["ID,998877", "id,v", "1,a"], 1, 2),
        (["Sorted by,id,,", ",,,", "Unit,EUR,,", "id,v,2023,2024", "1,a,5,6"], 1, 4),
        (["ID,AB", "", "id,v", "1,a"], 1, 3),
        (["ID,998877", "", "id,2024", "1,a"], 1, 3),
        (["id,country,", "1,DE,", ",,", "3,ID,check this", "4,FR,"], 1, 4),
        (["id,country,", "", "3,ID,check this", "4,FR,"], 1, 3),
        (["id,country,", "A,DE,", "", "C,ID,check this", "D,FR,"], 1, 4),
    ],
)
def test_a_header_in_doubt_is_refused(lines, rows, first, second):
    words = refusal(lines(*rows)).replace("line", "row")
    assert words.startswith(f"row {first} and row {second} both name the ID column")


def test_joined_tables_with_a_blank_row_between_them(lines):
    assert " 4 repeats the header" in refusal(lines("id,v", "1,a", "", "id,v", "2,b"))


@pytest.mark.parametrize("settings", [{}, {"clean": {"v": "number"}}])
def test_a_second_row_of_headings_or_units(lines, settings):
    words = refusal(lines("id,v,", ",EUR,USD", "1,5,6"), **settings)
    assert "a header must be one row" in words
    assert "footer" not in words


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_pandas_columns_with_two_levels(tmp_path, name):
    frame = pd.DataFrame({"id": [1, 1], "v": [2, 3]}).groupby("id").agg({"v": ["sum", "max"]})
    path = tmp_path / name
    (frame.to_csv if name == "t.csv" else frame.to_excel)(path)
    for settings in ({}, {"columns": ["sum"]}):
        assert "the header seems to have several rows" in refusal(path, **settings)
    assert Read(path, columns=["column 2", "column 3"]).cells == [("5", "3")]
