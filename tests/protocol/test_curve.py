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
    converted = curve.montgomery_u([curve.edwards_y(point) for point in points])
    assert list(map(encoded, converted)) == list(
        map(bindings.crypto_sign_ed25519_pk_to_curve25519, points)
    )


def test_x25519_multiplies_by_the_very_scalar_despite_clamping():
    for scalar in scalars(50):
        expected = bindings.crypto_sign_ed25519_pk_to_curve25519(power(scalar))
        assert bindings.crypto_scalarmult(curve.x25519_scalar(scalar), encoded(9)) == expected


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
    assert set(map(curve.edwards_y, multiples)) == curve.SMALL_ORDER_Y


@pytest.mark.parametrize("count", [0, 1, 30])
def test_invert_all(count):
    values = scalars(count)
    assert curve.invert_all(values, ORDER) == [pow(value, -1, ORDER) for value in values]


def test_zero_has_no_inverse():
    with pytest.raises(ZeroDivisionError):
        curve.invert_all([mpz(2), mpz(0)], ORDER)
