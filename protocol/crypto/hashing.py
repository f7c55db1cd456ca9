"""BLAKE2b with domain separation, for keys and digests."""

from collections.abc import Iterable
from hashlib import blake2b


def derive(domain: str, *parts: bytes | str, size: int = 32) -> bytes:
    """Hash `parts` under `domain`. Length prefixes keep different inputs different."""
    state = blake2b(digest_size=size, person=b"twinless")
    for part in (domain, *parts):
        data = part.encode() if isinstance(part, str) else part
        state.update(len(data).to_bytes(8, "big"))
        state.update(data)
    return state.digest()


def hash_each(prepared: blake2b, items: Iterable[bytes]) -> bytes:
    """The digests of `items`, packed. Copying a prepared state is much faster than making one.

    Give it a key as a prefix of fixed length. That is sound for BLAKE2, and saves the block that
    its own keyed mode spends on every item.
    """
    fresh, digests = prepared.copy, bytearray()
    for item in items:
        state = fresh()
        state.update(item)
        digests += state.digest()
    return bytes(digests)


def split(data: bytes, width: int) -> list[bytes]:
    """Cut packed items of `width` bytes apart."""
    return [data[start : start + width] for start in range(0, len(data), width)]
