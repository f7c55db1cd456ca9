"""The rows that a job's `protect` file lists: different people who look alike."""

from functools import cached_property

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
        return self._unknown

    @cached_property
    def _unknown(self) -> int:
        """A run asks at its start and for its summary, and the search reads every ID."""
        lacking = ~self._ids.is_in(self._source.ids_of(self.rows()).implode())
        places, unknown = lacking.arg_true(), self._ids.filter(lacking)
        whole, first_cell = _loose(unknown), _loose(unknown.str.replace("[,;| ].*", ""))
        for chunk in self._source.ids() if len(unknown) else ():
            present = _loose(chunk).implode()
            if len(slips := places.filter(whole.is_in(present) | first_cell.is_in(present))):
                raise InputError(
                    f"{self._path}, which `protect` names: the ID in place {slips[0] + 1:,} is not "
                    "in the source, but looks like one that the source spells differently. Write "
                    "one ID a line, with its letter case and leading zeros, and nothing after it. "
                    "If its row has left the source, take it off the list."
                )
        return unknown.n_unique()


def _loose(ids: pl.Series) -> pl.Series:
    """Without letter case, leading zeros, and the ".0" of a spreadsheet."""
    return ids.str.to_lowercase().str.replace_all(r"\.0+\b|\b0+\B", "")
