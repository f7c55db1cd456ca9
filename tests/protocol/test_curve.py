import random

import pytest
from gmpy2 import mpz
from nacl import bindings

from twinless.protocol.crypto import curve
from twinless.protocol.crypto.curve import FIELD, ORDER


def encoded(value):
    return int(value).to_bytes(32, "little")


def power(scalar):
    return bindings.crypto_scalarmult_ed25519_base_noclamp(encoded(scalar))


def scalars(count):
    generator = random.Random(1)
    return [mpz(generator.randrange(1, int(ORDER))) for _ in range(count)]


def test_conversion_to_montgomery_form_agrees_with_libsodium():
    points = [power(scalar) for scalar in scalars(20)]
    converted = curve.montgomery_u(curve.edwards_y(b"".join(points)))
    assert list(map(encoded, converted)) == list(
        map(bindings.crypto_sign_ed25519_pk_to_curve25519, points)
    )


def test_x25519_multiplies_by_the_very_scalar_despite_clamping():
    for scalar in scalars(50):
        expected = bindings.crypto_sign_ed25519_pk_to_curve25519(power(scalar))
        assert bindings.crypto_scalarmult(curve.x25519_scalars([scalar]), encoded(9)) == expected


def test_the_curve_is_told_from_its_twist_as_libsodium_tells_it():
    def decodes(y):
        try:
            return bool(bindings.crypto_core_ed25519_add(encoded(y), power(1)))
        except RuntimeError:
            return False

    coordinates = [mpz(y) for y in range(2, 60)]
    verdicts = list(map(curve.on_curve, curve.montgomery_u(coordinates)))
    assert verdicts == list(map(decodes, coordinates))
    assert set(verdicts) == {True, False}


def test_the_small_order_coordinates_are_those_of_the_whole_subgroup():
    generator = encoded(max(curve.SMALL_ORDER_Y - {FIELD - 1}))
    multiples = [generator]
    for _ in range(7):
        multiples.append(bindings.crypto_core_ed25519_add(multiples[-1], generator))
    assert len(set(multiples)) == 8 and multiples[-1] == encoded(1)
    assert set(curve.edwards_y(b"".join(multiples))) == curve.SMALL_ORDER_Y


@pytest.mark.parametrize("count", [0, 1, 30])
def test_divide_all(count):
    values = scalars(count)
    assert curve.divide_all(7, values, ORDER) == [7 * pow(it, -1, ORDER) % ORDER for it in values]


def test_zero_has_no_inverse():
    with pytest.raises(ZeroDivisionError):
        curve.divide_all(1, [mpz(2), mpz(0)], ORDER)


# RFC 9380, appendix J.4.2: u[0] and Q.x.
VECTORS = """
608d892b641f0328523802a6603427c26e55e6f27e71a91a478148d45b5093cd
51125222da5e763d97f3c10fcc92ea6860b9ccbbd2eb1285728f566721c1e65b
46f5b22494bfeaa7f232cc8d054be68561af50230234d7d1d63d1d9abeca8da5
7d56d1e08cb0ccb92baf069c18c49bb5a0dcd927eff8dcf75ca921ef7f3e6eeb
235fe40c443766ce7e18111c33862d66c3b33267efa50d50f9e8e5d252a40aaa
3fbe66b9c9883d79e8407150e7c2a1c8680bee496c62fabe4619a72b3cabe90f
001e92a544463bda9bd04ddbe3d6eed248f82de32f522669efc5ddce95f46f5b
227e0bb89de700385d19ec40e857db6e6a3e634b1c32962f370d26f84ff19683
1a68a1af9f663592291af987203393f707305c7bac9c8d63d6a729bdc553dc19
3bcd651ee54d5f7b6013898aab251ee8ecc0688166fce6e9548d38472f6bd196
"""


def test_elligator_matches_rfc_9380():
    numbers = [mpz(line, 16) for line in VECTORS.split()]
    assert curve.elligator(numbers[::2]) == numbers[1::2]
