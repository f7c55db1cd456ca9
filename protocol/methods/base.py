"""What a method is: rows in, one tag per row out at the leader."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from typing import Protocol

from twinless.protocol.crypto.curve import POINT_BYTES
from twinless.protocol.crypto.hashing import hash_each
from twinless.protocol.crypto.packed import unpack_bytes
from twinless.protocol.engine.script import Script
from twinless.protocol.parties import Parties

TAG_BYTES = 16
#: The most terms that one party may add into a row's fingerprint.
MAX_TERMS = 1024

#: One term of every row in a chunk: a 32-byte hash key, and each row's encoding.
Term = tuple[bytes, Iterable[bytes]]


def tags_of(points: bytes) -> bytes:
    """Packed tags from packed points."""
    state = blake2b(digest_size=TAG_BYTES, person=b"twinless tag")
    return hash_each(state, unpack_bytes(points, POINT_BYTES))


class MultisetHash(Protocol):
    """Hashes a row's terms and combines them, in any order, into its fingerprint."""

    @property
    def width(self) -> int:
        """Bytes in a fingerprint."""

    def __call__(self, terms: Iterable[Term]) -> bytes:
        """The fingerprints of a chunk of rows, packed. There is at least one term."""


@dataclass(frozen=True)
class Setting:
    """What a method knows of the run."""

    parties: Parties
    #: The number of aligned rows, at least 1.
    rows: int
    #: Whether the leader fills a bag that spans parties. If not, its rows have a single term.
    leader_spans: bool
    #: 64 random bytes of this party's, the same in every epoch. Only what finished tags depend on
    #: (a key share, an exponent) may be derived from them.
    secret: bytes


class Method(ABC):
    """One party's side of a method, for one epoch."""

    batch_rows: int

    @abstractmethod
    def multiset_hash(self) -> MultisetHash: ...

    @abstractmethod
    def set_up(self) -> Script[None]:
        """Make and exchange whatever keys the batches need."""

    @abstractmethod
    def tag(self, batch: int, fingerprints: bytes) -> Script[bytes | None]:
        """Take one batch through the method. The leader gets packed tags, a follower None."""
