"""Lines below the table, such as a total or "(2 rows affected)"."""

from __future__ import annotations

from collections.abc import Sequence

from twinless.daemon.tables.csv.records import Dialect
from twinless.daemon.tables.values import BadCell


def footer_start(last: Sequence[str], footer: int | str, dialect: Dialect, width: int) -> int:
    """How many of a file's `last` records, none of them blank, come before its `footer`.

    A file may come without the footer that its job expects, and no row may be lost then. So a
    line with the cells of a row is passed over only if the job gives the footer's first words.
    """
    if isinstance(footer, str):
        lead = f" \t{dialect.separator}{dialect.quote}"
        found = (
            n for n, line in enumerate(last) if line.lstrip(lead).startswith(footer.lstrip(lead))
        )
        return max(found, default=len(last))
    start = max(len(last) - footer, 0)
    for row in range(start, len(last)):
        if len(dialect.cells(last[row]) or ()) == width:
            raise BadCell(
                row,
                "",
                f"has the cells of a row, but `footer = {footer}` would pass over it. If it is a "
                'row, lower `footer`. If not, give its first words, as in `footer = "Total"`.',
            )
    return start
