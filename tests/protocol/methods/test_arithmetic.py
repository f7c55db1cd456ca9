import pickle
import random
from functools import reduce

import pytest
from gmpy2 import is_prime, jacobi, mpz

from twinless.protocol.crypto.curve import ORDER
from twinless.protocol.crypto.packed import unpack_integers
from twinless.protocol.methods.base import MAX_TERMS
from twinless.protocol.methods.classic.ffdhe import GROUPS
from twinless.protocol.methods.multiset_hash import ProductHash, SumHash
from twinless.protocol.methods.oblivious.crt import CrtBasis
from twinless.protocol.methods.oblivious.ole import Plan

HASHES = [SumHash(5, MAX_TERMS), SumHash(12, MAX_TERMS), ProductHash(GROUPS["ffdhe2048"].prime)]
KEY = bytes(32)


@pytest.mark.parametrize("bits", [10, 99, 400, 590])
def test_residues_split_and_join(bits):
    basis = CrtBasis.reaching(mpz(2**bits))
    top = basis.modulus - 1
    generator = random.Random(bits)
    values = [mpz(generator.randrange(int(top))) for _ in range(300)]
    # Multiples of a prime and their neighbours are where a rounded quotient is off by one.
    multiples = [value - value % prime for value in values[:50] for prime in basis.primes]
    values += [mpz(0), top, *((value + step) % top for value in multiples for step in (-1, 0, 1))]
    residues = basis.split(values, top)
    assert residues.tolist() == [[value % prime for value in values] for prime in basis.primes]
    assert basis.join(residues) == values


@pytest.mark.parametrize(
    ("bound", "evaluations", "count"),
    [(2**80, 10**6, 8), (2**90, 10**6, 9), (ORDER, 4 * 10**6, 12), (ORDER, 49 * 10**9, 12)],
)
def test_a_plan_has_room_for_masks_that_hide_a_whole_run(bound, evaluations, count):
    plan = Plan.sized(mpz(bound), evaluations)
    assert len(plan.basis.primes) == count
    assert plan.mask_bound + ORDER * bound <= plan.basis.modulus
    assert ORDER * bound * evaluations / plan.basis.modulus <= 2**-40


@pytest.mark.parametrize(
    ("name", "bits", "ending"),
    [("ffdhe2048", 2048, "886b423861285c97"), ("ffdhe3072", 3072, "25e41d2b66c62e37")],
)
def test_the_classic_primes_are_safe(name, bits, ending):
    prime = GROUPS[name].prime
    assert prime.bit_length() == bits and is_prime(prime) and is_prime(prime // 2)
    assert f"{prime:x}".startswith("f" * 16 + "adf85458a2bb4a9a")
    assert f"{prime:x}".endswith(ending + "f" * 16)


@pytest.mark.parametrize("hashed", HASHES)
def test_a_multiset_hash_heeds_multiplicity_and_keys_but_not_order(hashed):
    hashed = pickle.loads(pickle.dumps(hashed))

    def of(cells, key=KEY):
        return hashed((key, [cell.encode()]) for cell in cells)

    assert of("aab") == of("baa")
    assert len({of("aab"), of("abb"), of("ab"), of("b"), of("aab", b"k" * 32)}) == 5
    assert len(of("a")) == hashed.width
    assert hashed([(KEY, [b"a", b"b"])]) == of("a") + of("b")
    assert hashed([(KEY, [])]) == b""


@pytest.mark.parametrize("hashed", HASHES[:2])
def test_the_sum_of_the_most_terms_is_exact(hashed):
    terms = [(KEY, [b"%d" % number, b"same"]) for number in range(MAX_TERMS)]
    singles = [unpack_integers(hashed([term]), hashed.width) for term in terms]
    assert unpack_integers(hashed(terms), hashed.width) == list(
        map(sum, zip(*singles, strict=True))
    )
    with pytest.raises(ValueError, match="more than 1024 terms"):
        hashed([*terms, terms[0]])


def test_a_product_is_of_squares():
    hashed = HASHES[2]
    terms = [(KEY, [b"%d %d" % (term, row) for row in range(20)]) for term in range(3)]
    singles = [unpack_integers(hashed([term]), hashed.width) for term in terms]
    assert all(jacobi(value, hashed.prime) == 1 for values in singles for value in values)
    assert unpack_integers(hashed(terms), hashed.width) == reduce(hashed.multiply, singles)


def test_a_hash_of_one_term_is_that_of_a_sum_and_takes_no_second():
    term = (KEY, [b"a", b"b"])
    single, summed = SumHash(16, 1), SumHash(16, 2)
    assert unpack_integers(single([term]), 16) == unpack_integers(summed([term]), summed.width)
    with pytest.raises(ValueError, match="more than 1 terms"):
        single([term, term])
