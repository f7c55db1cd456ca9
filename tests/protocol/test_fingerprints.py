from itertools import product
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from twinless.protocol.errors import InputError
from twinless.protocol.methods.base import MAX_TERMS
from twinless.protocol.methods.multiset_hash import SumHash
from twinless.protocol.rows.fingerprints import Bags, Fingerprints, Keys
from twinless.protocol.rows.table import Snapshot

#: Names that polars could take for patterns, and cells that imitate the encoding.
COLUMNS = ("*", "^a$", "a")
ROWS = list(product(["", "1", ":", "1:", "1:1", "0:", "é"], repeat=3))


def fingerprints(rows, slots, bags=None, shared=None, unordered=False):
    snapshot = Snapshot(len(rows), b"", COLUMNS, bags or {}, shared or {})
    frame = pl.DataFrame(rows, schema=COLUMNS, orient="row")
    made = Fingerprints(
        SimpleNamespace(cells=lambda: frame.iter_slices(50)),
        Bags.of(snapshot, unordered, blank_rows_match=True),
        SumHash(12, 8),
        Keys(b"o" * 32, b"u" * 32, b"r" * 32),
        np.array(slots),
        np.zeros(len(rows), bool),
    )
    while made.add_chunk()[0] < len(rows):
        pass
    return made.values.tolist()


@pytest.mark.parametrize(
    ("settings", "meaning"),
    [
        ({}, tuple),
        ({"unordered": True}, lambda row: tuple(sorted(row))),
        ({"bags": {"pair": COLUMNS[:2]}}, lambda row: (*sorted(row[:2]), row[2])),
        ({"shared": {"pair": COLUMNS[:2]}}, lambda row: (*sorted(row[:2]), row[2])),
        ({"shared": {"p": COLUMNS[:1], "q": COLUMNS[1:2]}}, tuple),
    ],
)
def test_fingerprints_are_equal_exactly_when_rows_are(settings, meaning):
    values, meanings = fingerprints(ROWS, range(len(ROWS)), **settings), [*map(meaning, ROWS)]
    assert len(set(values)) == len(set(meanings)) == len(set(zip(values, meanings, strict=True)))


def test_rows_go_to_their_slots_and_the_rest_are_left_out():
    slots = [-1] * len(ROWS)
    slots[3], slots[200], slots[201] = 2, 0, 1
    assert fingerprints(ROWS, slots) == fingerprints([ROWS[200], ROWS[201], ROWS[3]], range(3))


def test_too_many_interchangeable_columns_are_refused():
    snapshot = Snapshot(0, b"", tuple(map(str, range(MAX_TERMS + 1))), {})
    with pytest.raises(InputError, match="interchangeable"):
        Bags.of(snapshot, unordered=True)
