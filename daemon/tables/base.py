"""What the daemon needs from a source, beyond what the protocol needs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from twinless.protocol.rows.table import Positions, Snapshot, Table

if TYPE_CHECKING:
    import polars as pl


class Source(Table, Protocol):
    """A table for one run. It lives in a process of its own, so every method may block.

    It is made from its `TableSpec`, the run's ID and a private work folder. Preparing a change
    gives a *promise*: all that its commit needs, which the caller stores. After a crash a new
    object may be asked to `recover`, `commit` or `roll_back`, without `read` or the folder's files.
    """

    #: What the last `read` returned.
    snapshot: Snapshot

    def texts(self, rows: Positions, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """`columns` of the ascending `rows`, as text that is not cleaned, in chunks."""

    def written_ids(self, rows: Positions) -> pl.DataFrame:
        """The ID columns of `rows`, in that order, as text and as the source spells them."""

    def sample(self, rows: Positions) -> list[dict[str, str]]:
        """The ID and compared columns of a few rows, for a person to look at."""

    def write(self, removed: Positions, folder: Path) -> None:
        """Write `kept` and `removed` into `folder`, in the source's format (CSV for a database)."""

    def write_aligned(self, rows: Positions, folder: Path) -> None:
        """Write the ascending `rows` as `aligned`, sorted by the bytes of their canonical IDs."""

    def check_privileges(self) -> None:
        """Raise if the source cannot be changed as the job asks. This changes nothing."""

    def referenced(self, rows: Positions) -> dict[str, Positions]:
        """By table, those of the ascending `rows` at which another row has a foreign key.

        Empty unless the job deletes. Raises if a delete from the table could not be undone.
        """

    def prepare(self, removed: Positions, twins: Positions) -> bytes:
        """Raise `SourceChanged` unless these ascending rows are as they were read.

        If the job deletes, do so in a transaction that stays open. Returns the promise, which is
        empty if there is nothing to commit.
        """

    def archived(self, run: str) -> pl.DataFrame:
        """The `id` (canonical) and `written` ID of each row that `run` has in the archive.

        It needs no `read`, and does not depend on `apply`. In a database, `canonical_ids` works
        after it as after `read`.
        """

    def prepare_restore(self, run: str, ids: pl.Series) -> bytes:
        """Move back the archived rows of `run` with these canonical IDs; return the promise.

        The transaction stays open, and a later `read` sees the rows through it.
        """

    def recover(self, promise: bytes) -> None:
        """After a crash between the promise and the decision: take the locks again, if possible."""

    def commit(self, promise: bytes) -> None:
        """Keep the promise, unless the database shows that this has happened. Safe to repeat."""

    def roll_back(self) -> None:
        """Let go of whatever was prepared, if anything. Safe to repeat."""
