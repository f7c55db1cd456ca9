"""Each check runs on the real method, where it must hold, and on a weakened one, where not."""

import random
from functools import reduce
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from gmpy2 import mpz, pack, unpack
from nacl import bindings
from tenseal import sealapi

from tests.protocol.methods.runs import Run, classic, distinct, groups, in_forked_worker, variants
from twinless.protocol.crypto import packed, x25519
from twinless.protocol.crypto.curve import FIELD, ORDER, x25519_scalars
from twinless.protocol.crypto.hashing import split
from twinless.protocol.methods.classic import method as classic_module
from twinless.protocol.methods.classic.ffdhe import GROUPS
from twinless.protocol.methods.oblivious import bfv, ole, powers, seal_io
from twinless.protocol.methods.oblivious import lattice as oblivious
from twinless.protocol.methods.oblivious.crt import SLOTS, CrtBasis
from twinless.protocol.methods.oblivious.lattice import Lattice, PublicKeys, Query, Reply
from twinless.protocol.methods.oblivious.seal_io import Form

pytestmark = pytest.mark.slow

ID_BYTES = 32
#: Two polynomials over five primes, and room for nothing else.
KEY_BYTES = ID_BYTES + 2 * SLOTS * (8 + 6 + 6 + 6 + 3)
CROSSED = [("a", "c"), ("b", "d"), ("a", "d"), ("b", "c")]


class Exchange:
    """A finished run of two parties, with its messages and both parties' keys."""

    def __init__(self):
        self.run = Run(Lattice, [("x", "y"), ("x", "z"), ("x", "y")])
        # No weakened variant shows in the result.
        assert groups(self.run.epoch()) == [0, 1, 0]
        self.leader, self.follower = (self.run.methods[party]._keys for party in "ab")
        (self.query,) = self.run.sent(Query, "a", "b")
        (self.reply,) = self.run.sent(Reply, "b", "a")


def coefficients(answer):
    return np.frombuffer(answer, "<u8", offset=ID_BYTES)


def add_plain(patch):
    def hide(self, product, masks):
        self._scheme.evaluator.add_plain_inplace(product, masks)
        self._scheme.evaluator.mod_switch_to_inplace(product, self._scheme.context.last_parms_id())

    patch.setattr(bfv.BfvSender, "_hide", hide)


def cached_zero(patch):
    add_plain(patch)
    without_zero = bfv.BfvSender._hide

    def hide(self, product, masks):
        if not hasattr(self, "zero"):
            self.zero = sealapi.Ciphertext()
            self._encryptor.encrypt_zero(self.zero)
        self._scheme.evaluator.add_inplace(product, self.zero)
        without_zero(self, product, masks)

    patch.setattr(bfv.BfvSender, "_hide", hide)


@variants(add_plain, cached_zero)
def test_two_answers_to_one_query_share_no_coefficient(sound):
    exchange = Exchange()
    (ole_sender,) = exchange.follower.ole_senders
    factors = packed.random_integers(ORDER, SLOTS)
    first, second = (ole_sender.answer(exchange.query.per_prime, factors)[0] for _ in range(2))
    shared = [np.intersect1d(*map(coefficients, pair)) for pair in zip(first, second, strict=True)]
    assert (not any(map(len, shared))) == sound


def partial_switch(patch):
    def two_primes(scheme):
        return scheme.context.last_context_data().prev_context_data()

    def hide(self, product, masks):
        fresh = sealapi.Ciphertext()
        self._encryptor.encrypt(masks, fresh)
        self._scheme.evaluator.add_inplace(product, fresh)
        self._scheme.evaluator.mod_switch_to_inplace(product, two_primes(self._scheme).parms_id())

    patch.setattr(bfv.BfvSender, "_hide", hide)
    for scheme in map(bfv.scheme_for, CrtBasis.reaching(mpz(2**390)).primes):
        patch.setattr(scheme, "answer_form", Form.at(two_primes(scheme), seeded=False))


@variants(partial_switch)
def test_an_answer_on_the_wire_has_one_prime(sound):
    sizes = {len(answer) for answer in Exchange().reply.per_prime}
    assert (sizes == {ID_BYTES + 2 * SLOTS * 8}) == sound


def test_an_answer_that_was_not_switched_is_never_sent(monkeypatch):
    monkeypatch.setattr(bfv.BfvSender, "_hide", lambda *_: None)
    with pytest.raises(AssertionError, match="not in the form"):
        Exchange()


