"""The keys between this party and its pinned peers.

    control:   H(ss, run, sender, recipient)
    sessions:  H(control key, epoch, ee, es, se, both ephemeral keys)

Each pair of letters is an X25519 secret between the sender's and the recipient's static or
ephemeral key, as in Noise's KK pattern. Ephemeral keys live in memory for one epoch, so a recorded
session stays closed to whoever steals an identity key later.
"""

from collections.abc import Mapping
from typing import NamedTuple

from twinless.protocol.crypto.hashing import derive
from twinless.protocol.crypto.identity import PublicKey, SecretKey


class KeyPair(NamedTuple):
    outgoing: bytes
    incoming: bytes


class Keyring:
    def __init__(self, me: str, identity: SecretKey, peers: Mapping[str, PublicKey]) -> None:
        self.me = me
        self.peers = peers
        self._identity = identity
        self._static = {name: identity.agree(key) for name, key in peers.items()}

    def control_keys(self, peer: str, run: str) -> KeyPair:
        secret = self._static[peer]
        return KeyPair(
            derive("signal key", secret, run, self.me, peer),
            derive("signal key", secret, run, peer, self.me),
        )

    def session_keys(
        self, peer: str, run: str, epoch: int, ours: SecretKey, theirs: PublicKey
    ) -> KeyPair:
        """Raises ValueError if `theirs` is no usable key."""
        outgoing, incoming = self.control_keys(peer, run)
        both = (str(epoch), ours.agree(theirs))
        our_half = (ours.public.point, ours.agree(self.peers[peer]))
        their_half = (theirs.point, self._identity.agree(theirs))
        return KeyPair(
            derive("session key", outgoing, *both, *our_half, *their_half),
            derive("session key", incoming, *both, *their_half, *our_half),
        )
