"""Turns one party's cells into the terms of its fingerprints.

    one term for all the bags that only this party fills:  H(own key, their joint encoding)
    one term for each cell of a shared bag:                 H(key of the run and the bag, value)

A method's `MultisetHash` hashes the terms and combines them by a commutative operation, so within a
shared bag it does not matter which column, or which party, holds a value.

A blank or protected row has a single term instead, H(another own key, its ID). So it equals no
other row, and peers cannot tell it from any other, even when a batch is done twice.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import add
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from twinless.protocol.crypto.hashing import derive
from twinless.protocol.errors import InputError
from twinless.protocol.methods.base import MAX_TERMS, MultisetHash, Term
from twinless.protocol.rows.table import Mask, Positions, Snapshot, Table


@dataclass(frozen=True)
class Bags:
    """The columns of each bag."""

    own: tuple[tuple[str, ...], ...]
    shared: dict[str, tuple[str, ...]]
    blank_rows_match: bool = False

    @classmethod
    def of(cls, snapshot: Snapshot, unordered: bool, blank_rows_match: bool = False) -> Self:
        shared = {"": snapshot.columns} if unordered else dict(snapshot.shared_bags)
        own = [] if unordered else list(snapshot.bags.values())
        named = {column for columns in (*own, *shared.values()) for column in columns}
        own += [(column,) for column in snapshot.columns if column not in named]
        if bool(own) + sum(map(len, shared.values())) > MAX_TERMS:
            raise InputError(
                f"more than {MAX_TERMS:,} columns are interchangeable with other parties' columns. "
                "List fewer in `columns`."
            )
        return cls(tuple(own), shared, blank_rows_match)

    def blank(self, cells: pl.DataFrame) -> Mask:
        """The rows that cannot match, because all their cells are empty."""
        if self.blank_rows_match:
            return np.zeros(len(cells), bool)
        return cells.select(pl.all_horizontal(pl.all() == "")).to_series().to_numpy()

    def equal_pairs(
        self, chunks: Iterable[pl.DataFrame], left: Positions, right: Positions
    ) -> bool:
        """Whether no row is blank, and each row in `left` has the own bags of that in `right`."""
        hashes = []
        for cells in chunks:
            if self.blank(cells).any():
                return False
            if self.own:
                hashes.append(self.own_cells(cells).hash_rows().to_numpy())
        return not hashes or np.array_equal(*np.concatenate(hashes)[[left, right]])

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


class Keys(NamedTuple):
    #: For the own bags, and for rows that never match. Neither leaves this party.
    own: bytes
    unique: bytes
    #: The same at every party.
    run: bytes


class Fingerprints:
    """The fingerprints of the common rows, in the agreed order, from chunks in source order."""

    def __init__(
        self,
        table: Table,
        bags: Bags,
        multiset_hash: MultisetHash,
        keys: Keys,
        slots: Positions,
        protected: Mask,
    ) -> None:
        """`slots` gives each source row's place in the agreed order, or -1."""
        self._table, self._bags, self._hash, self._keys = table, bags, multiset_hash, keys
        self._slots, self._protected = slots, protected
        self._chunks, self._progress = table.cells(), (0, 0, 0)
        self.values = np.empty(np.count_nonzero(slots >= 0), f"V{multiset_hash.width}")

    def add_chunk(self) -> tuple[int, int, int]:
        """Returns the source rows done so far, and how many were blank and protected."""
        cells = next(self._chunks)
        start, blanks, protected = self._progress
        stop = start + len(cells)
        common = self._slots[start:stop] >= 0
        rows = start + np.flatnonzero(common)
        if len(rows):
            cells = cells if common.all() else cells.filter(common)
            self._set(rows, self._terms(cells))
            blank, listed = self._bags.blank(cells), self._protected[rows]
            if len(unique := rows[blank | listed]):
                ids = self._table.ids_of(unique).cast(pl.Binary).to_list()
                self._set(unique, [(self._keys.unique, ids)])
            blanks, protected = blanks + int(blank.sum()), protected + int(listed.sum())
        self._progress = stop, blanks, protected
        return self._progress

    def _set(self, rows: Positions, terms: Iterable[Term]) -> None:
        self.values[self._slots[rows]] = np.frombuffer(self._hash(terms), self.values.dtype)

    def _terms(self, cells: pl.DataFrame) -> Iterator[Term]:
        if self._bags.own:
            yield self._keys.own, _encode(self._bags.own_cells(cells))
        for name, columns in self._bags.shared.items():
            key = derive("bag key", self._keys.run, name.casefold())
            for column in columns:
                yield key, cells.get_column(column).cast(pl.Binary).to_list()
