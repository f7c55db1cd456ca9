"""Turns one party's cells into the terms of its fingerprints.

    one term for all the bags that only this party fills:  H(own key, their joint encoding)
    one term for each cell of a bag that spans parties:     H(key of the run and the bag, value)

A method's `MultisetHash` hashes the terms and combines them by a commutative operation, so within a
spanning bag it does not matter which column, or which party, holds a value.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import add
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from twinless.protocol.crypto.hashing import derive
from twinless.protocol.errors import InputError
from twinless.protocol.methods.base import MAX_TERMS, MultisetHash, Term
from twinless.protocol.rows.table import Positions, Snapshot
from twinless.protocol.wire.terms import EVERYTHING, bag_label


@dataclass(frozen=True)
class Bags:
    """The columns of each bag."""

    own: tuple[tuple[str, ...], ...]
    shared: dict[bytes, tuple[str, ...]]

    @classmethod
    def of(cls, snapshot: Snapshot, spanning: frozenset[bytes]) -> Self:
        if EVERYTHING in spanning:
            bags = {EVERYTHING: snapshot.columns}
        else:
            bags = {bag_label(name): columns for name, columns in snapshot.bags.items()}
        named = {column for columns in bags.values() for column in columns}
        own = [columns for label, columns in bags.items() if label not in spanning]
        own += [(column,) for column in snapshot.columns if column not in named]
        shared = {label: columns for label, columns in bags.items() if label in spanning}
        if bool(own) + sum(map(len, shared.values())) > MAX_TERMS:
            raise InputError(
                f"more than {MAX_TERMS:,} columns are interchangeable with other parties' columns. "
                "List fewer in `columns`."
            )
        return cls(tuple(own), shared)

    def own_cells(self, cells: pl.DataFrame) -> pl.DataFrame:
        """The cells of each row's own bags, sorted within each bag."""
        values: list[pl.Expr] = []
        for bag in self.own:
            # By place, because polars would take some names for patterns.
            members = [pl.nth(cells.get_column_index(column)) for column in bag]
            if len(members) > 1:
                ordered = pl.concat_list(members).list.sort()
                members = [ordered.list.get(index) for index in range(len(bag))]
            values += members
        return cells.select(value.alias(str(place)) for place, value in enumerate(values))


def _encode(cells: pl.DataFrame) -> Iterator[bytes]:
    """Each row as the lengths of all its cells, then the cells."""
    lengths = cells.select(pl.all().str.len_bytes()).to_numpy(order="c").astype("<u4")
    texts = cells.select(pl.concat_str(pl.all()).cast(pl.Binary)).to_series()
    return map(add, lengths.view(f"V{4 * cells.width}").ravel().tolist(), texts.to_list())


class Fingerprints:
    """The fingerprints of the common rows, in the agreed order, from chunks in source order."""

    def __init__(
        self, bags: Bags, fold: MultisetHash, own_key: bytes, run_key: bytes, slots: Positions
    ) -> None:
        """`slots` gives each source row's place in the agreed order, or -1."""
        self._bags, self._fold, self._own_key, self._slots = bags, fold, own_key, slots
        self._bag_keys = {label: derive("bag key", run_key, label) for label in bags.shared}
        common = int(np.count_nonzero(slots >= 0))
        self.values = np.empty(common, f"V{fold.width}")
        #: A quick hash of each row's own bags, for the check that a removed row leaves a twin.
        self.local_hash: NDArray[np.uint64] = np.zeros(common, np.uint64)
        self.rows_seen = 0

    def add(self, cells: pl.DataFrame) -> None:
        slots = self._slots[self.rows_seen : self.rows_seen + len(cells)]
        self.rows_seen += len(cells)
        wanted = slots >= 0
        if not wanted.all():
            cells, slots = cells.filter(wanted), slots[wanted]
        if not len(slots):
            return
        own = self._bags.own_cells(cells)
        if own.width:
            self.local_hash[slots] = own.hash_rows().to_numpy()
        self.values[slots] = np.frombuffer(self._fold(self._terms(own, cells)), self.values.dtype)

    def _terms(self, own: pl.DataFrame, cells: pl.DataFrame) -> Iterator[Term]:
        if own.width:
            yield self._own_key, _encode(own)
        for label, columns in self._bags.shared.items():
            for column in columns:
                yield self._bag_keys[label], cells.get_column(column).cast(pl.Binary).to_list()
