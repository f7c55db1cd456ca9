"""BLAKE2b with domain separation, for keys and digests."""

from hashlib import blake2b


def derive(domain: str, *parts: bytes | str, size: int = 32) -> bytes:
    """Hash `parts` under `domain`. Length prefixes keep different inputs different."""
    state = blake2b(digest_size=size, person=b"twinless")
    for part in (domain, *parts):
        data = part.encode() if isinstance(part, str) else part
        state.update(len(data).to_bytes(8, "big"))
        state.update(data)
    return state.digest()


def split(data: bytes, width: int) -> list[bytes]:
    """Cut packed items of `width` bytes apart."""
    return [data[start : start + width] for start in range(0, len(data), width)]
