import random

import pytest

from twinless.protocol.digests import as_digests, sort_order


@pytest.mark.parametrize("count", [0, 1, 2, 255, 256, 257, 5000])
@pytest.mark.parametrize("varying", [range(16), [], [0], [7], [8], [15], [0, 6, 7, 15]], ids=str)
def test_the_order_is_stable_and_exact_whichever_bytes_differ(count, varying):
    rng = random.Random(count)
    items = [
        bytes(rng.choice(b"\x00\x01\x80\xff") if at in varying else 0 for at in range(16))
        for _ in range(count)
    ]
    digests = as_digests(b"".join(items))
    assert digests.tolist() == items
    assert sort_order(digests).tolist() == sorted(range(count), key=items.__getitem__)
