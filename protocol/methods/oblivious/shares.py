"""The lattice path's arithmetic for one batch, which runs on the workers.

Party q holds y_q = x_q + k_q mod ℓ, its fingerprint plus its key share; the leader's k_q is 0.
For every row:

    follower p draws α_p, and every other party q learns    u_pq = α_p·y_q + β_pq
    follower p sends the leader G^α_p and                   s_p = α_p·y_p − Σ_q β_pq + Σ_p' u_p'p
    the leader adds up, and the masks β cancel              z = Σ_p (s_p + u_p,leader) = α·(k + x)
    and so does α = Σ α_p                                   tag = (Π G^α_p)^(1/z) = G^(1/(k + x))

α and β are made and spent inside one call. A second try draws new ones.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import add, mul, sub

from gmpy2 import mpz

from twinless.protocol.crypto.curve import ORDER, POINT_BYTES, SCALAR_BYTES
from twinless.protocol.crypto.packed import pack_integers, random_integers, unpack_integers
from twinless.protocol.engine.script import WorkerState
from twinless.protocol.errors import bad_message
from twinless.protocol.methods.oblivious.crt import SLOTS
from twinless.protocol.methods.oblivious.ole import OleReceiver, OleSender, PerPrime
from twinless.protocol.methods.oblivious.powers import first_powers, second_powers


@dataclass(frozen=True, repr=False)
class EpochKeys(WorkerState):
    """One party's keys for one epoch."""

    fingerprint_bytes: int
    key_share: mpz
    #: None for a sole follower, who has nobody to ask.
    receiver: OleReceiver | None
    #: For every peer of a follower. The leader answers nobody.
    ole_senders: tuple[OleSender, ...]

    def ask(self, fingerprints: bytes) -> PerPrime:
        assert self.receiver
        return self.receiver.ask(self._inputs(fingerprints))

    def answer(
        self, fingerprints: bytes, queries: Mapping[str, PerPrime]
    ) -> tuple[dict[str, PerPrime], bytes, bytes]:
        """A follower's answer to each peer, its first powers, and its shares but for Σ u."""
        inputs = self._inputs(fingerprints)
        factors, points = first_powers(len(inputs), sole_follower=self.receiver is None)
        # Unused slots get an α and a β too, and `map` stops at the last row.
        factors += random_integers(ORDER, SLOTS - len(inputs))
        shares = list(map(mul, factors, inputs))
        answers = {}
        for ole_sender in self.ole_senders:
            answers[ole_sender.peer], masks = ole_sender.answer(queries[ole_sender.peer], factors)
            shares = list(map(sub, shares, masks))
        return answers, points, _pack_scalars(shares)

    def complete(self, shares: bytes, answers: Mapping[str, PerPrime]) -> bytes:
        """Add what the other followers answered to a follower's shares."""
        return _pack_scalars(self._add_answers(unpack_integers(shares, SCALAR_BYTES), answers))

    def tags(
        self,
        rows: int,
        answers: Mapping[str, PerPrime],
        points: Mapping[str, bytes],
        shares: Mapping[str, bytes],
    ) -> bytes:
        """The leader's tags, from what each follower sent."""
        sums = [mpz(0)] * rows
        for peer, packed in shares.items():
            if len(packed) != rows * SCALAR_BYTES or len(points[peer]) != rows * POINT_BYTES:
                raise bad_message(peer, "the wrong number of points or shares")
            theirs = unpack_integers(packed, SCALAR_BYTES)
            if max(theirs) >= ORDER:
                raise bad_message(peer, "a share out of range")
            sums = list(map(add, sums, theirs))
        return second_powers(points, [value % ORDER for value in self._add_answers(sums, answers)])

    def _inputs(self, fingerprints: bytes) -> list[mpz]:
        values = unpack_integers(fingerprints, self.fingerprint_bytes)
        return [(value + self.key_share) % ORDER for value in values]

    def _add_answers(self, sums: list[mpz], answers: Mapping[str, PerPrime]) -> list[mpz]:
        assert self.receiver
        for peer, answer in answers.items():
            sums = list(map(add, sums, self.receiver.open(peer, answer, len(sums))))
        return sums


def _pack_scalars(values: list[mpz]) -> bytes:
    return pack_integers([value % ORDER for value in values], SCALAR_BYTES)
