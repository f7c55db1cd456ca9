"""What the daemon needs from a source, beyond what the protocol needs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from twinless.protocol.rows.table import Positions, Removal, Table

if TYPE_CHECKING:
    import polars as pl


class Source(Table, Protocol):
    """A table for one run. It lives in a process of its own, so every method may block.

    It is made from its `TableSpec`, the run's ID and a private work folder that lasts as long as
    the run. After a crash a new object is made on the same folder; that one may be asked to
    `recover`, `commit` or `roll_back` without `read`.
    """

    def ids_of(self, rows: Positions) -> pl.Series:
        """The canonical IDs of `rows`, in that order."""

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

    def prepare(self, removal: Removal) -> None:
        """Raise `SourceChanged` unless the source is as it was read; see that `commit` can work."""

    def recover(self) -> None:
        """After a crash between `prepare` and the decision: take back what the crash let go."""

    def commit(self) -> None:
        """Apply what `prepare` prepared, if the job changes its source. Safe to repeat."""

    def roll_back(self) -> None:
        """Let go of whatever `prepare` took, if anything. Safe to repeat."""
