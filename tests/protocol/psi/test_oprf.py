import os

import pytest
from gmpy2 import invert

from twinless.protocol.crypto.curve import ORDER, random_scalar
from twinless.protocol.psi import oprf


@pytest.mark.usefixtures("either_library")
def test_the_receiver_gets_the_key_holders_outputs():
    digests, key, blind = os.urandom(16 * 50), random_scalar(), random_scalar()
    answers = oprf.evaluate("a", oprf.blind(b"one", digests, blind), key)
    outputs = oprf.unblind("b", b"one", digests, answers, invert(blind, ORDER), 48)
    assert outputs == oprf.outputs(b"one", digests, key, 48)
    assert outputs != oprf.outputs(b"two", digests, key, 48)
    assert outputs != oprf.outputs(b"one", digests, key + 1, 48)
