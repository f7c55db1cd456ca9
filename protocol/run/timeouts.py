"""Liveness by progress: a run may take any time, as long as somebody is getting on with it."""

from collections.abc import Iterable, Sequence

from twinless.protocol.run import aborts
from twinless.protocol.run.params import RunParams


class Timeouts:
    """Only what cannot be a replay may be reported here as `heard`."""

    def __init__(self, params: RunParams, now: float) -> None:
        self._params = params
        self._heard = dict.fromkeys(params.parties.peers, now)
        self._progress = self.since = now
        #: Peers that say they cannot decrypt ours. Anyone can forge that, so it ends nothing.
        self.wrong_keys: set[str] = set()

    def heard(self, peer: str, now: float) -> None:
        self._heard[peer] = now

    def progress(self, now: float) -> None:
        self._progress = now

    def require_greeting(self, peers: Iterable[str], now: float) -> None:
        """Raise if one of `peers`, which have never answered, has had its time."""
        patience = min(self._params.greeting_patience, self._params.patience)
        for peer in peers:
            if now - self.since > patience:
                raise aborts.absent(peer, patience, wrong_key=peer in self.wrong_keys)

    def require_life(self, peers: Sequence[str], cut_off: Sequence[str], now: float) -> None:
        """Raise if one of `peers` has gone quiet, or if all are up and none is doing anything.

        `cut_off` are the peers whose messages are known to be missing.
        """
        patience = self._params.patience
        for peer in peers:
            if now - self._heard[peer] > patience:
                raise aborts.silent(peer, patience)
        # One fault stops everyone's progress. The party that knows most of it should speak first:
        # one that misses a peer, then one that misses messages, and last one that merely waits.
        for suspects, limit in ((cut_off, 1.5 * patience), (peers, 2 * patience)):
            if suspects and now - self._progress > limit:
                raise aborts.stalled(suspects[0], limit)
