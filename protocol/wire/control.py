"""Control messages: how a session opens, and how the run is decided.

They are encrypted under the identity keys, so a party that has just restarted can still read and
send them. They carry nothing of a table. Each is safe to receive twice, late or not at all; whoever
needs an answer repeats the question.
"""

from typing import Literal, get_args

from pydantic import Field

from twinless.protocol.crypto.keys import Keyring
from twinless.protocol.errors import Reason
from twinless.protocol.kinds import Kind
from twinless.protocol.wire.codec import Message, pack, unpack
from twinless.protocol.wire.frames import RUN_ID_PATTERN, Channel, Header, encrypt_frame
from twinless.protocol.wire.terms import SafeText, TermName, Terms


class Purpose(Message):
    """What a run is for. It is the same at every party."""

    job: SafeText
    #: The party that started the run: the job's leader, or any party for an undo.
    leader: SafeText
    kind: Kind = Field(default=Kind.REMOVE, strict=False)
    #: Whether the request named IDs.
    names_ids: bool = False
    undoes: str | None = Field(default=None, pattern=f"^{RUN_ID_PATTERN}$")


class Hello(Message):
    """Opens an epoch if it comes from the leader, and joins it otherwise."""

    purpose: Purpose
    terms: Terms
    ephemeral: bytes = Field(min_length=32, max_length=32)
    #: Whether the sender already has the recipient's Hello. If not, it gets one back.
    heard: bool


class Rejoin(Message):
    """A follower cannot go on in this epoch. It asks for a new one, or else for the decision."""


class Vote(Message):
    """A follower is prepared. It stands by that until the leader decides or opens a new epoch."""


class Commit(Message):
    """The leader's journal says that this epoch's removal happens."""


class Committed(Message):
    """A follower has applied the removal."""


class Abort(Message):
    """The run has failed. This is all that peers learn of why."""

    reason: Reason = Field(strict=False)
    #: Who found the fault, and whose fault it was.
    finder: SafeText
    culprit: SafeText
    #: For differing terms: which one, and the finder's value.
    term: TermName | None = None
    value: SafeText | None = None
    #: Past the culprit's max_removed: the share of the common rows found, rounded up.
    percent: int | None = Field(default=None, ge=0, le=100)


class Probe(Message):
    """Asks whether a peer is there and, if a job is named, whether it would accept these terms."""

    job: SafeText | None
    terms: Terms | None


class Verdict(Message):
    """Answers a `Probe`."""

    objection: Abort | None


class Mismatch(Message):
    """Never sent as such: it stands for a frame that shows a peer's keys or version to be wrong."""

    what: Literal["version", "key"]
    version: int


Control = Hello | Rejoin | Vote | Commit | Committed | Abort | Probe | Verdict

_BY_NAME: dict[str, type[Control]] = {kind.__name__: kind for kind in get_args(Control)}


def encode_control(control: Control) -> bytes:
    return pack((type(control).__name__, control.encode()))


def encrypt_control(keyring: Keyring, peer: str, run: str, epoch: int, control: Control) -> bytes:
    key = keyring.control_keys(peer, run).outgoing
    return encrypt_frame(key, Header(Channel.CONTROL, run, epoch), encode_control(control))


def decode_control(data: bytes) -> Control:
    """Raises ValueError on anything else."""
    match unpack(data):
        case (str(name), bytes(body)) if name in _BY_NAME:
            return _BY_NAME[name].decode(body)
    raise ValueError("not a control message")
