import pytest
import xlsxwriter

from tests.support.sources import saved


@pytest.fixture(params=["csv", "xlsx"])
def lines(request, tmp_path):
    """Saves lines of cells with commas between them, as a text file or as a sheet."""

    def save(*rows):
        if request.param == "csv":
            return saved(tmp_path, "\n".join(rows))
        with xlsxwriter.Workbook(tmp_path / "table.xlsx") as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row.split(","))
        return tmp_path / "table.xlsx"

    return save
