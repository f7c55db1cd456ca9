"""Tables from two independent writers: each value has its own text, and comes out as it went in."""

import datetime as dt
import tempfile
from decimal import Decimal
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter
from hypothesis import example, given, settings
from hypothesis import strategies as st
from openpyxl.utils.datetime import MAC_EPOCH

from tests.support.sources import Read

FORMATS = {
    dt.date: "dd/mm/yyyy",
    dt.datetime: "yyyy-mm-dd hh:mm:ss.000",
    dt.time: "hh:mm:ss",
    dt.timedelta: "[h]:mm:ss",
    float: "0.00%",
}
EXTREMES = [
    *(True, False, None, 0, 1, 999_999_999_999_999, -999_999_999_999_999, 5e-324, 0.1, -1e-300),
    *("", " ", "1.0", "=1+1", "@A1", "#N/A", "<r>&amp;</r>", "\t\n", "é", "e\u0301", "😀" * 16_383),
    *(dt.date(1904, 1, 2), dt.date(9999, 12, 31), dt.datetime(9999, 12, 31, 23, 59, 59, 999_000)),
    *(dt.time(), dt.time(23, 59, 59, 999_000), dt.timedelta(days=-400, milliseconds=1)),
]


def milliseconds(start, stop):
    return st.integers(start, stop).map(lambda count: dt.timedelta(milliseconds=count))


FIRST = dt.datetime(1904, 1, 2)
VALUES = st.one_of(
    st.booleans(),
    st.integers(-(10**15) + 1, 10**15 - 1),
    # Both writers round to 16 digits.
    st.floats(-9e14, 9e14).map(lambda number: float(f"{number:.15g}")),
    # openpyxl cannot write control characters.
    st.text(st.characters(exclude_categories=["Cc", "Cs", "Cn"]), max_size=8),
    st.dates(FIRST.date()),
    milliseconds(0, 8000 * 365 * 86_400_000).map(FIRST.__add__),
    milliseconds(0, 86_399_999).map(lambda span: (FIRST + span).time()),
    milliseconds(-(10**12), 10**12),
)


def with_openpyxl(path, values, date_1904, variant):
    book = openpyxl.Workbook(iso_dates=variant)
    if date_1904:
        book.epoch = MAC_EPOCH
    book.active.append(["id", "a"])
    for row, value in enumerate(values, 2):
        book.active.append([row, value])
        cell = book.active.cell(row, 2)
        cell.number_format = FORMATS.get(type(value), "General")
        if isinstance(value, str):
            cell.data_type = "s"
    book.save(path)


def with_xlsxwriter(path, values, date_1904, variant):
    with xlsxwriter.Workbook(path, {"date_1904": date_1904, "constant_memory": variant}) as book:
        sheet = book.add_worksheet()
        looks = {kind: book.add_format({"num_format": code}) for kind, code in FORMATS.items()}
        sheet.write_row(0, 0, ["id", "a"])
        for row, value in enumerate(values, 1):
            sheet.write(row, 0, row + 1)
            if isinstance(value, dt.timedelta):  # XlsxWriter would add a leap day
                sheet.write(row, 1, value / dt.timedelta(days=1), looks[dt.timedelta])
            elif isinstance(value, str):
                sheet.write_string(row, 1, value)
            elif value is not None:
                sheet.write(row, 1, value, looks.get(type(value)))


def text_of(value):
    """The manual's text for a value. No two values of one type share it."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            return format(Decimal(repr(value + 0.0)), "f").removesuffix(".0")
        case dt.datetime():
            return f"{value.date()} {text_of(value.time())}".removesuffix(" 00:00:00")
        case dt.time():
            return value.isoformat("microseconds").rstrip("0").removesuffix(".")
        case dt.timedelta():
            hours, rest = divmod(abs(value), dt.timedelta(hours=1))
            sign = "-" if value.days < 0 else ""
            return f"{sign}{hours:02}{text_of((FIRST + rest).time())[2:]}"
    return str(value)


def read_back(path):
    """Each row's ID, and its cell as openpyxl reads it."""
    rows = openpyxl.load_workbook(path).active.iter_rows(min_row=2)
    return [
        (key.value, text_of(cell.value), (cell.data_type, cell.number_format) if cell.value else ())
        for key, cell in rows
    ]


@pytest.mark.slow
@pytest.mark.parametrize("write", [with_openpyxl, with_xlsxwriter])
@settings(derandomize=True, deadline=None, max_examples=10, database=None)
@given(st.lists(VALUES, min_size=30, max_size=60), st.booleans(), st.booleans(), st.integers(2, 5))
@example(EXTREMES, False, False, 2)
@example(EXTREMES, True, True, 2)
def test_values_are_told_apart_and_written_back(write, values, date_1904, variant, step):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "t.xlsx")
        write(path, values, date_1904, variant)
        table = Read(path, clean={"a": "none"})
        assert table.cells == [(text_of(value),) for value in values]
        kept, removed = map(read_back, table.write(*range(0, len(values), step)))
        source = read_back(path)
        assert removed == source[::step]
        assert sorted(kept + removed) == source


@pytest.mark.parametrize(
    ("write", "values"),
    [
        (with_xlsxwriter, ["\x00", "a\r\nb", "\x1f", "\uffff", "_x0041_", "x005F_", "A"]),
        (with_xlsxwriter, [dt.date(1900, 1, 2), dt.date(1900, 2, 28), dt.date(1900, 3, 1)]),
        (with_openpyxl, [dt.date(1, 1, 1), dt.date(1899, 12, 29), dt.date(1900, 1, 1)]),
        (with_openpyxl, [dt.datetime(1910, 1, 2, 3, 4, 5, micro) for micro in (0, 100, 101)]),
    ],
)
def test_values_that_only_one_writer_can_save(tmp_path, write, values):
    write(tmp_path / "t.xlsx", values, False, False)
    table = Read(tmp_path / "t.xlsx", clean={"a": "none"})
    assert table.cells == [(text_of(value),) for value in values]
    assert Read(table.write()[0], tmp_path / "again", clean={"a": "none"}).cells == table.cells


def test_text_that_looks_like_an_escape_is_written_back(tmp_path):
    # openpyxl saves text as it stands, so these are escaped by hand.
    with_openpyxl(tmp_path / "t.xlsx", ["_x005F_x0041_x005F_x0042_", "_x005F_x0041_x000D_"], 0, 0)
    kept, _ = Read(tmp_path / "t.xlsx", clean={"a": "none"}).write()
    table = Read(kept, tmp_path / "again", clean={"a": "none"})
    assert table.cells == [("_x0041_x0042_",), ("_x0041\r",)]
