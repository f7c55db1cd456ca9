import datetime as dt
from zipfile import ZipFile

import openpyxl
import pytest
import xlsxwriter

from tests.support.sources import Read, refusal, saved

MOMENT = dt.datetime(2020, 1, 2, 3, 4, 5, 500_000)


@pytest.fixture
def workbook(tmp_path):
    """Saves sheets, each a list of rows. A cell may be a pair of value and number format."""

    def save(*rows, left=0, options=None, **others):
        path = tmp_path / "table.xlsx"
        with xlsxwriter.Workbook(path, options) as book:
            for name, lines in (others | {"Table": rows}).items():
                sheet = book.add_worksheet(name)
                for row, cells in enumerate(lines):
                    for column, cell in enumerate(cells, left):
                        value, code = cell if isinstance(cell, tuple) else (cell, None)
                        look = book.add_format({"num_format": code}) if code else None
                        if value in ("#N/A", "#DIV/0!"):
                            sheet.write_formula(row, column, "=NA()", look, value)
                        else:
                            sheet.write(row, column, value, look)
        return path

    return save


def contents(path):
    sheet = openpyxl.load_workbook(path, data_only=True)["Table"]
    return [[(cell.value, cell.number_format) for cell in row] for row in sheet.iter_rows()]


@pytest.mark.parametrize("date_1904", [False, True])
def test_each_cell_has_its_own_type_and_keeps_it(workbook, date_1904):
    texts = [
        (7, "7"),
        ("007", "007"),
        ((7, "000"), "7"),
        (1e-12, "0.000000000001"),
        ((0.25, "0%"), "0.25"),
        (123456789012345, "123456789012345"),
        (True, "true"),
        ("1.50", "1.50"),
        ("NULL", "NULL"),
        ("#N/A", "#N/A"),
        ("#DIV/0!", "#DIV/0!"),
        (None, ""),
        (" a\nb ", "a b"),
        ((MOMENT.date(), "dd/mm/yyyy"), "2020-01-02"),
        ((MOMENT, "yyyy-mm-dd hh:mm"), "2020-01-02 03:04:05.5"),
        ((dt.time(3, 4), "hh:mm"), "03:04:00"),
        ((1.5, "[h]:mm"), "36:00:00"),
    ]
    rows = [[number, cell] for number, (cell, _) in enumerate(texts)]
    path = workbook([], ["Title"], [], ["ID", "a"], *rows, left=2, options={"date_1904": date_1904})
    table = Read(path)
    assert table.ids == [str(number) for number in range(len(texts))]
    assert table.cells == [(text,) for _, text in texts]
    kept, removed = map(contents, table.write(1))
    source = contents(path)
    assert (kept, removed) == (source[:5] + source[6:], source[:4] + source[5:6])


def test_text_never_becomes_a_formula_or_a_link(tmp_path):
    texts = ["=1+1", "{=1}", "https://example.org/", "<r><t>x</t></r>", "<r></is><f>1</f></r>"]
    book = openpyxl.Workbook()
    book.active.append(["id", "a"])
    for number, text in enumerate(texts):
        book.active.append([number, text])
        book.active.cell(number + 2, 2).data_type = "s"
    book.save(tmp_path / "t.xlsx")
    kept, _ = Read(tmp_path / "t.xlsx").write()
    assert Read(kept, tmp_path / "again").cells == [(text,) for text in texts]
    markup = ZipFile(kept).read("xl/worksheets/sheet1.xml")
    assert b"<f>" not in markup
    assert b"hyperlink" not in markup


def test_a_formula_that_a_library_saved_uncalculated_is_refused(workbook, tmp_path):
    path = workbook(["id", "a", "b"], [1, "x", "=1+1"])
    assert "cell C2 holds a formula that was never calculated" in refusal(path, columns=["a"])
    book = openpyxl.Workbook()
    book.active.append(["id", "a"])
    book.active.append([1, "=1+1"])
    book.save(tmp_path / "t.xlsx")
    assert "cell B2 holds a formula that was never calculated" in refusal(tmp_path / "t.xlsx")


@pytest.mark.parametrize("mode", ["manual", "auto_except_tables"])
def test_a_placeholder_is_no_result_in_any_mode_of_calculation(tmp_path, mode):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.set_calc_mode(mode)
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "a"])
        sheet.write_row(1, 0, [1, "=1+1"])
    assert "cell B2 holds a formula that was never calculated" in refusal(tmp_path / "t.xlsx")


def test_numbers_in_a_date_format_that_are_no_dates_stay_numbers(workbook):
    numbers = [447700900123, 447700900124, 2958466, -693594, 60]
    codes = ["dd/mm/yyyy", "[h]:mm", "hh:mm"]
    rows = [[row, *((number, code) for code in codes)] for row, number in enumerate(numbers)]
    path = workbook(["id", "a", "b", "c"], *rows)
    table = Read(path)
    assert table.cells[:4] == [(str(number),) * 3 for number in numbers[:4]]
    assert table.cells[4] == ("60", "1440:00:00", "60")  # Excel's 29 February 1900
    kept, _ = table.write()
    assert Read(kept, table.work / "again").cells == table.cells
    assert b"<v>447700900124</v>" in ZipFile(kept).read("xl/worksheets/sheet1.xml")


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("d-mmm-yy", "1900-01-01 12:00:00"),
        ("[$-409]mmmm yyyy;@", "1900-01-01 12:00:00"),
        (31, "1900-01-01 12:00:00"),
        ("[Red][mm]:ss", "36:00:00"),
        (46, "36:00:00"),
        ('0.0 "days"', "1.5"),
        (r"0.0\h", "1.5"),
        ("[Red]0.00E+00_m", "1.5"),
        ("[$USD] General", "1.5"),
    ],
)
def test_the_number_format_tells_a_date_from_a_number(workbook, code, text):
    assert Read(workbook(["id", "a"], [1, (1.5, code)])).cells == [(text,)]


