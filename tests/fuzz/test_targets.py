"""The fuzzer's targets on a few thousand seeded inputs, without the fuzzer."""

from random import Random

import pytest

from tests.fuzz import targets
from twinless.protocol.run.states import State
from twinless.protocol.wire.codec import pack

ODD_VALUES = [None, True, -1, 2**64 - 1, 0.5, "", "text", b"", bytes(32), (), (b"", 1), {}, {1: 1}]


def mutated(random, seeds):
    data = bytearray(random.choice(seeds))
    for _ in range(random.randint(1, 3)):
        at = random.randint(0, len(data))
        borrowed = random.choice(seeds)[-random.randint(1, 40) :]
        patch = random.choice([b"", random.randbytes(1), pack(random.choice(ODD_VALUES)), borrowed])
        data[at : at + random.choice([0, 1, 1, 4, 1000])] = patch
    return bytes(data)


@pytest.mark.parametrize("name", targets.TARGETS)
def test_no_mutation_of_a_valid_input_raises(name):
    target, make_seeds = targets.TARGETS[name]
    random, seeds = Random(name), make_seeds()
    for data in [b"", *seeds, *(mutated(random, seeds) for _ in range(3000))]:
        target(data)


@pytest.mark.parametrize("kind", targets.MESSAGES)
def test_no_value_in_any_field_raises(kind):
    random = Random(kind.__name__)
    for _ in range(30):
        targets.decoders(pack({field: random.choice(ODD_VALUES) for field in kind.model_fields}))


@pytest.mark.parametrize(
    "data",
    [b"\x91" * 10**5, b"[" * 10**5, b"\xdd\xff\xff\xff\xff", b"\xc7\x00\xff", b"\x81\x80\x00"],
    ids=["deep msgpack", "deep JSON", "vast array", "empty timestamp", "a map as a key"],
)
def test_classic_traps_raise_nothing(data):
    targets.decoders(data)
    targets.request(data)


def test_the_seeds_get_past_the_seals():
    reached = {targets.conversation(seed[1:]) for seed in targets.wire_seeds() if seed[0]}
    assert reached >= {State.ALIGNING, State.DONE, State.FAILED}
