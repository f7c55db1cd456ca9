"""The first look at every frame, and the answers for runs that have no live state machine."""

from dataclasses import dataclass

from twinless.protocol.crypto.keys import Keyring
from twinless.protocol.errors import Reason
from twinless.protocol.run.checkpoint import Checkpoint
from twinless.protocol.run.states import State
from twinless.protocol.wire.control import (
    Abort,
    Commit,
    Committed,
    Control,
    Hello,
    Mismatch,
    Rejoin,
    Vote,
    decode_control,
)
from twinless.protocol.wire.frames import (
    WIRE_VERSION,
    Channel,
    Header,
    decrypt_frame,
    encrypt_frame,
)

#: Room for a greeting with as many bags as there can be columns.
MAX_CONTROL_BYTES = 2**18


@dataclass(frozen=True)
class InboundFrame:
    peer: str
    header: Header
    frame: bytes
    #: None for a message or a heartbeat, which only the run's session can open.
    control: Control | Mismatch | None = None

    @property
    def invites(self) -> bool:
        """Whether this is a leader opening an epoch."""
        hello = self.control
        return (
            isinstance(hello, Hello) and hello.purpose.leader == self.peer and self.header.epoch > 0
        )


def inspect_frame(
    keyring: Keyring, peer: str, frame: bytes
) -> tuple[InboundFrame | None, bytes | None]:
    """What `frame` is, if anything, and a notice for `peer` if its key or version is wrong."""
    try:
        header = Header.parse(frame)
    except ValueError:
        return None, None
    if peer not in keyring.peers:
        return None, None
    ours = header.version == WIRE_VERSION
    if header.channel in (Channel.DATA, Channel.HEARTBEAT):
        return (InboundFrame(peer, header, frame) if ours else None), None
    if header.channel is Channel.WRONG_KEY:
        return InboundFrame(peer, header, frame, Mismatch(what="key", version=header.version)), None

    if len(frame) > MAX_CONTROL_BYTES:
        return None, None

    keys = keyring.control_keys(peer, header.run)
    answerable = header.channel is Channel.CONTROL
    try:
        body = decrypt_frame(keys.incoming, frame)
    except ValueError:
        notice = Header(Channel.WRONG_KEY, header.run, header.epoch).pack()
        return None, (notice if answerable else None)
    if not ours:
        notice = encrypt_frame(keys.outgoing, Header(Channel.WRONG_VERSION, header.run, 0), b"")
        mismatch = Mismatch(what="version", version=header.version)
        return InboundFrame(peer, header, frame, mismatch), (notice if answerable else None)
    try:
        return InboundFrame(peer, header, frame, decode_control(body)), None
    except ValueError:
        return None, None


def answer_for_past(inbound: InboundFrame, past: Checkpoint) -> Control | None:
    """Tell a party of a run that is over here, and that evidently does not know, how it ended."""
    control = inbound.control
    if past.state is State.DONE and isinstance(control, Vote | Rejoin):
        return Commit() if inbound.header.epoch == past.epoch else None
    if past.state is State.DONE and isinstance(control, Commit):
        return Committed()
    asks = isinstance(control, Hello | Rejoin | Vote) or inbound.header.channel is Channel.HEARTBEAT
    return past.abort if past.state is State.FAILED and asks else None


def answer_for_unknown(inbound: InboundFrame, me: str) -> Control | None:
    """For a run of ours that our journal lacks. It frees only a follower that has not voted."""
    control = inbound.control
    if isinstance(control, Rejoin | Vote) or (
        isinstance(control, Hello) and control.purpose.leader == me
    ):
        return Abort(reason=Reason.UNKNOWN_RUN, finder=me, culprit=me)
    return None