def switch_first(patch):
    def hide(self, product, masks):
        evaluator, last = self._scheme.evaluator, self._scheme.context.last_parms_id()
        evaluator.mod_switch_to_inplace(product, last)
        fresh = sealapi.Ciphertext()
        self._encryptor.encrypt(masks, fresh)
        evaluator.mod_switch_to_inplace(fresh, last)
        evaluator.add_inplace(product, fresh)

    patch.setattr(bfv.BfvSender, "_hide", hide)


def noise(receiver, prime, answer):
    """What is left of c0 + c1·s beside the message, as the key's holder can work it out."""
    scheme = receiver._scheme
    modulus = scheme.context.last_context_data().parms().coeff_modulus()[0].value()
    # With c0 = 0 and c1 = q/t, a ciphertext decrypts to s itself.
    probe = np.zeros(2 * SLOTS, "<u8")
    probe[SLOTS] = modulus // prime
    ciphertext = scheme.answer_form.read(
        sealapi.Ciphertext(), scheme.context, answer[:ID_BYTES] + probe.tobytes()
    )
    plaintext = sealapi.Plaintext()
    receiver._decryptor.decrypt(ciphertext, plaintext)
    key = [((plaintext[i] + 1) % prime - 1) % modulus for i in range(plaintext.coeff_count())]
    c0, c1 = coefficients(answer).reshape(2, SLOTS).tolist()
    terms = unpack(pack(c1, 140) * pack(key, 140), 140) + [0] * SLOTS
    phases = [c0[i] + terms[i] - terms[i + SLOTS] for i in range(SLOTS)]
    half = modulus // 2
    return [int((phase * prime + half) % modulus - half) / prime for phase in phases]


@variants(switch_first)
def test_the_noise_of_an_answer_is_one_rounding(sound):
    exchange = Exchange()
    receiver = exchange.leader.receiver
    parts = zip(receiver._bfv, receiver.plan.basis.primes, exchange.reply.per_prime, strict=True)
    deviation = np.std([noise(*scheme) for scheme in parts])
    assert (20 < deviation < 23) if sound else (28 < deviation < 32)


def short_mask(patch):
    patch.setattr(ole.Plan, "mask_bound", property(lambda plan: plan.basis.modulus >> 2))


@variants(short_mask)
def test_what_the_leader_decrypts_is_uniform(sound):
    exchange = Exchange()
    assert decrypts_uniformly(exchange.leader.receiver, exchange.reply) == sound


def decrypts_uniformly(receiver, answer):
    modulus = receiver.plan.basis.modulus
    fractions = np.sort([float(u / modulus) for u in receiver.open("b", answer.per_prime, SLOTS)])
    return np.abs(fractions - (np.arange(SLOTS) + 0.5) / SLOTS).max() + 0.5 / SLOTS < 0.03


def no_mask_between_followers(patch):
    bound = ole.Plan.mask_bound.fget
    weak = property(lambda plan: mpz(2) if plan.bound == ORDER else bound(plan))
    patch.setattr(ole.Plan, "mask_bound", weak)


@variants(no_mask_between_followers)
def test_what_a_follower_decrypts_is_uniform(sound):
    run = Run(Lattice, [("x", "y", "z"), ("x", "z", "z"), ("x", "y", "z")])
    assert groups(run.epoch()) == [0, 1, 0]
    (answer,) = run.sent(oblivious.Answer, "b", "c")
    assert decrypts_uniformly(run.methods["c"]._keys.receiver, answer) == sound


def seeded_generator(patch):
    patch.setattr(packed, "os", SimpleNamespace(urandom=random.Random(0).randbytes))


@variants(seeded_generator)
def test_nothing_repeats_across_rows_workers_and_retries(sound):
    exchange = Exchange()
    # With y = 0 the leader reads β itself, and a point stands for its α.
    query = exchange.leader.ask(bytes(exchange.leader.fingerprint_bytes))
    constant = exchange.run.fingerprints("b")[: exchange.follower.fingerprint_bytes] * 500

    def attempt():
        return exchange.follower.answer(constant, {"a": query})

    masks, points, parts = [], [], []
    for answers, raised, part in (in_forked_worker(attempt), attempt(), attempt()):
        masks += exchange.leader.receiver.open("b", answers["a"], SLOTS)
        points += split(raised, 32)
        parts += split(part, 32)
    assert [distinct(masks), distinct(points), distinct(parts)] == [sound] * 3


