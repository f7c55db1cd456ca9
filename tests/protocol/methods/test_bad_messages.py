import random
import struct

import pytest
from gmpy2 import mpz
from nacl import bindings

from tests.protocol.methods.runs import Run, changing, classic, first_item
from tests.support.points import REFUSED_POINTS, short
from twinless.protocol.crypto.curve import FIELD, ORDER, SMALL_ORDER_Y
from twinless.protocol.errors import BadMessage
from twinless.protocol.methods.classic.ffdhe import GROUPS
from twinless.protocol.methods.classic.method import Powers
from twinless.protocol.methods.oblivious import bfv
from twinless.protocol.methods.oblivious.crt import SLOTS, CrtBasis
from twinless.protocol.methods.oblivious.lattice import Answer, Lattice, PublicKeys, Query, Reply
from twinless.protocol.methods.oblivious.ole import OleSender
from twinless.protocol.methods.oblivious.powers import first_powers, second_powers

pytestmark = pytest.mark.slow

ID_BYTES = 32
ZSTANDARD = b"\x28\xb5\x2f\xfd\x00\x58"
PRIME = GROUPS["ffdhe2048"].prime


def refusal(tamper, parties=2, method=Lattice):
    with pytest.raises(BadMessage) as caught:
        Run(method, [("x",) * parties] * 2).epoch(tamper=tamper)
    return caught.value


def first_part(change):
    return lambda parts: (change(parts[0]), *parts[1:])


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


PART_FAULTS = {
    "no parts": lambda parts: (),
    "a part too few": lambda parts: parts[:-1],
    "a part too many": lambda parts: (*parts, parts[0]),
    "parts swapped": lambda parts: (parts[1], parts[0], *parts[2:]),
    "empty": first_part(lambda part: b""),
    "truncated": first_part(lambda part: part[:-1]),
    "a third polynomial": first_part(lambda part: part + bytes(8 * 8192)),
    "garbage": first_part(lambda part: random.Random(0).randbytes(len(part))),
    "out of range": first_part(lambda part: part[:ID_BYTES].ljust(len(part), b"\xff")),
    "a bomb": first_part(lambda part: bomb()),
    "a nested bomb": first_part(nested_bomb),
    "a bomb in disguise": first_part(
        lambda part: (part[:ID_BYTES] + nested_bomb(part)).ljust(len(part), b"\xff")
    ),
}


@pytest.fixture(scope="module")
def honest():
    """A finished run, whose messages are spoilt and handed to its keys again."""
    run = Run(Lattice, [("x", "x")] * 2)
    run.epoch()
    return run


@pytest.mark.parametrize("fault", PART_FAULTS.values(), ids=PART_FAULTS)
@pytest.mark.parametrize("kind", [PublicKeys, Query, Reply])
def test_malformed_keys_and_ciphertexts(honest, kind, fault):
    assert culprit_of(honest, kind, fault) == ("b" if kind is Reply else "a")


def culprit_of(honest, kind, fault):
    parts = {
        it: (honest.sent(it, "a", "b") or honest.sent(it, "b", "a"))[0].per_prime
        for it in (PublicKeys, Query, Reply)
    }
    parts[kind] = fault(parts[kind])
    receiver = honest.methods["a"]._keys.receiver
    with pytest.raises(BadMessage) as caught:
        if kind is Reply:
            receiver.open("b", parts[Reply], 2)
        else:
            OleSender("a", receiver.plan, parts[PublicKeys]).answer(parts[Query], [mpz(1)] * SLOTS)
    return caught.value.culprit


@pytest.mark.parametrize(("kind", "sender"), [(PublicKeys, "a"), (Query, "a"), (Reply, "b")])
def test_a_run_fails_on_a_malformed_part(kind, sender):
    assert refusal(changing(kind, sender, "per_prime", PART_FAULTS["a bomb"])).culprit == sender


@pytest.mark.parametrize("kind", [PublicKeys, Query, Answer])
def test_a_follower_checks_another_follower(kind):
    assert refusal(changing(kind, "c", "per_prime", PART_FAULTS["truncated"]), 3).culprit == "c"


