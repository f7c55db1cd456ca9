"""Lines below the table, such as a total or "(2 rows affected)".

A file may come without the footer that its job expects, and no row may be lost then. So a line
that looks like a row is passed over only if it starts with the words that the job gives.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from twinless.daemon.tables.csv.records import Dialect
from twinless.daemon.tables.values import BadCell


def footer_start(last: Sequence[str], footer: int | str, dialect: Dialect, width: int) -> int:
    """How many of a file's `last` records, none of them blank, come before its `footer`."""
    if isinstance(footer, int):
        start = max(len(last) - footer, 0)
        for row in range(start, len(last)):
            if len(dialect.cells(last[row]) or ()) == width:
                raise BadCell(
                    row,
                    "",
                    f"has the cells of a row, but `footer = {footer}` would pass over it. If it is "
                    'a row, lower `footer`. If not, give its first words: `footer = "Total"`.',
                )
        return start
    lead = f" \t{dialect.separator}{dialect.quote}"
    # Whole words: a trailer "T" is not the ID T123.
    words = re.compile(re.escape(footer.lstrip(lead)) + r"(?:(?<!\w)|(?!\w))")
    found = [row for row, record in enumerate(last) if words.match(record.lstrip(lead))]
    start = max(found, default=len(last))
    for row in range(start + 1, len(last)):
        cells = dialect.cells(last[row]) or ()
        # Spreadsheets pad the lines of a footer with empty cells.
        if len(cells) == width < 2 * sum(bool(cell.strip()) for cell in cells):
            raise BadCell(
                row,
                "",
                "looks like a row, but is below the line that `footer` names. "
                "Correct `footer`, or take out the lines that are not rows.",
            )
    return start
