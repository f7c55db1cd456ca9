"""The two-party path. Each test of privacy also runs on a weakened variant, which it must catch."""

import os
import random
from types import SimpleNamespace

import pytest

from tests.protocol.methods.runs import (
    Run,
    changing,
    distinct,
    first_item,
    groups,
    in_forked_worker,
    variants,
)
from tests.protocol.test_run_data import run_data
from tests.support.points import HARMLESS_POINTS, REFUSED_POINTS, short
from twinless.protocol.crypto import x25519
from twinless.protocol.crypto.curve import clamp, on_curve, x25519_inverses
from twinless.protocol.crypto.hashing import derive, split
from twinless.protocol.crypto.packed import unpack_integers
from twinless.protocol.errors import BadMessage
from twinless.protocol.methods.oblivious import diffie_hellman
from twinless.protocol.methods.oblivious.diffie_hellman import (
    BlindedRows,
    DiffieHellman,
    EvaluatedRows,
)
from twinless.protocol.run.data import RunData

pytestmark = pytest.mark.usefixtures("either_library")
each_message = pytest.mark.parametrize(
    ("kind", "sender"), [(BlindedRows, "a"), (EvaluatedRows, "b")]
)


def points_sent(run):
    messages = run.sent(BlindedRows, "a", "b") + run.sent(EvaluatedRows, "b", "a")
    return [point for message in messages for point in split(message.points, 32)]


@pytest.mark.parametrize("leader", "ab")
def test_equal_rows_and_no_others_get_equal_tags_for_64_bytes_each(leader):
    generator = random.Random(0)
    rows = [(generator.randrange(9), generator.randrange(9)) for _ in range(200)]
    run = Run(DiffieHellman, rows, leader=leader)
    assert groups(run.epoch()) == groups(rows)
    assert sum(len(send.body) for _, send in run.transcript) < 64 * len(rows) + 32


def one_blind(patch):
    repeating = SimpleNamespace(urandom=lambda size: os.urandom(32) * (size // 32))
    patch.setattr(diffie_hellman, "os", repeating)


def seeded_blinds(patch):
    patch.setattr(diffie_hellman, "os", SimpleNamespace(urandom=random.Random(0).randbytes))


@variants(one_blind, seeded_blinds)
def test_no_point_repeats_across_rows_workers_and_retries(sound):
    run = Run(DiffieHellman, [("x", "y")] * 30)

    def attempt():
        assert groups(run.epoch()) == [0] * 30
        return points_sent(run)

    assert distinct(in_forked_worker(attempt) + attempt() + attempt()) == sound


def raw_hash_as_point(patch):
    def raw(domain, items):
        return b"".join(derive("raw", item, size=31) + b"\0" for item in items)

    patch.setattr(diffie_hellman, "hash_to_curve", raw)


@variants(raw_hash_as_point)
def test_points_do_not_show_a_bit_of_the_row_by_lying_on_the_twist(sound):
    run = Run(DiffieHellman, [(number, "y") for number in range(50)])
    run.epoch()
    assert all(map(on_curve, unpack_integers(b"".join(points_sent(run)), 32))) == sound


def logarithms(inputs):
    return clamp(b"".join(derive("logarithm", item) for item in inputs))


def known_logarithm(patch):
    patch.setattr(
        diffie_hellman, "hash_to_curve", lambda _, inputs: x25519.multiply_base(logarithms(inputs))
    )


def unhashed_tags(run, monkeypatch):
    """P^k for each row, which the leader has before it hashes them."""
    monkeypatch.setattr(diffie_hellman, "tags_of", lambda points: points)
    return b"".join(run.epoch())


@variants(known_logarithm)
def test_the_leader_cannot_take_its_own_values_off_the_tags(sound, monkeypatch):
    """With P = G^h it would get G^k, and so see that the follower's column is constant."""
    run = Run(DiffieHellman, [(number, "same") for number in range(10)])
    powers = unhashed_tags(run, monkeypatch)
    exponents = unpack_integers(logarithms(split(run.fingerprints("a"), 16)), 32)
    assert distinct(split(x25519.multiply(x25519_inverses(exponents), powers), 32)) == sound


def one_key(patch):
    evaluate = diffie_hellman.evaluate

    def weak(leader, keys, points):
        return evaluate(leader, keys[:32] * (len(keys) // 32), points)

    patch.setattr(diffie_hellman, "evaluate", weak)


def short_key(patch):
    """k from a hash of a few bytes, like the lattice path's fingerprint."""
    evaluate = diffie_hellman.evaluate

    def weak(leader, keys, points):
        return evaluate(leader, b"".join(key[:10] + bytes(22) for key in split(keys, 32)), points)

    patch.setattr(diffie_hellman, "evaluate", weak)


@variants(one_key, short_key)
def test_each_value_of_the_follower_has_a_whole_key_of_its_own(sound, monkeypatch):
    """With one key, an answer for one row would give the leader the tag of a guess at any other."""
    multiply, used = x25519.multiply, []
    monkeypatch.setattr(
        x25519,
        "multiply",
        lambda scalars, points: used.append(scalars) or multiply(scalars, points),
    )
    tags = Run(DiffieHellman, [("same", number) for number in range(40)]).epoch()
    _, keys, _ = used
    every_byte_varies = all(len(set(keys[place::32])) > 10 for place in range(32))
    assert (distinct(tags) and every_byte_varies) == sound


def random_blanks(patch):
    """Blank rows made unique by a key that is drawn again in every epoch."""
    secret = RunData._secret

    def weak(data, purpose, size=32):
        return os.urandom(size) if purpose == "unique" else secret(data, purpose, size)

    patch.setattr(RunData, "_secret", weak)


@variants(random_blanks)
def test_a_blank_row_keeps_its_tag_when_a_batch_is_done_again(sound):
    """A leader that asked twice could otherwise tell which of the follower's rows are blank."""
    run, store = Run(DiffieHellman, [("x", None)] * 4), {}
    leaders = run.fingerprints

    def fingerprints(party):
        if party == "a":
            return leaders(party)
        restarted = run_data(["", "y", "", "y"], store)
        restarted.fingerprint_chunk(run.methods[party].multiset_hash(), 0)
        return restarted.fingerprints(0, 4)

    run.fingerprints = fingerprints
    first, again = run.epoch(), run.epoch()
    assert len(set(first)) == 3
    assert (first == again) == sound


@each_message
@pytest.mark.parametrize("u", REFUSED_POINTS, ids=short)
def test_a_special_point_is_refused(kind, sender, u):
    with pytest.raises(BadMessage, match=f"{sender} sent a point"):
        Run(DiffieHellman, [("x", "y")] * 2).epoch(
            tamper=changing(kind, sender, "points", first_item(u))
        )


@each_message
@pytest.mark.parametrize("u", HARMLESS_POINTS, ids=short)
def test_an_odd_point_only_keeps_its_own_row_from_matching(kind, sender, u):
    tamper = changing(kind, sender, "points", first_item(u))
    assert groups(Run(DiffieHellman, [("x", "y")] * 3).epoch(tamper=tamper)) == [0, 1, 1]


@each_message
@pytest.mark.parametrize("size", [0, 32, 63, 96])
def test_the_wrong_number_of_points(kind, sender, size):
    tamper = changing(kind, sender, "points", lambda points: (points * 2)[:size])
    with pytest.raises(BadMessage, match=f"{sender} sent the wrong number"):
        Run(DiffieHellman, [("x", "y")] * 2).epoch(tamper=tamper)
