"""All that a process needs to commit a change that another process prepared."""

from __future__ import annotations

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from twinless.protocol.errors import TwinlessError

FORMAT = 1


@dataclass(frozen=True)
class Promise:
    table: str
    id_columns: Sequence[str]
    #: The ID digests of the rows that move, and of the twins that must stay.
    rows: pl.Series
    twins: pl.Series
    #: The run whose rows leave the archive. Without one, the rows enter it.
    restores: str | None = None

    def to_bytes(self) -> bytes:
        """A line of JSON, then the rows and the twins as the first column of an Arrow file."""
        head = [FORMAT, self.table, list(self.id_columns), len(self.rows)]
        if self.restores is not None:
            head.append(self.restores)
        body = io.BytesIO()
        pl.concat([self.rows, self.twins]).to_frame().write_ipc(body, compression="zstd")
        return json.dumps(head).encode() + b"\n" + body.getbuffer()

    @classmethod
    def from_bytes(cls, data: bytes) -> Promise:
        head, _, body = data.partition(b"\n")
        try:
            version, table, id_columns, count, *restores = json.loads(head)
            if version == FORMAT:
                digests = pl.read_ipc(body).to_series()
                return cls(table, id_columns, digests[:count], digests[count:], *restores)
        except (TypeError, ValueError, OSError, pl.exceptions.PolarsError):
            pass
        raise TwinlessError(
            "the journal's record of this run's rows is damaged, or from a later version. Put the "
            "journal back from a backup, or finish the run with the version that began it."
        )
