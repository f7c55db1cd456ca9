"""Cuts the IDs of the removed rows into removal commands."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from twinless.daemon.control.messages import IDS_PER_COMMAND, RemovalCommand

#: A command is cut short at about this size, however few IDs it has.
_COMMAND_BYTES = 2**20


def cut_commands(run: str, job: str, ids: pl.DataFrame) -> Iterator[RemovalCommand]:
    """`ids` has a column for each part of the ID."""
    sizes = sum(column.str.len_bytes().fill_null(0).to_numpy() for column in ids)
    weights = np.maximum(sizes, -(-_COMMAND_BYTES // IDS_PER_COMMAND)).cumsum(dtype=np.int64)
    starts = np.flatnonzero(np.diff(weights // _COMMAND_BYTES, prepend=-1)).tolist()
    for part, (start, stop) in enumerate(zip(starts, [*starts[1:], None], strict=False), 1):
        some = ids[start:stop]
        listed = some.to_series().to_list() if ids.width == 1 else list(map(list, some.rows()))
        yield RemovalCommand(run=run, job=job, part=part, parts=len(starts), ids=listed)
