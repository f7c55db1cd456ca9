"""Rows below the table on a sheet, such as a total."""

from __future__ import annotations

from twinless.daemon.tables.cleaning import clean
from twinless.daemon.tables.columns import Layout
from twinless.daemon.tables.footer import AS_LIST, footer_start
from twinless.daemon.tables.spec import MAX_FOOTER_LINES, Footer
from twinless.daemon.tables.values import BadCell
from twinless.daemon.tables.xlsx.sheet import Sheet
from twinless.protocol.errors import InputError
from twinless.protocol.rows.table import Positions


def without_footer(sheet: Sheet, rows: Positions, footer: Footer, layout: Layout) -> Positions:
    """Those of the filled `rows` below the header that come before the `footer`."""
    if not footer:
        return rows
    last = rows[-MAX_FOOTER_LINES:]
    try:
        start = footer_start(sheet.text(last).rows(), footer, layout, len(layout.names))
    except BadCell as bad:
        raise InputError(f"row {last[bad.row] + 1} {bad}") from None
    return rows[: len(rows) - len(last) + start]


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
            f"number. If the table ends above it, set `footer` to its first words. {AS_LIST} "
            'If it is a row, set `clean` to "text" for this column.'
        )
