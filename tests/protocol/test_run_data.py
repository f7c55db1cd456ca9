"""Where a party's hash keys come from, and what it checks in a list of pairs."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from twinless.protocol.errors import SourceChanged
from twinless.protocol.methods.multiset_hash import SumHash
from twinless.protocol.rows.groups import Pairs
from twinless.protocol.rows.table import Snapshot
from twinless.protocol.run.data import RunData


def run_data(cells, store=None, run_key=b"run key", protected=(), match_blank=False, **settings):
    ids, frame = pl.Series([f"id{row}" for row in range(len(cells))]), pl.DataFrame({"x": cells})
    table = SimpleNamespace(
        read=lambda: Snapshot(len(cells), b"digest", ("x",), {}),
        ids=lambda: [ids],
        ids_of=ids.gather,
        cells=lambda rows=None: iter([frame if rows is None else frame[rows]]),
    )
    consent = SimpleNamespace(
        blank_rows_match=match_blank, protected=lambda: np.array(protected, np.int64)
    )
    output = SimpleNamespace(roll_back=lambda: None)
    data = RunData("run", table, {} if store is None else store, consent, output, **settings)
    data.open()
    data.bind(run_key)
    data.id_set.begin(everything=True)
    data.id_set.finish()
    return data


def fingerprints(cells=("f",), **settings):
    """In source order."""
    data = run_data(list(cells), **settings)
    data.fingerprint_chunk(SumHash(12, 1), 0)
    return [data.fingerprints(slot, slot + 1) for slot in np.argsort(data.id_set.common)]


@pytest.mark.parametrize("unordered", [False, True])
def test_whoever_knows_the_run_key_can_hash_only_shared_bags(unordered):
    ours, theirs = (fingerprints(unordered=unordered) for _ in range(2))
    assert (ours == theirs) == unordered


def test_shared_bags_hash_differently_in_every_run():
    one, other = (fingerprints(run_key=key, unordered=True) for key in (b"one", b"other"))
    assert one != other


def test_own_bags_hash_alike_after_a_restart():
    store = {}
    assert fingerprints(store=store) == fingerprints(store=store)


@pytest.mark.parametrize("unordered", [False, True])
def test_blank_and_protected_rows_equal_no_other_and_no_peer_can_hash_them(unordered):
    cells, settings = ["", "", "a", "a", "a"], {"protected": [2], "unordered": unordered}
    ours, theirs = (fingerprints(cells, **settings) for _ in range(2))
    assert len(set(ours[:4])) == 4 and ours[3] == ours[4]
    assert not set(ours[:3]) & set(theirs)
    assert len(set(fingerprints(cells, match_blank=True))) == 2


def test_a_restart_changes_neither_a_blank_rows_fingerprint_nor_the_protected_rows():
    store, cells = {}, ["", "a", "a"]
    first = fingerprints(cells, store=store, protected=[1])
    assert first == fingerprints(cells, store=store, protected=[1])
    with pytest.raises(SourceChanged, match="`protect` changed"):
        fingerprints(cells, store=store, protected=[2])


@pytest.mark.parametrize(
    ("row", "twin", "passes"),
    [(1, 0, True), (2, 0, False), (4, 3, False), (5, 0, False), (0, 5, False)],
    ids=["equal", "different", "blank", "a protected row", "a protected twin"],
)
def test_a_pair_must_be_equal_here_and_able_to_match(row, twin, passes):
    data = run_data(["a", "a", "b", "", "", "a"], protected=[5])
    slots = np.argsort(data.id_set.common)
    assert data.could_be_twins(Pairs(slots[[row]], slots[[twin]])) == passes
