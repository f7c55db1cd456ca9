import random
import struct
from dataclasses import replace

import pytest
from gmpy2 import mpz
from nacl import bindings

from tests.protocol.methods.runs import Run, classic, groups
from twinless.protocol.crypto.curve import FIELD, ORDER, SMALL_ORDER_Y
from twinless.protocol.errors import BadMessage
from twinless.protocol.methods.classic.ffdhe import GROUPS
from twinless.protocol.methods.classic.method import Powers
from twinless.protocol.methods.oblivious import bfv
from twinless.protocol.methods.oblivious.crt import Lanes
from twinless.protocol.methods.oblivious.lattice import Answer, Oblivious, PublicKeys, Query, Reply

ID_BYTES = 32
ZSTANDARD = b"\x28\xb5\x2f\xfd\x00\x58"
PRIME = GROUPS["ffdhe2048"].prime


def changing(kind, sender, field, change):
    def tamper(party, send):
        if (party, send.kind) != (sender, kind.__name__):
            return None
        message = kind.decode(send.body)
        changed = message.model_copy(update={field: change(getattr(message, field))})
        return replace(send, body=changed.encode())

    return tamper


def refusal(tamper, parties=2, method=Oblivious):
    with pytest.raises(BadMessage) as caught:
        Run(method, [("x",) * parties] * 2).epoch(tamper=tamper)
    return caught.value


def first_lane(change):
    return lambda lanes: (change(lanes[0]), *lanes[1:])


def first_item(value, width=32):
    return lambda packed: int(value).to_bytes(width, "little") + packed[width:]


def seal_frame(body, compression, size=None):
    size = size or 16 + len(body)
    return struct.pack("<HBBBBHQ", 0xA15E, 16, 4, 3, compression, 0, size) + body


def bomb(head=b""):
    """`head` and half a gigabyte of zeros, as 16 kB of Zstandard in a frame of SEAL's."""
    literal = (len(head) << 3).to_bytes(3, "little") + head
    return seal_frame(ZSTANDARD + literal + b"\x02\x00\x10\x00" * 4000 + b"\x01\x00\x00", 2)


def nested_bomb(part):
    """A frame within a frame, which aborts a process that lets SEAL parse it."""
    preamble = part[:ID_BYTES] + struct.pack("<?QQQdQ", False, 2, 8192, 1, 1.0, 1)
    return bomb(preamble + seal_frame(ZSTANDARD, 2, size=2**29))


LANE_FAULTS = {
    "no lanes": lambda lanes: (),
    "a lane too few": lambda lanes: lanes[:-1],
    "a lane too many": lambda lanes: (*lanes, lanes[0]),
    "lanes swapped": lambda lanes: (lanes[1], lanes[0], *lanes[2:]),
    "empty": first_lane(lambda part: b""),
    "truncated": first_lane(lambda part: part[:-1]),
    "a third polynomial": first_lane(lambda part: part + bytes(8 * 8192)),
    "garbage": first_lane(lambda part: random.Random(0).randbytes(len(part))),
    "out of range": first_lane(lambda part: part[:ID_BYTES].ljust(len(part), b"\xff")),
    "a bomb": first_lane(lambda part: bomb()),
    "a nested bomb": first_lane(nested_bomb),
    "a bomb in disguise": first_lane(
        lambda part: (part[:ID_BYTES] + nested_bomb(part)).ljust(len(part), b"\xff")
    ),
}


@pytest.mark.parametrize("fault", LANE_FAULTS.values(), ids=LANE_FAULTS)
@pytest.mark.parametrize(("kind", "sender"), [(PublicKeys, "a"), (Query, "a"), (Reply, "b")])
def test_malformed_keys_and_ciphertexts(kind, sender, fault):
    assert refusal(changing(kind, sender, "lanes", fault)).culprit == sender


@pytest.mark.parametrize("kind", [PublicKeys, Query, Answer])
def test_a_follower_checks_another_follower(kind):
    assert refusal(changing(kind, "c", "lanes", LANE_FAULTS["truncated"]), 3).culprit == "c"


@pytest.mark.parametrize(("kind", "sender"), [(PublicKeys, "a"), (Query, "a"), (Reply, "b")])
def test_a_ciphertext_of_another_level(kind, sender):
    lane = bfv.lane_of(Lanes.reaching(mpz(2)).primes[0])
    other = lane.query_form if kind is Reply else lane.answer_form
    fault = first_lane(lambda part: other.parameters_id + part[ID_BYTES:])
    assert refusal(changing(kind, sender, "lanes", fault)).culprit == sender


