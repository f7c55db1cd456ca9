"""Functions that take any bytes and must never raise, for the fuzzer and the property tests."""

import pkgutil
from contextlib import suppress
from importlib import import_module

import twinless.protocol
from twinless.daemon.control.envelope import Envelope, Refusal, decode_request
from twinless.daemon.control.messages import Reply, Request
from twinless.protocol.crypto.identity import SecretKey
from twinless.protocol.crypto.keys import Keyring
from twinless.protocol.engine.effects import Call
from twinless.protocol.engine.script import OnTable
from twinless.protocol.engine.session import decode_data
from twinless.protocol.errors import BadMessage, Reason
from twinless.protocol.parties import Parties
from twinless.protocol.run.checkpoint import Checkpoint
from twinless.protocol.run.data import RunData, TableInfo
from twinless.protocol.run.decision import Piece
from twinless.protocol.run.inbound import answer_for_past, answer_for_unknown, inspect_frame
from twinless.protocol.run.joining import Ready
from twinless.protocol.run.params import RunParams
from twinless.protocol.run.party import Party
from twinless.protocol.run.states import State
from twinless.protocol.wire.channel import Heartbeat
from twinless.protocol.wire.codec import Message, pack
from twinless.protocol.wire.control import (
    Abort,
    Commit,
    Committed,
    Hello,
    Probe,
    Purpose,
    Rejoin,
    Verdict,
    Vote,
    decode_control,
    encode_control,
    encrypt_control,
)
from twinless.protocol.wire.frames import WIRE_VERSION, Channel, Header, encrypt_frame
from twinless.protocol.wire.terms import Terms

for module in pkgutil.walk_packages(twinless.protocol.__path__, "twinless.protocol."):
    import_module(module.name)
MESSAGES = sorted(
    [*Message.__subclasses__(), *Piece.__subclasses__()], key=lambda kind: kind.__name__
)

RUN = "20270102-120000-0123456789abcdef"
TERMS = Terms(
    parties=("them", "us"),
    match="unordered",
    method="oblivious",
    align="open",
    cleaning="text",
    leader="them",
)
_OUR_KEY, _THEIR_KEY, _EPHEMERAL = (SecretKey(bytes([n]) * 32) for n in (1, 2, 3))
_OURS = Keyring("us", _OUR_KEY, {"them": _THEIR_KEY.public})
_THEIRS = Keyring("them", _THEIR_KEY, {"us": _OUR_KEY.public})
_CONTROL_KEY = _THEIRS.control_keys("us", RUN).outgoing
_ANSWERS = {RunData.open: TableInfo(3, 3, False, bytes(32), bytes(64)), RunData.bind: None}

#: Parts the frames of one input. Each begins with its channel, epoch, position and version.
BETWEEN = b"\xc1\xc1"
_STARTS = [
    ("them", Checkpoint()),
    ("us", Checkpoint()),
    ("them", Checkpoint(state=State.PREPARED, epoch=1)),
    ("them", Checkpoint(state=State.TAGGING, epoch=1)),
    ("us", Checkpoint(state=State.COMMITTING, epoch=1)),
]


def decoders(data):
    """Every decoder on the bare bytes. What one accepts, it must write and read back alike."""
    with suppress(ValueError):
        assert Header.parse(data).pack() == data[:47]
    with suppress(ValueError):
        decode_control(data)
    with suppress(BadMessage):
        decode_data("them", data)
    inspect_frame(_OURS, "them", data)
    for kind in MESSAGES:
        try:
            message = kind.decode(data)
        except ValueError:
            continue
        assert kind.decode(message.encode()) == message


def conversation(data):
    """Frames that a pinned peer has sealed properly, to a live party. Returns its last state."""
    leader, checkpoint = _STARTS[data[0] % len(_STARTS) if data else 0]
    params = RunParams(
        RUN, Purpose(job="job", leader=leader), Parties("us", leader, TERMS.parties), TERMS
    )
    party = Party(params, _OURS, checkpoint, 0)
    party.start(0)
    for now, piece in enumerate(data[1:].split(BETWEEN)[:8]):
        _serve(party, now)
        inbound, _ = inspect_frame(_OURS, "them", _seal(party, piece.ljust(4, b"\0")))
        if inbound:
            party.receive(inbound, now)
            answer_for_unknown(inbound, "us")
            answer_for_past(inbound, Checkpoint(state=State.DONE, epoch=1))
        party.tick(now)
    _serve(party, 8)
    return party.state


