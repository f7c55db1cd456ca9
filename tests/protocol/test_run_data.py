"""Where a party's hash keys come from."""

from types import SimpleNamespace

import polars as pl
import pytest

from twinless.protocol.methods.multiset_hash import SumHash
from twinless.protocol.rows.table import Snapshot
from twinless.protocol.run.data import RunData
from twinless.protocol.wire.terms import EVERYTHING

TABLE = SimpleNamespace(
    read=lambda: Snapshot(1, b"digest", ("sex",), {}),
    ids=lambda: [pl.Series(["id"])],
    cells=lambda: iter([pl.DataFrame({"sex": ["f"]})]),
)


def fingerprint(shelf, run_key, spanning):
    data = RunData("run", TABLE, SimpleNamespace(roll_back=lambda: None), shelf, None)
    data.open()
    data.bind(run_key)
    data.id_set.begin(everything=True)
    data.id_set.finish()
    data.begin_fingerprints(SumHash(12, 1), frozenset(spanning))
    data.fingerprint_more()
    return data.fingerprints(0, 1)


@pytest.mark.parametrize(("spanning", "guessable"), [([], False), ([EVERYTHING], True)])
def test_whoever_knows_the_run_key_can_hash_only_spanning_bags(spanning, guessable):
    ours, theirs = (fingerprint({}, b"run key", spanning) for _ in range(2))
    assert (ours == theirs) == guessable


def test_spanning_bags_hash_differently_in_every_run():
    assert fingerprint({}, b"one", [EVERYTHING]) != fingerprint({}, b"other", [EVERYTHING])


def test_own_bags_hash_alike_after_a_restart():
    shelf = {}
    assert fingerprint(shelf, b"run key", []) == fingerprint(shelf, b"run key", [])
