import random

import numpy as np
import pytest

from twinless.protocol.crypto.hashing import split
from twinless.protocol.errors import TwinlessError
from twinless.protocol.psi import okvs, shards
from twinless.protocol.wire.frames import MAX_MESSAGE_BYTES


def round_trip(entries):
    count = len(entries) // okvs.ENTRY_BYTES
    mask = random.Random(count).randbytes(count * okvs.VALUE_BYTES)
    cells = okvs.encode([entries], [[mask]])
    assert len(cells) == okvs.store_bytes(count)
    assert okvs.residues(cells, [entries]) == mask


def test_every_small_size_round_trips():
    for count in range(1, 400):
        round_trip(random.Random(count).randbytes(count * okvs.ENTRY_BYTES))


def test_the_fullest_shard_round_trips_and_fits_a_message():
    count = shards.capacity(shards.SHARD_IDS * 2**16, 2**16)
    round_trip(random.Random(0).randbytes(count * okvs.ENTRY_BYTES))
    assert okvs.store_bytes(count) < MAX_MESSAGE_BYTES - 1024


def test_keys_that_do_not_peel_are_stored_too():
    entries = split(random.Random(0).randbytes(200 * okvs.ENTRY_BYTES), okvs.ENTRY_BYTES)
    same_cells = [entry[:24] + random.Random(entry).randbytes(24) for entry in entries[:20]]
    round_trip(b"".join(entries + same_cells))


def test_a_repeated_key_is_refused():
    with pytest.raises(TwinlessError, match="Run again"):
        okvs.encode([bytes(32) + b"a" * 16, bytes(32) + b"b" * 16], [])


def test_no_cell_is_left_blank_or_comes_out_the_same_twice():
    entries = [random.Random(0).randbytes(20 * okvs.ENTRY_BYTES)]
    cells = split(okvs.encode(entries, []) + okvs.encode(entries, []), okvs.VALUE_BYTES)
    assert len(set(cells)) == len(cells)


@pytest.mark.parametrize("count", [1, 40, 100, 10**4, 10**6, 10**7])
@pytest.mark.parametrize("parts", [2, 4, 39, 1000])
def test_shards_overflow_less_than_once_in_2_to_the_40_runs(count, parts):
    """Sums the binomial distribution's tail, up to where its terms no longer matter."""
    capacity = shards.capacity(count, parts)
    sizes = np.arange(1, min(count, 2 * capacity, capacity + 10**5) + 1)
    ratios = np.log((count - sizes + 1) / sizes / (parts - 1))
    log_chances = count * np.log1p(-1 / parts) + np.cumsum(ratios)
    assert np.exp(log_chances[capacity:]).sum() * parts * 8 < 2**-40
