"""Lines below the table in a text file or on a sheet, such as a total or "(2 rows affected)".

A file may come without the footer that its job expects, and no row may be lost then. So a line
that could be a row is passed over only if the job's `footer` spells out its ID.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from twinless.daemon.tables.columns import Layout
from twinless.daemon.tables.spacing import tidy
from twinless.daemon.tables.spec import Footer
from twinless.daemon.tables.values import BadCell

#: A whole word or one symbol. Separators and quotes do not count.
_WORD = re.compile(r"""\w+|[^\w\s,;|"']""")
AS_LIST = 'For several lines, give a list, such as ["Total", "Source: CRM"].'


def footer_start(last: Sequence[Sequence[str]], footer: Footer, layout: Layout, width: int) -> int:
    """How many of the `last` filled lines come before the `footer`. A row has `width` cells.

    Raises `BadCell` for a line of the footer that could be a row.
    """
    if isinstance(footer, int):
        texts, start = [], max(len(last) - footer, 0)
    else:
        texts = [_words(text) for text in ([footer] if isinstance(footer, str) else footer)]
        start = min(
            max((at for at, line in enumerate(last) if _starts(line, text)), default=len(last))
            for text in texts
        )
    id_columns = [layout.names.index(name) for name in layout.ids]
    for at, line in enumerate(last[start:], start):
        parts = [tidy(cell) for index, cell in enumerate(line) if index in id_columns]
        could_be_row = len(line) == width and all(parts)
        id_words = set(_words(*parts) or parts)
        if could_be_row and not any(_starts(line, it) and id_words <= set(it) for it in texts):
            raise BadCell(
                at,
                "",
                "has an ID and could be a row, but `footer` would pass over it. If it is a row, "
                "correct `footer`. If not, take the line out, or set `footer` to its first words, "
                f"with all that it has in the ID column. {AS_LIST}",
            )
    return start


def _starts(line: Sequence[str], words: list[str]) -> bool:
    return _words(*line)[: len(words)] == words


def _words(*cells: str) -> list[str]:
    return _WORD.findall(tidy(" ".join(cells)))
