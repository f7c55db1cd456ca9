"""Put back the rows that a run deleted, at this party alone."""

from collections.abc import Sequence
from pathlib import Path

from twinless.daemon.tables.spec import TableSpec
from twinless.daemon.tables.sql.promise import Promise
from twinless.daemon.tables.sql.source import DatabaseSource
from twinless.protocol.rows.table import RowId


def undo(spec: TableSpec, run: str, ids: Sequence[RowId] | None = None) -> int:
    """Move the run's rows, or those of them with `ids`, back from the archive, and count them."""
    source = DatabaseSource(spec, run, Path())  # only `read` uses the work folder
    archived = source.archived(run)["id"]
    promise = source.prepare_restore(run, archived if ids is None else source.canonical_ids(ids))
    source.commit(promise)
    return len(Promise.from_bytes(promise).rows) if promise else 0
