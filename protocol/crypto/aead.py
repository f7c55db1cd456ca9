"""Authenticated encryption: libsodium's XChaCha20-Poly1305 under a random nonce."""

import secrets

from nacl.bindings import (
    crypto_aead_xchacha20poly1305_ietf_decrypt,
    crypto_aead_xchacha20poly1305_ietf_encrypt,
)
from nacl.exceptions import CryptoError

_NONCE_BYTES = 24
_TAG_BYTES = 16


def seal(key: bytes, plain: bytes, context: bytes) -> bytes:
    """Encrypt `plain` and bind it to `context`, which is not sent."""
    nonce = secrets.token_bytes(_NONCE_BYTES)
    return nonce + crypto_aead_xchacha20poly1305_ietf_encrypt(plain, context, nonce, key)


def unseal(key: bytes, sealed: bytes, context: bytes) -> bytes:
    """Raises ValueError unless `sealed` came from `seal` with this key and context."""
    if len(sealed) < _NONCE_BYTES + _TAG_BYTES:
        raise ValueError("too short to be sealed")
    nonce, cipher = sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
    try:
        return crypto_aead_xchacha20poly1305_ietf_decrypt(cipher, context, nonce, key)
    except CryptoError as error:
        raise ValueError("not sealed with this key") from error