@pytest.mark.parametrize(("kind", "sender"), [(PublicKeys, "a"), (Reply, "b")])
def test_a_transparent_key_or_answer(kind, sender):
    fault = first_lane(lambda part: part[:ID_BYTES].ljust(len(part), b"\0"))
    assert refusal(changing(kind, sender, "lanes", fault)).culprit == sender


def test_an_answer_under_another_key():
    earlier = Run(Oblivious, [("x", "x")] * 2)
    earlier.epoch()
    (reply,) = earlier.sent(Reply, "b", "a")
    error = refusal(changing(Reply, "b", "lanes", lambda lanes: (*lanes[:-1], reply.lanes[-1])))
    assert error.culprit == "b" and "does not decrypt" in str(error)


def test_a_well_formed_query_that_encrypts_nothing_gives_no_tags():
    # The answerer cannot tell, so it is the answer that fails.
    other_seed = first_lane(lambda part: part[:-64] + bytes(64))
    assert "does not decrypt" in str(refusal(changing(Query, "a", "lanes", other_seed)))


@pytest.mark.parametrize("field", ["points", "shares"])
@pytest.mark.parametrize("size", [0, 32, 63, 96])
def test_the_wrong_number_of_points_or_shares(field, size):
    error = refusal(changing(Reply, "b", field, lambda packed: (packed * 2)[:size]))
    assert error.culprit == "b" and "wrong number" in str(error)


# y = 2 belongs to the twist, and FIELD + 3 is a second spelling of a point of the curve.
@pytest.mark.parametrize(
    ("parties", "y"),
    [*((2, y) for y in [*sorted(SMALL_ORDER_Y), 2**255 + 1, 2, FIELD + 3]), (3, 1), (3, 2)],
    ids=lambda value: str(value)[-6:],
)
def test_a_bad_point(parties, y):
    error = refusal(changing(Reply, "b", "points", first_item(y)), parties)
    assert error.culprit == "b" and "a point" in str(error)


def test_points_that_cancel():
    generator = int.from_bytes(b"\x58" + b"\x66" * 31, "little")
    one = changing(Reply, "b", "points", first_item(generator))
    other = changing(Reply, "c", "points", first_item(generator + 2**255))
    error = refusal(lambda *sent: one(*sent) or other(*sent), 3)
    assert error.culprit is None and "a point" in str(error)


def test_a_component_of_small_order_does_not_change_a_tag():
    small = int(max(SMALL_ORDER_Y - {FIELD - 1})).to_bytes(32, "little")

    def shifted(points):
        return bindings.crypto_core_ed25519_add(points[:32], small) + points[32:]

    run = Run(Oblivious, [("x", "y")] * 2)
    assert groups(run.epoch(tamper=changing(Reply, "b", "points", shifted))) == [0, 0]


@pytest.mark.parametrize("share", [ORDER, 2**256 - 1], ids=["ℓ", "greatest"])
def test_a_share_out_of_range(share):
    error = refusal(changing(Reply, "b", "shares", first_item(share)))
    assert error.culprit == "b" and "out of range" in str(error)


def test_a_share_that_makes_z_zero():
    run = Run(Oblivious, [("x", "y")])

    def tamper(sender, send):
        if send.kind != "Reply":
            return None
        (u,) = run.methods["a"]._keys.receiver.open("b", Reply.decode(send.body).lanes, 1)
        return changing(Reply, "b", "shares", first_item(-u % ORDER))(sender, send)

    with pytest.raises(BadMessage, match="b sent a share that cancels"):
        run.epoch(tamper=tamper)


CLASSIC_FAULTS = {
    "zero": first_item(0, 256),
    "one": first_item(1, 256),
    "minus one": first_item(PRIME - 1, 256),
    "no square": first_item(PRIME - 4, 256),
    "the prime": first_item(PRIME, 256),
    "a square past the prime": first_item(PRIME + 4, 256),
    "none": lambda packed: b"",
    "truncated": lambda packed: packed[:-1],
    "one too many": lambda packed: packed + packed[:256],
}


@pytest.mark.parametrize("fault", CLASSIC_FAULTS.values(), ids=CLASSIC_FAULTS)
@pytest.mark.parametrize("sender", "abc")
def test_bad_classic_powers(sender, fault):
    assert refusal(changing(Powers, sender, "elements", fault), 3, classic).culprit == sender
