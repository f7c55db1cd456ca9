"""What the protocol needs from a party's table. The daemon supplies files, frames and databases."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import polars as pl

#: Rows of a table, by their place among its data rows, counted from 0.
Positions: TypeAlias = NDArray[np.signedinteger]
Mask: TypeAlias = NDArray[np.bool_]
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


@dataclass(frozen=True)
class Removal:
    """The rows that a run takes from one table."""

    #: Ascending.
    removed: Positions
    #: Kept rows that may be the twin of a removed one, ascending. They must outlast the removal.
    twins: Positions
    #: At the leader, the row that stays in place of each of `removed`.
    kept_for: Positions | None = None
    #: Those of `removed` that the removal commands leave out, because each is the last of its
    #: group that no earlier command has named.
    spared: Positions = field(default_factory=lambda: np.zeros(0, np.int64))


class Table(Protocol):
    """After `read`, every method answers from that snapshot, whatever happens to the source."""

    def read(self) -> Snapshot:
        """Take the snapshot. IDs are unique and not empty, and every cell can be cleaned."""

    def ids(self) -> Iterator[pl.Series]:
        """Every row's ID as canonical text, in source order, a chunk at a time."""

    def cells(self, rows: Positions | None = None) -> Iterator[pl.DataFrame]:
        """The compared columns as cleaned text without nulls, in source order, in chunks.

        Of all rows, or of the ascending `rows`.
        """

    def preference(self) -> Positions:
        """All rows, those that the keep rule favours first."""

    def canonical_ids(self, ids: Sequence[RowId]) -> pl.Series:
        """The IDs that a request names, in the form that `ids` gives."""


class OutputTransaction(Protocol):
    """Where a removal takes effect."""

    def commanded(self) -> Positions:
        """The rows that the removal commands of earlier runs have named."""

    def ledger_stamp(self) -> bytes:
        """Equal to a peer's only if both remember the same earlier runs."""

    def prepare(self, removal: Removal) -> None:
        """Make sure that the removal can be committed, even after a crash, but show nothing yet."""

    def recover(self) -> None:
        """After a crash between `prepare` and the decision: take back what the crash let go."""

    def roll_back(self) -> None:
        """Undo `prepare`, if there was one. Safe to repeat."""
