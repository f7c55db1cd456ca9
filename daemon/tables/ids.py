"""Row IDs: their one text, and the search for repeated ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from twinless.daemon.tables.cleaning import clean
from twinless.daemon.tables.columns import Layout
from twinless.daemon.tables.spec import ID_JOINER
from twinless.daemon.tables.values import BadCell, refuse
from twinless.protocol.errors import InputError
from twinless.protocol.rows.table import Positions, RowId

_MANTISSA_BITS: dict[type, int] = {pl.Float16: 11, pl.Float32: 24, pl.Float64: 53}


def joined(ids: pl.DataFrame) -> pl.Series:
    """IDs of one or several columns, each as one text."""
    return ids.select(pl.concat_str(pl.all(), separator=ID_JOINER)).to_series()


def canonical(chunk: pl.DataFrame, layout: Layout) -> pl.Series:
    """Each row's ID, or null where it or a part of it is empty. Raises `BadCell`."""
    parts = []
    for name in layout.ids:
        column = chunk[name]
        if column.dtype.is_float():
            column = column.fill_nan(None)
            refuse(
                column.abs() >= 2.0 ** _MANTISSA_BITS[type(column.dtype)],
                name,
                "holds an ID too long for a floating-point number, which may have lost digits. "
                "Export the column again, as text or integers.",
            )
        part = clean(column, layout.cleanings.get(name, ()))
        if len(layout.ids) > 1:
            refuse(
                part.str.contains(ID_JOINER, literal=True),
                name,
                "holds the control character U+001F, which joins the parts of an ID. Remove it.",
            )
        parts.append(part.set(part == "", None))
    return pl.select(pl.concat_str(parts, separator=ID_JOINER).alias("id")).to_series()


def requested(ids: Sequence[RowId], layout: Layout) -> pl.Series:
    """The canonical form of IDs that a user gave."""
    width = len(layout.ids)
    rows = [given.split(ID_JOINER, width - 1) if isinstance(given, str) else given for given in ids]
    for number, parts in enumerate(rows, 1):
        if len(parts) != width:
            raise InputError(
                f"ID {number:,} of the request has {len(parts)} part(s). "
                f"Give one for each of the job's ID columns: {', '.join(layout.ids)}."
            )
    frame = pl.DataFrame(rows, schema=dict.fromkeys(layout.ids, pl.String), orient="row")
    try:
        found = canonical(frame, layout)
        refuse(found.is_null(), "", "is empty. Take it out.")
    except BadCell as bad:
        raise InputError(f"ID {bad.row + 1:,} of the request {bad}") from None
    return found


def repeats(
    hashes: NDArray[np.uint64], ids_of: Callable[[Positions], pl.Series]
) -> tuple[int, list[list[int]]]:
    """How many rows repeat an earlier ID, and the rows of some such IDs.

    Only hashes are held for the whole table; the IDs of a few suspects settle the matter.
    """
    ordered = np.sort(hashes)
    again = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(again):
        return 0, []
    rows = np.flatnonzero(np.isin(hashes, np.unique(again)[:32]))[:1024]
    groups = pl.DataFrame({"id": ids_of(rows), "row": rows}).group_by("id", maintain_order=True)
    found = [group for group in groups.agg("row")["row"].to_list() if len(group) > 1]
    return len(again), found
