import os

from gmpy2 import invert, mpz

from twinless.protocol.crypto.curve import ORDER, random_scalar
from twinless.protocol.psi import oprf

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
    assert oprf.elligator(numbers[::2]) == numbers[1::2]


def test_the_asker_gets_the_key_holders_outputs():
    digests, key, blind = os.urandom(16 * 50), random_scalar(), random_scalar()
    answers = oprf.evaluate(oprf.blind(b"one", digests, blind), key)
    outputs = oprf.unblind(b"one", digests, answers, invert(blind, ORDER), 48)
    assert outputs == oprf.outputs(b"one", digests, key, 48)
    assert outputs != oprf.outputs(b"two", digests, key, 48)
    assert outputs != oprf.outputs(b"one", digests, key + 1, 48)