def _seal(party, piece):
    channel = Channel(piece[0] % len(Channel))
    epoch, position = (2**32 - 1 if byte == 255 else byte for byte in piece[1:3])
    key = _CONTROL_KEY
    if channel in (Channel.DATA, Channel.HEARTBEAT):
        key = _THEIRS.session_keys("us", RUN, epoch, _EPHEMERAL, party._session.public_key).outgoing
    return encrypt_frame(key, Header(channel, RUN, epoch, position, piece[3]), piece[4:])


def _serve(party, now):
    while party.effects:
        match party.effects.popleft():
            case Call(ticket, work) if work.function in _ANSWERS:
                party.returned(ticket, _ANSWERS[work.function], now)
            case Call(ticket, OnTable(binding=True)):
                party.returned(ticket, None, now)


def wire(data):
    (conversation if data[:1] == b"\x01" else decoders)(data[1:])


def piece(channel, body, position=0):
    return bytes([channel, 1, position, WIRE_VERSION]) + body


def greeting(leader):
    point = _EPHEMERAL.public.point
    return Hello(
        purpose=Purpose(job="job", leader=leader), terms=TERMS, ephemeral=point, heard=False
    )


READY = Ready(rows=3, contribution=bytes(32), has_alignment=False, window=4, aligned=False)


def wire_seeds():
    """Well-formed inputs, from which mutation gets further than from nothing."""
    abort = Abort(reason=Reason.TERMS, finder="them", culprit="us", term="match", value="ordered")
    controls = [abort, Rejoin(), Vote(), Commit(), Committed(), greeting("them")]
    controls += [Probe(job="job", terms=TERMS), Verdict(objection=abort)]
    heartbeat = Heartbeat(sent=2, received=0, missing=(0,), heartbeats_heard=2, busy=True)
    data = pack(("Ready", 0, READY.encode()))
    bare = [message.encode() for message in (*controls, heartbeat, READY, TERMS)]
    bare += [*map(encode_control, controls), data, encrypt_control(_THEIRS, "us", RUN, 1, abort)]
    for kind in MESSAGES:
        bare += [pack(dict.fromkeys(kind.model_fields, value)) for value in (b"ab", 1, (b"ab",))]
    session = [piece(Channel.DATA, data), piece(Channel.HEARTBEAT, heartbeat.encode())]
    talks = []
    for start, (leader, _) in enumerate(_STARTS):
        hello = piece(Channel.CONTROL, encode_control(greeting(leader)))
        for control in controls:
            last = piece(Channel.CONTROL, encode_control(control))
            talks.append(bytes([start]) + BETWEEN.join([hello, *session, last]))
    return [b"\x00" + seed for seed in bare] + [b"\x01" + talk for talk in talks]


_PLAIN, _SEALED = Envelope("us", None), Envelope("us", _OUR_KEY)


def request(data):
    """The bytes as plain JSON, sealed, and in place of a sealed request. Each gets its reply."""
    assert decode_request(_SEALED, data).why == "unauthentic"
    outcome = decode_request(_PLAIN, data)
    sealed = decode_request(_SEALED, _SEALED.wrap("request", data))
    if isinstance(outcome, Request) and not (outcome.nonce and outcome.expires):
        assert sealed.why == "malformed"
    else:
        assert sealed == outcome
    if isinstance(outcome, Refusal):
        Reply(request_id=outcome.request_id, final=True, error=outcome.text).model_dump_json()
    else:
        assert decode_request(_PLAIN, outcome.model_dump_json().encode()) == outcome


def request_seeds():
    requests = [
        Request(request_id="1", job="job", ids=["7", ["é", "b"]], requested_by="ops"),
        Request(request_id="2", action="cancel", run=RUN),
        Request(request_id="3", action="check"),
    ]
    odd = rb'{"request_id": 1e400, "ids": [1, -2.5, NaN, "\ud83d\ude00"], "dry_run": "yes"}'
    return [odd, *(each.model_dump_json().encode() for each in requests)]


#: By name: a target, and what makes its seeds.
TARGETS = {"wire": (wire, wire_seeds), "request": (request, request_seeds)}
