"""What the protocol needs from a party's table. The daemon supplies files, frames and databases."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, TypeAlias

from twinless.protocol.positions import Mask as Mask
from twinless.protocol.positions import Positions as Positions

if TYPE_CHECKING:
    import polars as pl

#: An ID as users give and get it: one text, or one for each ID column.
RowId: TypeAlias = str | list[str]


@dataclass(frozen=True)
class Snapshot:
    """A table as it was read."""

    rows: int
    #: Changes with any cell, with the order of the rows, and with the settings that shape them.
    #: It never leaves the party.
    digest: bytes
    #: The compared columns, under the names that `Table.cells` gives them.
    columns: tuple[str, ...]
    #: The compared columns of each private bag.
    bags: Mapping[str, tuple[str, ...]]
    #: The compared columns of each bag that other parties fill too.
    shared_bags: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: All the columns; and SHA-256 of the file, or of the table's cells.
    names: tuple[str, ...] = ()
    content_digest: bytes = b""


class Table(Protocol):
    """After `read`, every method answers from that snapshot, whatever happens to the source."""

    def read(self) -> Snapshot:
        """Take the snapshot. IDs are unique and not empty, and every cell can be cleaned."""

    def ids(self) -> Iterator[pl.Series]:
        """Every row's ID as canonical text, in source order, a chunk at a time."""

    def ids_of(self, rows: Positions) -> pl.Series:
        """The canonical IDs of `rows`, in that order."""

    def cells(self, rows: Positions | None = None) -> Iterator[pl.DataFrame]:
        """The compared columns as cleaned text without nulls, in source order, in chunks.

        Of all rows, or of the ascending `rows`.
        """

    def preference(self) -> Positions:
        """All rows, those that the keep rule favours first."""

    def canonical_ids(self, ids: Sequence[RowId]) -> pl.Series:
        """The IDs that a request names, in the form that `ids` gives."""
