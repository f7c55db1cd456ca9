from hashlib import blake2b

import pytest

from tests.support.alignment import SALT, id_set, numbered
from twinless.protocol.crypto.hashing import split
from twinless.protocol.errors import TwinlessError

IDS = [*numbered(3000), "007", "7", "é", "x\0", "x", "long" * 1000]


def digest(text):
    return blake2b(SALT + text.encode(), digest_size=16, person=b"twinless id").digest()


def finished(held, ids):
    held.begin(False)
    held.mark(b"".join(map(digest, ids)))
    held.finish()
    return held


def test_common_rows_come_in_the_order_of_their_digests():
    assert any(digest(text).endswith(b"\0") for text in IDS)
    held = finished(id_set(IDS), IDS)
    assert [IDS[at] for at in held.common] == sorted(IDS, key=digest)
    assert held.common.dtype == "int32"


def test_narrowing_keeps_source_positions():
    held = finished(id_set(IDS, only=["id2999", "7", "id3", "absent"]), IDS)
    assert len(held) == 3
    assert sorted(held.common) == [3, 2999, 3001]


def test_shards_hold_each_digest_once_and_fresh_padding():
    held, real = id_set(IDS), set(map(digest, IDS))
    items = split(b"".join(held.shard(index, 7, 600) for index in range(7)), 16)
    assert len(set(items)) == len(items) == 7 * 600
    assert [item for item in items if item in real] == sorted(real)
    assert held.shard(0, 7, 600) != held.shard(0, 7, 600)


def test_an_overfull_shard_fails_rather_than_drop_ids():
    with pytest.raises(TwinlessError, match="Run again"):
        id_set(IDS).shard(0, 2, 100)


@pytest.mark.parametrize("ids", [[], IDS[:1], IDS])
def test_save_and_restore(ids):
    before, after = id_set(ids), id_set(ids)
    saved = finished(before, ids[::3]).save()
    after.restore(saved)
    assert list(after.common) == list(before.common)
    assert len(saved) <= len(ids) / 8 + 18


def test_a_record_of_something_else_is_refused():
    saved = finished(id_set(IDS), IDS[:9]).save()
    for held, record in [
        (id_set(IDS, salt=b"another run"), saved),
        (id_set([*IDS[1:], "new"]), saved),
        (id_set(IDS), saved[:-1]),
        (id_set(IDS), b"\x02" + saved[1:]),
    ]:
        with pytest.raises(TwinlessError, match="does not fit"):
            held.restore(record)
