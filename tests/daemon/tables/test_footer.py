"""Text files and sheets have one rule for footers."""

import pytest
import xlsxwriter

from tests.support.sources import Read, refusal, saved


@pytest.fixture(params=["csv", "xlsx"])
def table(request, tmp_path):
    """Saves a table of one row, with these lines below it."""

    def save(*below):
        lines = ["name,id,city", "Ann,1,a", *below]
        if request.param == "csv":
            return saved(tmp_path, "\n".join(lines))
        with xlsxwriter.Workbook(tmp_path / "table.xlsx") as book:
            sheet = book.add_worksheet()
            for row, line in enumerate(lines):
                sheet.write_row(row, 0, line.split(","))
        return tmp_path / "table.xlsx"

    return save


@pytest.mark.parametrize(
    ("footer", "below", "ids"),
    [
        ("Total", ["Totally Ltd,2,b", "Bob,3,"], "123"),
        ("Total", ["Total Care Ltd,2,b", "Bob,3,", "Total: 3,,9", "Printed today"], "123"),
        ("Total", [",Total,9", "Printed today,,"], "1"),
        ("Total, 1", ["Total,1,9"], "1"),
        ("---", ["------", "End"], "1"),
        (2, ["Bob,2,", "Total,,9", "(2 rows affected)"], "12"),
    ],
)
def test_a_footer_is_passed_over(table, footer, below, ids):
    assert Read(table(*below), footer=footer).ids == list(ids)


@pytest.mark.parametrize(
    ("footer", "below", "line"),
    [
        ("Total", ["Total Care Ltd,2,b", "Bob,3,"], 3),
        ("Total", ["Total,2,b"], 3),
        ("Total", [",Total Care,b"], 3),
        ("Total", ["Total,,9", ",3,"], 4),
        (2, ["Bob,2,", "End"], 3),
    ],
)
def test_a_line_that_could_be_a_row_is_never_passed_over(table, footer, below, line):
    assert f" {line} has an ID and could be a row" in refusal(table(*below), footer=footer)
