"""What a run needs from its party besides the table: its consent, and a place for the result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from twinless.protocol.rows.groups import Pairs
from twinless.protocol.rows.table import Mask, Positions, RowId


@dataclass(frozen=True)
class Holds:
    """Which pairs this party holds back, and why. Peers are sent `any` alone."""

    not_approved: Mask
    twin_removed: Mask
    #: By the table whose foreign key points at the row.
    referenced: Mapping[str, Mask]
    #: For each pair, the number of its approval in the journal, or 0.
    approvals: NDArray[np.int64]

    @property
    def any(self) -> Mask:
        held: Mask = np.any([self.not_approved, self.twin_removed, *self.referenced.values()], 0)
        return held


@dataclass(frozen=True)
class Removal:
    """What the parties have agreed in a run that looks for duplicates."""

    declared: dict[str, int]
    pairs: Pairs
    holds: Holds
    #: The pairs that any party holds back, and those parties.
    held: Mask
    held_by: Sequence[str]
    #: How many common rows this party kept out of all groups.
    blank: int
    protected: int
    #: Whether any party asked for the `aligned` output.
    aligned: bool


@dataclass(frozen=True)
class Restoration:
    """What the parties have agreed in an undo."""

    #: As from `Consent.wish_undo`.
    wanted: bytes | None
    #: The parties that have yet to ask for the undo. If there are any, nothing is restored.
    missing: Sequence[str]
    declared: dict[str, int]
    aligned: bool


class Consent(Protocol):
    """A party's say in the result. It rests on the job's settings and on earlier runs."""

    #: Whether rows whose compared cells are all empty may be duplicates.
    blank_rows_match: bool

    def protected(self) -> Positions:
        """The rows that never match."""

    def allowance(self) -> int:
        """How many new rows this run may name."""

    def count_new(self, pairs: Pairs) -> int:
        """How many rows `pairs` name that no earlier run of the job has."""

    def rank_twins(self, rows: Positions, groups: Positions) -> NDArray[np.int64]:
        """At the leader: of the `rows` in one group, one with the lowest rank must stay."""

    def use_allowance(self, pairs: Pairs) -> None:
        """Count `pairs` against the limit, whatever becomes of the run."""

    def holds(self, pairs: Pairs) -> Holds:
        """Raises if this party could not remove rows at all."""

    def wish_undo(self, ids: Sequence[RowId] | None) -> bytes | None:
        """Note that this party asks for the undo. Returns hashes of `ids`; None means all rows."""

    def answer_undo(self, wanted: bytes | None) -> tuple[bool, bool]:
        """Whether this party agrees, and whether it has any row to restore."""


class OutputTransaction(Protocol):
    """All that a run changes at one party: its table, files, removal commands and record.

    Nothing shows before `commit`. After a crash, a new object may be asked to `recover`, `commit`
    or `roll_back`; each of those is safe to repeat.
    """

    def begin(self) -> str | None:
        """Take the lock on the record of removals, or else name the run that holds it."""

    def restore(self, wanted: bytes | None) -> Mask:
        """In an undo: put the rows back, read the table again, and say which rows are now kept."""

    def prepare(self, result: Removal | Restoration, common: Positions) -> None:
        """Make sure that the result can be committed, even after a crash."""

    def recover(self) -> None:
        """After a crash between `prepare` and the decision: take the table's locks again."""

    def commit(self) -> object:
        """Returns the party's summary of the run."""

    def roll_back(self) -> None: ...
