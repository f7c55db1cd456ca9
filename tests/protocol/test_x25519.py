import random

import pytest
from gmpy2 import mpz
from nacl import bindings

from tests.support.points import ORDER_EIGHT, REFUSED_POINTS, P, short
from tests.support.scripts import either_library  # noqa: F401
from twinless.daemon.workers import arithmetic
from twinless.protocol.crypto import curve, kernel, x25519
from twinless.protocol.crypto.hashing import split
from twinless.protocol.crypto.kernel import Kernel, Unavailable, find_kernel
from twinless.protocol.errors import TwinlessError

both_ways = pytest.mark.usefixtures("either_library")
COUNTS = [*range(18), 63, 64, 65, 500]


def random_points(generator, count):
    return b"".join(generator.getrandbits(255).to_bytes(32, "little") for _ in range(count))


def test_the_kernel_is_used_wherever_the_processor_allows(monkeypatch):
    """Otherwise the tests that run both ways would quietly run one way."""
    monkeypatch.delenv("TWINLESS_KERNEL", raising=False)
    assert isinstance(find_kernel(), Kernel) == arithmetic._processor_has_ifma()
    monkeypatch.setenv("TWINLESS_KERNEL", "off")
    assert find_kernel() is Unavailable.TURNED_OFF


@both_ways
@pytest.mark.parametrize("count", COUNTS)
def test_the_bytes_are_those_of_libsodium(count):
    generator = random.Random(count)
    scalars, points = generator.randbytes(32 * count), random_points(generator, count)
    each, one = (split(scalars, 32), split(points, 32)), generator.randbytes(32)
    assert x25519.multiply(scalars, points) == b"".join(map(bindings.crypto_scalarmult, *each))
    assert x25519.multiply(one, points) == b"".join(
        bindings.crypto_scalarmult(one, point) for point in each[1]
    )
    assert x25519.multiply_base(scalars) == b"".join(map(bindings.crypto_scalarmult_base, each[0]))


@both_ways
@pytest.mark.parametrize("count", [0, 1, 8, 41])
def test_edwards_powers_are_those_of_their_exponents(count):
    exponents, points = x25519.random_edwards_powers(count)
    power = bindings.crypto_scalarmult_ed25519_base_noclamp
    assert len(exponents) == count and all(0 < it < curve.ORDER for it in exponents)
    assert points == b"".join(power(it.to_bytes(32, "little")) for it in exponents)


@both_ways
def test_an_inverse_takes_a_scalar_off_again():
    scalars = [curve.random_scalar() for _ in range(20)]
    points = x25519.multiply_base(random.Random(0).randbytes(32 * 20))
    raised = x25519.multiply(curve.x25519_scalars(scalars), points)
    assert x25519.multiply(curve.x25519_inverses(scalars), raised) == points != raised


@both_ways
@pytest.mark.parametrize("u", REFUSED_POINTS, ids=short)
@pytest.mark.parametrize("place", [0, 7, 8])
def test_special_points_are_refused(u, place):
    points = split(random_points(random.Random(0), 9), 32)
    points[place] = u.to_bytes(32, "little")
    with pytest.raises(x25519.BadPoint):
        x25519.multiply(b"k" * 32, b"".join(points))


def test_the_points_of_small_order_are_those_that_libsodium_knows():
    assert {0, 1, P - 1, *ORDER_EIGHT} == curve.SMALL_ORDER_U
    for u in curve.SMALL_ORDER_U:
        with pytest.raises(RuntimeError):
            bindings.crypto_scalarmult(b"k" * 32, u.to_bytes(32, "little"))


class Model(Kernel):
    """A kernel made of libsodium, which notes its inputs and may spoil its results."""

    def __init__(self, spoil=lambda results: None):
        self.inputs, self._spoil = [], spoil

    def call(self, name, scalars, points):
        self.inputs.append((scalars[0].tobytes(), points[0].tobytes()))
        results = scalars.copy()
        for result, scalar, point in zip(results, scalars, points, strict=True):
            result.data[:] = bindings.crypto_scalarmult(scalar.tobytes(), point.tobytes())
        self._spoil(results)
        return results


@pytest.mark.parametrize(
    ("spoil", "error"),
    [
        (lambda rows: rows[:, 5].__iadd__(1), TwinlessError),
        (lambda rows: rows[0].fill(0), ValueError),
    ],
    ids=["a broken install", "a zero"],
)
def test_wrong_results_are_caught(spoil, error, monkeypatch):
    monkeypatch.setattr(x25519, "find_kernel", lambda: Model(spoil))
    with pytest.raises(error):
        x25519.multiply(b"k" * 32, random_points(random.Random(0), 8))


def test_a_peers_point_meets_a_new_scalar_each_time_and_never_the_key(monkeypatch):
    model, key, point = Model(), mpz(12345), bindings.crypto_scalarmult_base(b"p" * 32)
    monkeypatch.setattr(x25519, "find_kernel", lambda: model)
    clamped = curve.x25519_scalars([key])
    results = {x25519.multiply_for_peer(key, point) for _ in range(3)}
    assert results == {bindings.crypto_scalarmult(clamped, point)}
    assert len({scalar for scalar, met in model.inputs if met == point} - {clamped}) == 3


@pytest.mark.parametrize(
    ("libraries", "found"),
    [
        ({"no-such-package": ("libcrypto_mb.so",)}, Unavailable.NOT_INSTALLED),
        ({"numpy": ("libcrypto_mb.so",)}, Unavailable.NOT_LOADABLE),
        ({"numpy": ("METADATA",)}, Unavailable.NOT_LOADABLE),
    ],
)
def test_a_missing_or_damaged_library_is_not_an_error(libraries, found, monkeypatch):
    monkeypatch.setattr(kernel, "_LIBRARIES", libraries)
    assert kernel._load.__wrapped__() is found


@pytest.mark.parametrize(
    ("found", "has_ifma", "words"),
    [
        (Model(), True, "Intel's X25519 kernel"),
        (Unavailable.NOT_INSTALLED, True, 'faster: run `pip install ".[fast]"`'),
        (Unavailable.TURNED_OFF, True, "faster: unset TWINLESS_KERNEL"),
        (Unavailable.NOT_LOADABLE, True, "libcrypto.so.3"),
        (Unavailable.NOT_INSTALLED, False, "libsodium, the fastest"),
        (Unavailable.UNSUPPORTED, True, "libsodium, the fastest"),
    ],
)
def test_the_operator_is_told_when_the_processor_could_go_faster(
    found, has_ifma, words, monkeypatch
):
    monkeypatch.setattr(arithmetic, "find_kernel", lambda: found)
    monkeypatch.setattr(arithmetic, "_processor_has_ifma", lambda: has_ifma)
    assert words in arithmetic.describe_arithmetic()
