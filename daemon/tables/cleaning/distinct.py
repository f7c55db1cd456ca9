"""Doing costly work once for each different value, and only in the cells that need it."""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

Change = Callable[[pl.Series], pl.Series]


def change_where(cells: pl.Series, chosen: pl.Series, change: Change) -> pl.Series:
    """`cells`, with `change` applied to the distinct values of the `chosen` ones."""
    if not chosen.any():
        return cells
    rows = chosen.arg_true()
    picked = cells.gather(rows)
    values = picked.unique()
    if len(values) > len(picked) // 2:  # looking the results up would cost more than it saves
        return cells.clone().scatter(rows, change(picked))
    return cells.clone().scatter(rows, picked.replace_strict(values, change(values)))


def each(change: Callable[[str], str | None]) -> Change:
    """A change that is made in Python, cell by cell."""
    return lambda cells: pl.Series(cells.name, map(change, cells.to_list()), pl.String)


def not_ascii(cells: pl.Series) -> pl.Series:
    return cells.str.len_bytes() != cells.str.len_chars()
