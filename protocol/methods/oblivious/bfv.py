"""Oblivious linear evaluation modulo one prime, on SEAL's BFV.

    receiver                               sender
    query = Enc(y), under its secret key   answer = query × α + Enc(β), under the public key,
    Dec(answer) = α·y + β                           switched down to one prime

The fresh encryption of β re-randomises the product, and the switch then rounds away the noise that
depends on α, by dropping 138 bits. Together, and in that order, they hide α from the receiver (de
Castro, Juvekar and Vaikuntanathan, "Fast Vector Lattice Linear Evaluation from Ring Learning
with Errors", 2021).
"""

from functools import cache
from typing import Any

import numpy as np
import tenseal
from tenseal import sealapi

from twinless.protocol.methods.oblivious import seal_io
from twinless.protocol.methods.oblivious.crt import SLOTS, Residues
from twinless.protocol.methods.oblivious.seal_io import Form

#: The 218 bits that SEAL allows at this degree for 128-bit security. The last prime is for keys.
COEFFICIENT_BITS = [60, 46, 46, 46, 20]


class Scheme:
    """All that is public about BFV for one prime."""

    def __init__(self, prime: int) -> None:
        parameters = sealapi.EncryptionParameters(sealapi.SCHEME_TYPE.BFV)
        parameters.set_poly_modulus_degree(SLOTS)
        parameters.set_coeff_modulus(sealapi.CoeffModulus.Create(SLOTS, COEFFICIENT_BITS))
        parameters.set_plain_modulus(prime)
        self.context = sealapi.SEALContext(parameters, True, sealapi.SEC_LEVEL_TYPE.TC128)
        self.encoder = sealapi.BatchEncoder(self.context)
        self.evaluator = sealapi.Evaluator(self.context)
        self.key_form = Form.at(self.context.key_context_data(), seeded=False, ntt=True)
        self.query_form = Form.at(self.context.first_context_data(), seeded=True)
        self.answer_form = Form.at(self.context.last_context_data(), seeded=False)

    def encode(self, values: Residues) -> Any:
        """Slots past the end of `values` hold 0."""
        plaintext = sealapi.Plaintext()
        self.encoder.encode(values.tolist(), plaintext)
        return plaintext


#: One takes 12 MB and as long to build as a whole batch takes to answer, so processes keep it.
scheme_for = cache(Scheme)


def new_secret_key(prime: int) -> bytes:
    if seal_io.MEMORY_FILES:
        return seal_io.save(sealapi.KeyGenerator(scheme_for(prime).context).secret_key())
    # TenSEAL's own format needs no file, but builds a context at every use.
    holder = tenseal.context(tenseal.SCHEME_TYPE.BFV, SLOTS, prime, COEFFICIENT_BITS, n_threads=1)
    return bytes(holder.serialize(save_secret_key=True, save_relin_keys=False))


def _load_secret_key(scheme: Scheme, data: bytes) -> Any:
    if seal_io.MEMORY_FILES:
        return seal_io.load(sealapi.SecretKey(), scheme.context, data)
    return tenseal.context_from(data, n_threads=1).secret_key().data


class BfvReceiver:
    def __init__(self, prime: int, secret_key: bytes) -> None:
        self._scheme = scheme_for(prime)
        self._key = _load_secret_key(self._scheme, secret_key)
        self._encryptor = sealapi.Encryptor(self._scheme.context, self._key)
        self._decryptor = sealapi.Decryptor(self._scheme.context, self._key)

    def public_key(self) -> bytes:
        key = sealapi.PublicKey()
        sealapi.KeyGenerator(self._scheme.context, self._key).create_public_key(key)
        return self._scheme.key_form.write(key)

    def ask(self, values: Residues) -> bytes:
        query = self._encryptor.encrypt_symmetric(self._scheme.encode(values))
        return self._scheme.query_form.write(query)

    def open(self, answer: bytes) -> Residues:
        """Raises ValueError unless `answer` is an encryption under this key."""
        scheme = self._scheme
        ciphertext = scheme.answer_form.read(sealapi.Ciphertext(), scheme.context, answer)
        # An honest answer keeps 2 bits; to lose both, its noise would stray by 12 deviations.
        if ciphertext.is_transparent() or not self._decryptor.invariant_noise_budget(ciphertext):
            raise ValueError("no encryption under this key")
        plaintext = sealapi.Plaintext()
        self._decryptor.decrypt(ciphertext, plaintext)
        return np.array(scheme.encoder.decode_uint64(plaintext), np.uint64)


class BfvSender:
    """Raises ValueError on a malformed key or query."""

    def __init__(self, prime: int, public_key: bytes) -> None:
        self._scheme = scheme = scheme_for(prime)
        key = scheme.key_form.read(sealapi.PublicKey(), scheme.context, public_key)
        if key.data().is_transparent():
            raise ValueError("a key that would re-randomise nothing")
        self._encryptor = sealapi.Encryptor(scheme.context, key)

    def answer(self, query: bytes, factors: Residues, masks: Residues) -> bytes:
        scheme = self._scheme
        product = scheme.query_form.read(sealapi.Ciphertext(), scheme.context, query)
        scheme.evaluator.multiply_plain_inplace(product, scheme.encode(factors))
        self._hide(product, scheme.encode(masks))
        return scheme.answer_form.write(product)

    def _hide(self, product: Any, masks: Any) -> None:
        fresh = sealapi.Ciphertext()
        self._encryptor.encrypt(masks, fresh)
        self._scheme.evaluator.add_inplace(product, fresh)
        self._scheme.evaluator.mod_switch_to_inplace(product, self._scheme.context.last_parms_id())
