from collections import Counter
from random import Random

import numpy as np
import pytest

from twinless.protocol.digests import as_digests
from twinless.protocol.errors import BadMessage, TwinlessError
from twinless.protocol.rows import groups as removal


@pytest.mark.parametrize("seed", range(20))
def test_groups_agree_with_plain_python(seed):
    random = Random(seed)
    kinds = [random.randbytes(16) for _ in range(3)] + [bytes(16), bytes(15) + b"\1"]
    tags = random.choices(kinds, k=seed)
    favoured = random.sample(range(seed), seed)
    first = {tags[slot]: slot for slot in reversed(favoured)}
    keepers = removal.find_keepers(as_digests(b"".join(tags)), np.array(favoured, np.int64))
    assert keepers.tolist() == [first[tag] for tag in tags]
    removed = keepers != np.arange(seed)
    sizes = Counter(size for size in Counter(tags).values() if size > 1)
    assert removal.group_sizes(keepers[removed]) == sizes
    assert (removal.decode_list("lead", removal.encode_list(removed), seed) == removed).all()


@pytest.mark.parametrize("bits", [b"", b"\x00", b"\x00\x40", b"\x00\x00\x00"])
def test_a_list_names_common_rows_only(bits):
    with pytest.raises(BadMessage):
        removal.decode_list("lead", bits, 9)


def twins(local_hash, removed):
    found = removal.find_twins("lead", np.array(local_hash, np.uint64), np.array(removed, bool))
    return np.flatnonzero(found).tolist()


def test_every_removed_row_leaves_a_twin():
    assert twins([5, 9, 5, 5, 1], [0, 0, 1, 0, 0]) == [0, 3]
    assert twins([5, 9], [0, 0]) == []
    for removed in ([0, 1, 1, 0], [1, 0, 1, 0], [0, 0, 1, 1]):
        with pytest.raises(TwinlessError, match="no twin"):
            twins([5, 9, 5, 1], removed)


def test_max_removed_is_a_share_that_may_be_reached():
    for allowed in [(29, 100, 0.29), (0, 0, 0), (99, 100, None)]:
        removal.check_share(*allowed)
    with pytest.raises(TwinlessError, match="30 of 100"):
        removal.check_share(30, 100, 0.29)