@pytest.mark.parametrize(("kind", "sender"), [(PublicKeys, "a"), (Query, "a"), (Reply, "b")])
def test_a_ciphertext_of_another_level(honest, kind, sender):
    scheme = bfv.scheme_for(CrtBasis.reaching(mpz(2)).primes[0])
    other = scheme.query_form if kind is Reply else scheme.answer_form
    fault = first_part(lambda part: other.parameters_id + part[ID_BYTES:])
    assert culprit_of(honest, kind, fault) == sender


@pytest.mark.parametrize(("kind", "sender"), [(PublicKeys, "a"), (Reply, "b")])
def test_a_transparent_key_or_answer(honest, kind, sender):
    fault = first_part(lambda part: part[:ID_BYTES].ljust(len(part), b"\0"))
    assert culprit_of(honest, kind, fault) == sender


def test_an_answer_under_another_key(honest):
    (reply,) = honest.sent(Reply, "b", "a")
    error = refusal(
        changing(Reply, "b", "per_prime", lambda parts: (*parts[:-1], reply.per_prime[-1]))
    )
    assert error.culprit == "b" and "does not decrypt" in str(error)


def test_a_well_formed_query_that_encrypts_nothing_gives_no_tags():
    # The sender cannot tell, so it is the answer that fails.
    other_seed = first_part(lambda part: part[:-64] + bytes(64))
    assert "does not decrypt" in str(refusal(changing(Query, "a", "per_prime", other_seed)))


@pytest.mark.parametrize("field", ["points", "shares"])
@pytest.mark.parametrize("size", [0, 32, 63, 96])
def test_the_wrong_number_of_points_or_shares(honest, field, size):
    with pytest.raises(BadMessage, match="b sent the wrong number"):
        tags_with(honest, field, lambda packed: (packed * 2)[:size])


def tags_with(honest, field, change):
    (reply,) = honest.sent(Reply, "b", "a")
    parts = dict(reply) | {field: change(getattr(reply, field))}
    return honest.methods["a"]._keys.tags(2, *({"b": part} for part in parts.values()))


# y = 2 belongs to the twist, and FIELD + 3 is a second spelling of a point of the curve.
@pytest.mark.parametrize("y", [*sorted(SMALL_ORDER_Y), 2**255 + 1, 2, FIELD + 3], ids=short)
def test_a_bad_edwards_point(y):
    _, good = first_powers(2, sole_follower=False)
    with pytest.raises(BadMessage, match="c sent a point"):
        second_powers({"b": good, "c": first_item(y)(good)}, [mpz(2), mpz(3)])


@pytest.mark.usefixtures("either_library")
@pytest.mark.parametrize("u", REFUSED_POINTS, ids=short)
def test_a_special_point_from_a_sole_follower(u):
    _, good = first_powers(2, sole_follower=True)
    with pytest.raises(BadMessage, match="b sent a point"):
        second_powers({"b": first_item(u)(good)}, [mpz(2), mpz(3)])


@pytest.mark.parametrize("parties", [2, 3])
def test_a_bad_point_in_a_run(parties):
    error = refusal(changing(Reply, "b", "points", first_item(1)), parties)
    assert error.culprit == "b" and "a point" in str(error)


def test_points_that_cancel():
    generator = b"\x58" + b"\x66" * 31
    with pytest.raises(BadMessage, match="a follower sent a point") as caught:
        second_powers({"b": generator, "c": generator[:-1] + b"\xe6"}, [mpz(2)])
    assert caught.value.culprit is None


@pytest.mark.usefixtures("either_library")
def test_a_component_of_small_order_does_not_change_a_tag():
    small = int(max(SMALL_ORDER_Y - {FIELD - 1})).to_bytes(32, "little")
    one, other = (first_powers(1, sole_follower=False)[1] for _ in range(2))
    shifted = bindings.crypto_core_ed25519_add(one, small)
    assert len({second_powers({"b": it, "c": other}, [mpz(2)]) for it in (one, shifted)}) == 1


@pytest.mark.parametrize("share", [ORDER, 2**256 - 1], ids=["ℓ", "greatest"])
def test_a_share_out_of_range(honest, share):
    with pytest.raises(BadMessage, match="b sent a share out of range"):
        tags_with(honest, "shares", first_item(share))


def test_a_share_that_makes_z_zero():
    run = Run(Lattice, [("x", "y")])

    def tamper(sender, send):
        if send.kind != "Reply":
            return None
        (u,) = run.methods["a"]._keys.receiver.open("b", Reply.decode(send.body).per_prime, 1)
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
