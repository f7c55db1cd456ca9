import random

import polars as pl
import pytest

from tests.support.sources import Read, saved
from twinless.daemon.tables import store
from twinless.daemon.tables.csv import source as delimited
from twinless.daemon.tables.values import byte_order


@pytest.mark.parametrize("sort_bytes", [700, 2**20], ids=["on disk", "in memory"])
def test_every_format_gives_the_rows_in_the_order_of_their_ids_bytes(
    tmp_path, monkeypatch, sort_bytes
):
    monkeypatch.setattr(store, "SORT_BYTES", sort_bytes)
    monkeypatch.setattr(store, "_PIECE_BYTES", 200)
    monkeypatch.setattr(store, "CHUNK_CELLS", 16)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 99)
    monkeypatch.setattr(delimited, "_TOP_CHARS", 8)
    ids = [*map(str, range(40)), "Z", "a", "é", "\uffee", "😀"]
    common = sorted(set(ids) - {"3", "17"}, key=str.encode)
    for name, write in {"csv": pl.DataFrame.write_csv, "pq": pl.DataFrame.write_parquet}.items():
        random.Random(name).shuffle(ids)
        path = tmp_path / f"table.{name}"
        write(pl.DataFrame({"id": ids, "a": [f"of\n{one}" for one in ids]}), path)
        aligned = Read(path, tmp_path / name).write_aligned(*sorted(map(ids.index, common)))
        table = Read(aligned, tmp_path / "again", clean={"a": "none"})
        assert (table.ids, table.cells) == (common, [(f"of\n{one}",) for one in common])


def test_the_order_is_that_of_the_cleaned_ids_and_a_moved_last_row_gets_its_line_end(tmp_path):
    table = Read(saved(tmp_path, "Title\r\nid;a\r\nB;x\r\nc;y\r\na;z"), clean={"id": "case"})
    assert table.write_aligned(0, 1, 2).read_bytes() == b"Title\r\nid;a\r\na;z\r\nB;x\r\nc;y\r\n"
    assert table.write_aligned().read_bytes() == b"Title\r\nid;a\r\n"


@pytest.mark.parametrize("prefix", ["", "é" * 20])
@pytest.mark.parametrize("count", [0, 1, 2, 400])
def test_byte_order_of_long_texts_with_the_same_start(prefix, count):
    rng = random.Random(count)
    pieces = ["\0", "a" * 15, "a", "é", "ê", "😀", "\uffee"]
    texts = [prefix + "".join(rng.choices(pieces, k=rng.randint(0, 5))) for _ in range(count)]
    order = byte_order(pl.Series(texts, dtype=pl.String))
    assert [texts[n] for n in order] == sorted(texts, key=str.encode)
