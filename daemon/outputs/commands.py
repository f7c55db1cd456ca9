"""Cuts the IDs of the removed or restored rows into commands."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from twinless.daemon.control.messages import IDS_PER_COMMAND, RemovalCommand, RowId
from twinless.daemon.tables.spec import ID_JOINER

#: A command is cut short at about this size, however few IDs it has.
_COMMAND_BYTES = 2**20


def removal_commands(
    run: str, job: str, ids: pl.Series, kept_ids: pl.Series, *, split: bool = True
) -> Iterator[RemovalCommand]:
    """The IDs are as the source writes them. With `split`, `ID_JOINER` separates their parts."""
    return _commands(run, job, split, ids=ids, kept_ids=kept_ids)


def restore_commands(
    run: str, job: str, ids: pl.Series, *, split: bool = True
) -> Iterator[RemovalCommand]:
    return _commands(run, job, split, restore=ids)


def _commands(run: str, job: str, split: bool, **fields: pl.Series) -> Iterator[RemovalCommand]:
    frame = pl.DataFrame(fields).cast(pl.String)
    sizes = sum(column.str.len_bytes().to_numpy() for column in frame)
    weights = np.maximum(sizes, -(-_COMMAND_BYTES // IDS_PER_COMMAND)).cumsum(dtype=np.int64)
    starts = np.flatnonzero(np.diff(weights // _COMMAND_BYTES, prepend=-1)).tolist()
    for part, (start, stop) in enumerate(zip(starts, [*starts[1:], None], strict=False), 1):
        listed = {column.name: _listed(column, split) for column in frame[start:stop]}
        yield RemovalCommand.model_validate(
            {"run": run, "job": job, "part": part, "parts": len(starts), "ids": [], **listed}
        )


def _listed(ids: pl.Series, split: bool) -> list[RowId]:
    return [row.split(ID_JOINER) if split and ID_JOINER in row else row for row in ids.to_list()]
