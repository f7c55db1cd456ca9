"""A party's long-term key, and the one-line forms in which people handle it."""

import base64
import secrets
from dataclasses import dataclass, field
from typing import Self

from nacl.bindings import crypto_scalarmult, crypto_scalarmult_base

from twinless.protocol.crypto.hashing import derive
from twinless.protocol.errors import InputError

# The digit is the format's version. The cases differ so that nobody mistakes one for the other.
PUBLIC_PREFIX = "twinless1"
SECRET_PREFIX = "TWINLESS-SECRET-KEY-1"


def _encode(key: bytes) -> str:
    return base64.b32encode(key + derive("key checksum", key, size=3)).decode()


def _decode(text: str, prefix: str) -> bytes | None:
    text = text.strip().upper()
    try:
        key = base64.b32decode(text.removeprefix(prefix.upper()))[:32]
    except ValueError:
        return None
    return key if len(key) == 32 and text == prefix.upper() + _encode(key) else None


@dataclass(frozen=True)
class PublicKey:
    point: bytes

    def __str__(self) -> str:
        return PUBLIC_PREFIX + _encode(self.point).lower()

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.strip().upper().startswith(SECRET_PREFIX):
            raise InputError("this is a secret key; pin the public key that `twinless init` prints")
        point = _decode(text, PUBLIC_PREFIX)
        if point is None:
            raise InputError(
                f"not a public key, or mistyped; copy the whole line, from {PUBLIC_PREFIX} on"
            )
        return cls(point)


@dataclass(frozen=True)
class SecretKey:
    """An X25519 key: a party's identity, or the fresh key of one epoch."""

    scalar: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> Self:
        return cls(secrets.token_bytes(32))

    @classmethod
    def parse(cls, text: str) -> Self:
        scalar = _decode(text, SECRET_PREFIX)
        if scalar is None:
            raise InputError("not a secret key as `twinless init` writes it")
        return cls(scalar)

    def reveal(self) -> str:
        return SECRET_PREFIX + _encode(self.scalar)

    @property
    def public(self) -> PublicKey:
        return PublicKey(crypto_scalarmult_base(self.scalar))

    def agree(self, other: PublicKey) -> bytes:
        """The Diffie-Hellman secret. Raises ValueError for a point of small order."""
        try:
            return crypto_scalarmult(self.scalar, other.point)
        except RuntimeError as error:
            raise ValueError("a key of small order") from error
