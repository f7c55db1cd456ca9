"""The first look at every frame, and the answers for runs that have no live state machine."""

from dataclasses import dataclass

from twinless.protocol.crypto.keys import Keyring
from twinless.protocol.engine.effects import Checkpoint
from twinless.protocol.errors import Reason
from twinless.protocol.run.states import State
from twinless.protocol.wire.control import (
    Abort,
    Commit,
    Committed,
    Hello,
    Mismatch,
    Rejoin,
    Signal,
    Vote,
    decode_signal,
)
from twinless.protocol.wire.frames import WIRE_VERSION, Channel, Header, disclose, enclose

#: Room for a greeting with as many bags as there can be columns.
MAX_SIGNAL_BYTES = 2**18


@dataclass(frozen=True)
class Arrival:
    peer: str
    header: Header
    frame: bytes
    #: None for a letter or a beat, which only the run's session can open.
    signal: Signal | Mismatch | None = None

    @property
    def invites(self) -> bool:
        """Whether this is a leader opening an epoch."""
        hello = self.signal
        return isinstance(hello, Hello) and hello.leader == self.peer and self.header.epoch > 0


def screen(keyring: Keyring, peer: str, frame: bytes) -> tuple[Arrival | None, bytes | None]:
    """What `frame` is, if anything, and a notice for `peer` if its key or version is wrong."""
    try:
        header = Header.parse(frame)
    except ValueError:
        return None, None
    if peer not in keyring.peers:
        return None, None
    ours = header.version == WIRE_VERSION
    if header.channel in (Channel.LETTER, Channel.BEAT):
        return (Arrival(peer, header, frame) if ours else None), None
    if header.channel is Channel.WRONG_KEY:
        return Arrival(peer, header, frame, Mismatch(what="key", version=header.version)), None

    if len(frame) > MAX_SIGNAL_BYTES:
        return None, None

    keys = keyring.signal_keys(peer, header.run)
    answerable = header.channel is Channel.SIGNAL
    try:
        body = disclose(keys.incoming, frame)
    except ValueError:
        notice = Header(Channel.WRONG_KEY, header.run, header.epoch).pack()
        return None, (notice if answerable else None)
    if not ours:
        notice = enclose(keys.outgoing, Header(Channel.WRONG_VERSION, header.run, 0), b"")
        mismatch = Mismatch(what="version", version=header.version)
        return Arrival(peer, header, frame, mismatch), (notice if answerable else None)
    try:
        return Arrival(peer, header, frame, decode_signal(body)), None
    except ValueError:
        return None, None


def answer_for_past(arrival: Arrival, past: Checkpoint) -> Signal | None:
    """Tell a party of a run that is over here, and that evidently does not know, how it ended."""
    signal = arrival.signal
    if past.state is State.DONE and isinstance(signal, Vote | Rejoin):
        return Commit() if arrival.header.epoch == past.epoch else None
    if past.state is State.DONE and isinstance(signal, Commit):
        return Committed()
    asks = isinstance(signal, Hello | Rejoin | Vote) or arrival.header.channel is Channel.BEAT
    return past.abort if past.state is State.FAILED and asks else None


def answer_for_unknown(arrival: Arrival, me: str) -> Signal | None:
    """Release a follower that waits on a run of ours which our journal does not have."""
    signal = arrival.signal
    if isinstance(signal, Rejoin | Vote) or (isinstance(signal, Hello) and signal.leader == me):
        return Abort(reason=Reason.UNKNOWN_RUN, finder=me, culprit=me)
    return None
