from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from twinless.daemon.runs.ledger import Ledger
from twinless.protocol.errors import TwinlessError

TABLE = SimpleNamespace(ids=lambda: [pl.Series(["a"]), pl.Series(["b", "c"])])
#: Version 1 of an entry that names the ID "b".
PINNED = bytes.fromhex("01019c1785726ebc6c")


def ledger(folder, run):
    return Ledger(folder / "job" / run, folder / f"{run}.draft", TABLE)


def test_an_entry_counts_only_once_it_is_committed(tmp_path):
    first = ledger(tmp_path, "first")
    first.prepare(np.array([1]))
    assert first.commanded().tolist() == []
    first.commit()
    first.commit()
    assert (tmp_path / "job" / "first").read_bytes() == PINNED
    assert ledger(tmp_path, "second").commanded().tolist() == [1]


def test_overlapping_runs_both_count(tmp_path):
    runs = [ledger(tmp_path, name) for name in ("first", "second")]
    for row, run in zip((0, 2), runs, strict=True):
        run.prepare(np.array([row]))
    for run in runs:
        run.commit()
    assert runs[0].commanded().tolist() == [0, 2]


def test_stamps_agree_only_on_the_same_entries_and_hide_an_empty_ledger(tmp_path):
    parties = [tmp_path / name for name in ("bank", "shop", "new")]
    for folder, run in zip(parties, ("first", "first", "other"), strict=True):
        folder.mkdir()
        assert ledger(folder, run).stamp() != ledger(folder, run).stamp()
        ledger(folder, run).prepare(np.array([1]))
        ledger(folder, run).commit()
    bank, shop, new = (ledger(folder, "next").stamp() for folder in parties)
    assert bank == shop != new
    assert bank != ledger(parties[0], "later").stamp()


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "job").mkdir()
    (tmp_path / "job" / "run").write_bytes(b"\x02" + PINNED[1:])
    with pytest.raises(TwinlessError, match="newer twinless"):
        ledger(tmp_path, "next").commanded()
