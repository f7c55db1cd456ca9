"""Rows below the table on a sheet, such as a total."""

from __future__ import annotations

from twinless.daemon.tables.cleaning import clean
from twinless.daemon.tables.columns import Layout
from twinless.daemon.tables.spec import MAX_FOOTER_LINES
from twinless.daemon.tables.xlsx.sheet import Sheet
from twinless.protocol.errors import InputError
from twinless.protocol.rows.table import Positions


def without_footer(sheet: Sheet, rows: Positions, footer: int | str, layout: Layout) -> Positions:
    """Those of the filled `rows` below the header that come before the `footer`.

    A workbook may come without the footer that its job expects, and no row may be lost then. So a
    row with an ID is passed over only if the job gives the footer's first words.
    """
    if isinstance(footer, str):
        last = rows[-MAX_FOOTER_LINES:]
        lines = (" ".join(" ".join(cells).split()) for cells in sheet.text(last).iter_rows())
        words = " ".join(footer.split())
        found = [row for row, line in zip(last, lines, strict=True) if line.startswith(words)]
        return rows[rows < found[-1]] if found else rows
    end = max(len(rows) - footer, 0)
    ids = [clean(sheet.column("text", rows[end:], layout.names.index(name))) for name in layout.ids]
    for row, *parts in zip(rows[end:], *ids, strict=True):
        if all(parts):
            raise InputError(
                f"row {row + 1} has an ID, but `footer = {footer}` would pass over it. If it is a "
                'row, lower `footer`. If not, give its first words, as in `footer = "Total"`.'
            )
    return rows[:end]


def check_last_row(sheet: Sheet, rows: Positions, layout: Layout) -> None:
    """Refuse a word such as "Total" below IDs that are all numbers, unless `clean` allows it."""
    name = layout.ids[0]
    if len(rows) < 3 or name in layout.cleanings:
        return
    index = layout.names.index(name)
    last = clean(sheet.column("text", rows[-1:], index)).item()
    is_word = last and not any(map(str.isdigit, last))
    if is_word and not sheet.column("number", rows[:-1], index).has_nulls():
        raise InputError(
            f"row {rows[-1] + 1} has a word in column {name!r}, where every other row has a "
            "number. If the table ends above it, set `footer` to its first words. "
            'If it is a row, set `clean` to "text" for this column.'
        )
