"""The rows that a job's `protect` file lists: different people who look alike."""

import numpy as np
import polars as pl

from twinless.daemon.control.id_list import read_id_file
from twinless.daemon.settings.config import Job
from twinless.daemon.tables.base import Source
from twinless.protocol.errors import InputError
from twinless.protocol.rows.table import Positions


class ProtectList:
    def __init__(self, job: Job, source: Source) -> None:
        """`source` has been read."""
        path = job.protect
        self._path, self._source = path, source
        ids = read_id_file(path, job.id_columns) if path else []
        try:
            self._ids = source.canonical_ids(ids) if ids else pl.Series([], dtype=pl.String)
        except InputError as error:
            raise InputError(f"{path}, which `protect` names: {error}") from None

    def rows(self) -> Positions:
        listed, chunks = self._ids.implode(), self._source.ids() if len(self._ids) else ()
        masks = [chunk.is_in(listed).to_numpy() for chunk in chunks]
        return np.flatnonzero(np.concatenate([np.zeros(0, bool), *masks]))

    def count_unknown(self) -> int:
        """How many of the IDs the source lacks. Raises if one may be a slip for an ID that it has.

        A listed person may have left, so an unknown ID is no fault by itself.
        """
        unknown = self._ids.filter(~self._ids.is_in(self._source.ids_of(self.rows()).implode()))
        if len(unknown):
            first_cells = unknown.str.replace("[,;| ].*", "")
            guesses = _loose(pl.concat([unknown, first_cells])).implode()
            if any(_loose(chunk).is_in(guesses).any() for chunk in self._source.ids()):
                raise InputError(
                    f"{self._path}, which `protect` names, has an ID that the source spells "
                    "differently, so that row would not be protected. Write one ID a line, with "
                    "the source's letter case and leading zeros, and nothing after it."
                )
        return unknown.n_unique()


def _loose(ids: pl.Series) -> pl.Series:
    """Without letter case, leading zeros, and the ".0" of a spreadsheet."""
    return ids.str.to_lowercase().str.replace_all(r"\.0+\b|\b0+\B", "")
