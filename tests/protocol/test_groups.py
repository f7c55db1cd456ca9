from collections import Counter
from random import Random

import numpy as np
import pytest

from twinless.protocol.digests import as_digests
from twinless.protocol.errors import BadMessage, Reason, TwinlessError
from twinless.protocol.rows import groups
from twinless.protocol.rows.groups import Pairs


@pytest.mark.parametrize("seed", range(20))
def test_groups_agree_with_plain_python(seed):
    random = Random(seed)
    kinds = [random.randbytes(16) for _ in range(3)] + [bytes(16), bytes(15) + b"\1"]
    tags = random.choices(kinds, k=seed)
    favoured = random.sample(range(seed), seed)
    ranks = np.array(random.choices([-1, 0, 0, 1], k=seed), np.int64)
    best_first = sorted(favoured, key=ranks.__getitem__)
    stays = {tags[slot]: slot for slot in reversed(best_first)}

    group_of = groups.find_groups(as_digests(b"".join(tags)))
    members = np.array([slot for slot in favoured if group_of[slot] >= 0], np.int64)
    pairs = groups.pair_up(members, group_of[members], ranks[members])

    expected = [(slot, stays[tag]) for slot, tag in enumerate(tags) if stays[tag] != slot]
    assert list(zip(*pairs, strict=True)) == expected
    assert groups.group_sizes(pairs) == Counter(n for n in Counter(tags).values() if n > 1)
    assert np.array_equal(Pairs.unpack("lead", pairs.pack(), seed), pairs)


def packed(*pairs):
    return Pairs(*np.array(pairs).T).pack()


@pytest.mark.parametrize(
    "data", [bytes(7), packed((9, 0)), packed((1, 0), (1, 2)), packed((2, 0), (1, 0))]
)
def test_a_list_names_each_row_once_and_common_rows_only(data):
    with pytest.raises(BadMessage):
        Pairs.unpack("lead", data, 9)


@pytest.mark.parametrize(
    "data", [packed((1, 9)), packed((1, 1)), packed((1, 2), (2, 1)), packed((1, 2), (2, 3))]
)
def test_every_twin_is_a_common_row_that_stays(data):
    with pytest.raises(TwinlessError, match="twin does not stay") as caught:
        Pairs.unpack("lead", data, 9)
    assert (caught.value.reason, caught.value.culprit) == (Reason.REFUSED, "lead")


def test_bits_come_in_the_right_number():
    mask = np.arange(9) % 3 == 0
    assert np.array_equal(groups.unpack_bits("shop", groups.pack_bits(mask), 9), mask)
    for data in (b"", bytes(1), bytes(3)):
        with pytest.raises(BadMessage):
            groups.unpack_bits("shop", data, 9)