def test_every_cell_of_a_merged_range_has_its_value(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Table"
    header = ["id", "town", "name"]
    body = [[1, "Oxby", "Al"], [2, None, "Bo"], [3, "Elmford"], [], [4, None, "Bo"]]
    for row in [["Title"], ["Subtitle"], header, *body]:
        sheet.append(row)
    for cells in ("A1:C1", "A2:C2", "B4:B5", "B6:C6", "A8:A9"):
        sheet.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    table = Read(tmp_path / "t.xlsx")
    assert table.cells == [("Oxby", "Al"), ("Oxby", "Bo"), ("Elmford", "Elmford"), ("", "Bo")]
    kept, _ = table.write(0)  # the row that held the value
    assert [[value for value, _ in row] for row in contents(kept)[1:4]] == [
        ["Subtitle", None, None],
        header,
        [2, "Oxby", "Bo"],
    ]


def test_aligned_rows_are_written_in_the_order_of_their_ids(workbook, monkeypatch):
    monkeypatch.setattr("twinless.daemon.tables.store.CHUNK_CELLS", 4)
    table = Read(workbook(["Title"], ["id", "a"], ["d", 1], ["b", 2], ["c", 3], ["a", 4]))
    rows = [[value for value, _ in row] for row in contents(table.write_aligned(0, 1, 3))]
    assert rows == [["Title", None], ["id", "a"], ["a", 4], ["b", 2], ["d", 1]]


def test_the_sheet_is_the_one_with_the_id(workbook):
    table = (["id", "a"], [1, "x"])
    assert Read(workbook(*table, Notes=[["Read me"]], Empty=[])).ids == ["1"]
    path = workbook(*table, Old=[["id", "a"], [2, "y"]])
    assert "Name one in `sheet`" in refusal(path)
    assert Read(path, sheet="old").ids == ["2"]
    assert "one of 'Old', 'Table'" in refusal(path, sheet="New")


def test_cleaning_tells_typed_cells_from_text(workbook):
    rows = [1, 1.234, (MOMENT.date(), "mm/dd/yy")], [2, "1.234", "02/01/2020"]
    clean = {"n": {"number": ","}, "d": {"date": "%d/%m/%Y"}}
    table = Read(workbook(["id", "n", "d"], *rows), clean=clean)
    assert table.cells == [("1.234", "2020-01-02"), ("1234", "2020-01-02")]


def test_a_footer_is_passed_over_and_left_out_of_the_outputs(workbook):
    table = [["id", "a"], [1, 5], [2, 6], ["\u200b", "\xa0"]]
    for footer, below in [
        ("Total sum", [["Total", "sum"], [], [None, "=NOW()"]]),
        ("Total", []),
        (2, [[None, "=SUM(B2:B3)"], [], [None, "Printed today"]]),
    ]:
        read = Read(workbook(*table, *below), footer=footer)
        assert read.ids == ["1", "2"]
        assert len(contents(read.write()[0])) == 3
    assert "row 3 has an ID" in refusal(workbook(*table), footer=1)
    assert "set `footer`" in refusal(workbook(*table, [None, 11]))


def test_a_total_below_numeric_ids_is_not_taken_for_a_row(workbook):
    path = workbook(["id", "a"], [1, 5], [2, 6], ["Summe", 11])
    assert "row 4 has a word in column 'id'" in refusal(path)
    assert Read(path, footer="Summe").ids == ["1", "2"]
    assert Read(path, clean={"id": "text"}).ids == ["1", "2", "Summe"]
    assert Read(workbook(["id", "a"], [1, 5], [2, 6], ["A3", 7])).ids == ["1", "2", "A3"]


def test_a_header_alone_is_a_table_without_rows(workbook):
    table = Read(workbook(["id", "a"]))
    assert table.snapshot.rows == 0
    assert [len(contents(path)) for path in table.write()] == [1, 1]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, "x"], [], ["1", "y"]], "repeated at row 2, row 4"),
        ([[1, "x"], [None, "Total"]], "is empty at row 3"),
        ([[1, "x"], ["id", "a"]], "row 3 repeats the header"),
        ([[110101199003070000, "x"]], "row 2, column 'id' holds a number of more than 15 digits"),
        ([[1, 4111111111111110]], "row 2, column 'a' holds a number of more than 15 digits"),
        ([[None] * 5000 + ["x"]], "the limit is 4,096"),
    ],
)
def test_faults(workbook, rows, message):
    assert message in refusal(workbook(["id", "a"], *rows))


def test_broken_files(workbook, tmp_path):
    for content in (b"id,a\n1,x\n", workbook(["id", "a"]).read_bytes()[:-99]):
        assert "not a complete xlsx" in refusal(saved(tmp_path, content, "broken.xlsx"))


def test_a_date_format_may_not_misread_a_real_date(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    for row in (["id", "v"], [1, dt.date(2024, 3, 1)], [2, "2024-01-03"]):
        book.active.append(row)
    book.save(path)
    assert "column 'v' holds real dates" in refusal(path, clean={"v": {"date": "%Y-%d-%m"}})
    assert Read(path, clean={"v": {"date": "%d/%m/%Y"}}).cells == [("2024-03-01",), ("2024-01-03",)]