def test_a_constant_column_repeats_under_classic():
    run = Run(classic, [(number, "same") for number in range(5)])
    run.epoch()
    sent = run.sent(classic_module.Powers, "b", "a")
    assert not distinct([item for powers in sent for item in split(powers.elements, 256)])


def related_on_curve(coordinates):
    """Whether ±P ± Q ± R ± S is the identity for some signs, given four u-coordinates."""
    ys = [(u - 1) * pow(u + 1, -1, FIELD) % FIELD for u in coordinates]
    signed = [[int(y + sign).to_bytes(32, "little") for sign in (0, 2**255)] for y in ys]
    sums = {reduce(bindings.crypto_core_ed25519_add, points) for points in product(*signed)}
    return (1).to_bytes(32, "little") in sums


def linear_tags(patch):
    """G^(k + x) in place of G^(1/(k + x))."""
    patch.setattr(powers, "random_integers", lambda bound, count: [mpz(1)] * count)
    patch.setattr(powers, "x25519_inverses", x25519_scalars)


@variants(linear_tags)
def test_crossed_rows_have_unrelated_tags(sound, monkeypatch):
    monkeypatch.setattr(powers, "tags_of", lambda points: points)
    unhashed = packed.unpack_integers(b"".join(Run(Lattice, CROSSED).epoch()), 32)
    assert len(set(unhashed)) == 4
    assert related_on_curve(unhashed) != sound


def test_crossed_rows_have_related_tags_under_classic(monkeypatch):
    derive = classic_module.derive
    unhashed = []

    def spy(domain, data, size):
        if domain == "classic tag":
            unhashed.append(int.from_bytes(data, "little"))
        return derive(domain, data, size=size)

    monkeypatch.setattr(classic_module, "derive", spy)
    assert distinct(Run(classic, CROSSED).epoch())
    ac, bd, ad, bc = unhashed
    assert (ac * bd - ad * bc) % GROUPS["ffdhe2048"].prime == 0


def no_key(patch):
    patch.setattr(Lattice, "_key_share", lambda self: mpz(0))


@variants(no_key)
def test_tags_differ_between_runs_with_the_same_hash_keys(sound):
    first, second = (Run(Lattice, CROSSED).epoch() for _ in range(2))
    assert set(first).isdisjoint(second) == sound


def save_secret_key(patch):
    """Each public key travels with its TenSEAL context, saved with the secret key."""
    patch.setattr(seal_io, "MEMORY_FILES", False)
    new_receiver, build = oblivious.new_receiver, bfv.BfvSender.__init__

    def leaking(plan):
        receiver, keys = new_receiver(plan)
        return receiver, tuple(map(bytes.__add__, keys, receiver.secret_keys))

    patch.setattr(oblivious, "new_receiver", leaking)
    patch.setattr(
        bfv.BfvSender, "__init__", lambda self, prime, key: build(self, prime, key[:KEY_BYTES])
    )


@variants(save_secret_key)
def test_no_secret_key_is_sent(sound):
    exchange = Exchange()
    receiver = exchange.leader.receiver
    (keys,) = exchange.run.sent(PublicKeys, "a", "b")
    wire = b"".join(send.body for _, send in exchange.run.transcript)
    # The keys as they are stored, and their bare coefficients.
    samples = [key[-1000:-968] for key in receiver.secret_keys]
    samples += [scheme._key.data()[0].to_bytes(8, "little") for scheme in receiver._bfv]
    assert (not any(sample in wire for sample in samples)) == sound
    assert (set(map(len, keys.per_prime)) == {KEY_BYTES}) == sound


def clamped_exponents(patch):
    """α as Ed25519 makes it, with no random sign."""
    urandom = x25519.os.urandom
    signless = SimpleNamespace(urandom=lambda size: bytes(size) if size == 2000 else urandom(size))
    patch.setattr(x25519, "os", signless)


@variants(clamped_exponents)
@pytest.mark.usefixtures("either_library")
def test_exponents_fill_the_whole_group(sound):
    exponents, _ = powers.first_powers(2000, sole_follower=False)
    upper = sum(exponent * pow(8, -1, ORDER) % ORDER >= 2**251 for exponent in exponents)
    assert (800 < upper < 1200) == sound
