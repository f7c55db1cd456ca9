"""Liveness by progress: a run may take any time, as long as somebody is getting on with it."""

from collections.abc import Iterable, Sequence

from twinless.protocol import faults
from twinless.protocol.effects import Brief


class Watch:
    """Only what cannot be a replay may be reported here as `heard`."""

    def __init__(self, brief: Brief, now: float) -> None:
        self._brief = brief
        self._heard = dict.fromkeys(brief.cast.peers, now)
        self._progress = self.since = now
        #: Peers that say they cannot open our signals. Anyone can forge that, so it ends nothing.
        self.wrong_keys: set[str] = set()

    def heard(self, peer: str, now: float) -> None:
        self._heard[peer] = now

    def progress(self, now: float) -> None:
        self._progress = now

    def require_greeting(self, peers: Iterable[str], now: float) -> None:
        """Raise if one of `peers`, which have never answered, has had its time."""
        patience = min(self._brief.greeting_patience, self._brief.patience)
        for peer in peers:
            if now - self.since > patience:
                raise faults.absent(peer, patience, wrong_key=peer in self.wrong_keys)

    def require_life(self, peers: Sequence[str], now: float) -> None:
        """Raise if one of `peers` has gone quiet, or if all are up and none is doing anything."""
        patience = self._brief.patience
        for peer in peers:
            if now - self._heard[peer] > patience:
                raise faults.silent(peer, patience)
        # A peer that died idle also stops progress; leave time for it to be named as silent.
        if peers and now - self._progress > 2 * patience:
            raise faults.stalled(peers[0], 2 * patience)
